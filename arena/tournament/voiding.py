"""Chooses the games that a void strikes out, and says what else a void can change."""

from collections.abc import Iterator
from typing import NamedTuple

from arena.config.model import Tournament
from arena.formats import new_format
from arena.formats.interface import RoundFormat
from arena.lifecycle.machine import RoundState
from arena.referee.record import PlayedGame
from arena.storage.results import Store
from arena.system.errors import ArenaError, one_of

LONGEST_REASON = 500


class VoidRequest(NamedTuple):
    """What the organiser asks to have voided: one game, or the games of one bot."""

    reason: str
    bot: str | None = None
    game: str | None = None
    only_forfeits: bool = False


def checked_reason(reason: str) -> str:
    reason = reason.strip().encode(errors="replace").decode()
    if not 0 < len(reason) <= LONGEST_REASON:
        raise ArenaError(f"--reason is published: give 1 to {LONGEST_REASON} characters")
    return reason


def bot_to_void(request: VoidRequest, state: RoundState) -> str | None:
    """Return the bot that the request names, as the round spells it."""
    names = sorted(state.bots | state.departed.keys())
    return None if request.game else one_of(names, request.bot or "", "the round has no bot")


def games_to_void(request: VoidRequest, store: Store, format: RoundFormat) -> list[PlayedGame]:
    """Return the games that are asked for, with those that stand or fall with them.

    Those are the other rotations of a paired deal, and in a bracket the games that came about only
    through a voided one.
    """

    if (bot := bot_to_void(request, store.state())) is None:
        _, game, _, void_reason = store.game(request.game or "")
        if void_reason is not None:
            raise ArenaError(f"game {game.game} is void already: {void_reason}")
        if not format.can_replay(game.scheduled):
            raise ArenaError(
                f"game {game.game} came before the ladder closed, so it does not count."
            )
        keys = {game.key}
    else:
        keys = {
            game.key
            for _, game, _, _ in store.games()
            if bot in game.seats and format.can_replay(game.scheduled)
            if not request.only_forfeits or game.seats.index(bot) in game.forfeits
        }
    games, bracket = [], new_format(format.plan) if store.state().policy.has_bracket else None
    for _, game, _, _ in store.games():
        if game.key in keys or (bracket and not bracket.includes(game.scheduled)):
            games.append(game)
        elif bracket:
            bracket.record(game.scheduled, game.winners)
    return games


def consequences_of_voiding(
    state: RoundState, tournament: Tournament, final: RoundState | None = None
) -> Iterator[str]:
    """Yield a sentence for each thing that a void in this round can change, besides its games.

    `final` is the state of the season's final, if that is known and is another round.
    """
    if state.policy.has_bracket:
        yield "Every later game that came about through a voided one is voided too."
    elif state.terms and state.terms.season and (state.is_over or state.is_reopened):
        yield (
            "The round's season points are provisional until its voided games are played again, "
            "and may then change."
        )
    teams = (team for team, why in tournament.inactive_teams.items() if why != "not-entered")
    if left := sorted(state.bots & {*teams, *state.departed}):
        yield (
            f"These have left, and lose any of their games that is voided, even a win: "
            f"{', '.join(left)}."
        )
    if final is not None and final.seeding:
        yield (
            f"The final was seeded {', '.join(final.seeding)}. Once it has a game it is not drawn "
            "again, even if a finalist drops out of the qualifying places."
        )
