"""Voids games, so that the next run plays them again."""

from arena.config.model import Tournament
from arena.errors import ArenaError, one_of
from arena.referee.record import PlayedGame
from arena.storage.results import Store
from arena.storage.results_writer import WritableStore, write_store

LONGEST_REASON = 500


def void_games(
    tournament: Tournament, reason: str, *, bot: str | None, game: str | None, only_forfeits: bool
) -> int:
    reason = _checked(reason)
    if not tournament.store_path.exists():
        raise ArenaError(f"{tournament.path} has played no games yet, so there are none to void")
    with write_store(tournament.store_path) as store:
        return void_in(store, tournament, reason, bot=bot, game=game, only_forfeits=only_forfeits)


def void_in(
    store: WritableStore,
    tournament: Tournament,
    reason: str,
    *,
    bot: str | None,
    game: str | None,
    only_forfeits: bool,
) -> int:
    """Voids `game` or the games of `bot`, with those that hang on them. Returns how many."""
    reason, plan = _checked(reason), store.fixed_plan()
    if game is not None:
        keys = {_standing_game(store, game).key}
    else:
        names = {each.name for each in tournament.bots}.union(plan.bots if plan else ())
        name = one_of(sorted(names), bot or "", f"{tournament.path} has no bot")
        keys = {
            played.key
            for _, played, _, _ in store.games()
            if name in played.seats
            and (not only_forfeits or played.seats.index(name) in played.forfeits)
        }
    # The rotations of a paired deal share their key, and stand or fall together. In a bracket, so
    # do the games that came about only through a voided one.
    ids, bracket = [], plan.format() if plan and plan.format_name == "knockout" else None
    for _, played, _, _ in store.games():
        if played.key in keys or (bracket and not bracket.includes(played.scheduled)):
            ids.append(played.game)
        elif bracket:
            bracket.record(played.scheduled, played.winners)
    store.void(ids, reason)
    return len(ids)


def _checked(reason: str) -> str:
    reason = reason.strip().encode(errors="replace").decode()
    if not 0 < len(reason) <= LONGEST_REASON:
        raise ArenaError(f"--reason is published: give 1 to {LONGEST_REASON} characters")
    return reason


def _standing_game(store: Store, game_id: str) -> PlayedGame:
    _, game, _, void_reason = store.game(game_id)
    if void_reason is not None:
        raise ArenaError(f"game {game.game} is void already: {void_reason}")
    return game
