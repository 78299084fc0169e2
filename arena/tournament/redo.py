"""Voids games, so that the next run plays them again."""

from arena.errors import ArenaError, one_of
from arena.tournament.model import Tournament
from arena.tournament.store import Store, write_store

_LONGEST_REASON = 500


def void_games(
    tournament: Tournament, reason: str, *, bot: str | None = None, game: str | None = None
) -> int:
    """Voids all of `bot`'s games, or `game` with the rest of its deal. Returns how many."""
    reason = reason.strip().encode(errors="replace").decode()
    if not 0 < len(reason) <= _LONGEST_REASON:
        raise ArenaError(f"--reason is published: give 1 to {_LONGEST_REASON} characters")
    if not tournament.store_path.exists():
        raise ArenaError(f"{tournament.path} has played no games yet, so there are none to void")
    with write_store(tournament.store_path) as store:
        ids = _deal_of(store, game) if game is not None else _games_of(store, tournament, bot or "")
        store.void(ids, reason)
    return len(ids)


def _games_of(store: Store, tournament: Tournament, bot: str) -> list[str]:
    name = one_of([each.name for each in tournament.bots], bot, f"{tournament.path} has no bot")
    return [stored.game.game for stored in store.games() if name in stored.game.seats]


def _deal_of(store: Store, game_id: str) -> list[str]:
    _, game, _, void_reason = store.game(game_id)
    if void_reason is not None:
        raise ArenaError(f"game {game.game} is void already: {void_reason}")
    # The rotations of a paired deal share their key, and stand or fall together.
    return [stored.game.game for stored in store.games() if stored.game.key == game.key]
