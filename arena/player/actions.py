"""Carries out the organiser's actions that need a round's store or its runner.

Each returns the sentence for the log, or raises `ArenaError` to refuse.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from arena.errors import ArenaError
from arena.player.served_round import ServedRound
from arena.storage.organiser import Action
from arena.text import counted
from arena.tournament.redo import void_in
from arena.tournament.round import Round


async def _call(round: Round, _: Action) -> str:
    round.attendance.call(round.plan.bots if round.is_open_ladder else round.attendance.missing)
    return f"Called {'all' if round.is_open_ladder else 'the absent'} bots again."


async def _forfeit(round: Round, action: Action) -> str:
    if round.is_open_ladder:
        raise ArenaError("an open ladder goes on without its absent bots, so none can forfeit.")
    if not (bots := list(round.attendance.missing)):
        raise ArenaError("no bot is absent, so none was forfeited.")
    round.attendance.forfeit(bots)
    return await round.announce(action.kind, f"Forfeited for absence: {', '.join(bots)}.")


async def _void(round: Round, action: Action) -> str:
    change = partial(
        void_in,
        tournament=round.tournament,
        reason=action.reason,
        bot=action.bot or None,
        game=action.game or None,
        only_forfeits=action.only_forfeits,
    )
    if not (count := await round.void(change)):
        raise ArenaError("there is no such game to void.")
    whose = f" of {action.bot}" if action.bot else ""
    text = f"Voided {counted(count, 'game')}{whose}. Reason: {action.reason}"
    return await round.announce(action.kind, text)


async def _close(round: Round, action: Action) -> str:
    if round.plan.closed:
        raise ArenaError("the round is closed already.")
    left, is_ladder = round.format.games_planned - round.format.games_played, round.is_open_ladder
    await round.close()
    text = "Closed the ladder, for its closing games." if is_ladder else "Closed the round."
    if round.plan.ended_early:
        text = f"Closed the round, with {counted(left, 'game')} unplayed."
    return await round.announce(action.kind, text)


async def _step(served: ServedRound, action: Action) -> str | None:
    if served.is_stepping:
        raise ArenaError("a game is under way. Wait for its end, or skip to that.")
    if served.is_playing:
        return None
    round = await served.open()
    if round.plan.format_name != "knockout" or round.format.is_finished:
        raise ArenaError("only a knockout that is not finished has a next game.")
    if not round.can_play:
        raise ArenaError("every match waits for an absent bot. Call it again, or forfeit it.")
    served.stage.move_ms = PACES[action.pace]
    served.retry_now()
    return "Stepped to the next game."


async def _skip(served: ServedRound, _: Action) -> str:
    if not served.stage.is_showing:
        raise ArenaError("no game is being shown.")
    served.stage.skip()
    return "Skipped to the end of the game."


class RoundAction(NamedTuple):
    carry_out: Callable[[Round, Action], Awaitable[str]]
    between_turns: bool  # it waits until the games in play are over


ROUND_ACTIONS = {
    "call": RoundAction(_call, between_turns=False),
    "forfeit": RoundAction(_forfeit, between_turns=False),
    "void": RoundAction(_void, between_turns=True),
    "close": RoundAction(_close, between_turns=True),
}
# These return None while they must wait.
STAGE_ACTIONS = {"step": _step, "skip": _skip}
PACES = {"slow": 1000, "normal": 600, "fast": 250}  # milliseconds a move
# The site has changed the teams file. What is left is to publish that, where it changes results.
TEAM_ACTIONS = {"remove": "Removed the team {}.", "restore": "Restored the team {}."}
