"""Notices new versions, and absent bots that are back, with nothing but an occasional hello."""

import math
from typing import NamedTuple

import trio

from arena.bots.entrant import Entrant, Hosted, Launched
from arena.bots.folders import content_version
from arena.bots.waking import say_hello
from arena.formats.ladder import Ladder
from arena.tournament.round import Round

HELLO_S = 15.0
_LONGEST_WAIT_S = 3600.0


class _Call(NamedTuple):
    version: str | None
    at: float
    wait_s: float


class RollCall:
    """Of one round."""

    def __init__(self, round: Round) -> None:
        self._round = round
        self._greeted_at: dict[str, float] = {}
        self._calls: dict[str, _Call] = {}  # the last, of each bot that they have not helped

    def due(self) -> list[Entrant]:
        round, before = self._round, trio.current_time() - HELLO_S
        return [
            bot
            for bot in round.tournament.bots
            if round.is_open_ladder or round.attendance.is_awaited(bot.name)
            if self._greeted_at.get(bot.name, -math.inf) <= before
        ]

    def hurry(self, bot: str) -> None:
        self._greeted_at.pop(bot, None)
        self._calls.pop(bot, None)

    async def greet(self, bot: Entrant) -> None:
        """Has the round call the bot if there is news of it, and ever more seldom for the same."""
        round, name, now = self._round, bot.name, trio.current_time()
        self._greeted_at[name] = now
        answers, version = await _sign_of_life(bot)
        is_new = (
            isinstance(round.format, Ladder)
            and round.is_open_ladder
            and version not in (None, round.format.present.get(name))
        )
        last = self._calls.get(name)
        if not (answers and (is_new or round.attendance.is_awaited(name))):
            self._calls.pop(name, None)
        elif last is None or last.version != version or now >= last.at + last.wait_s:
            wait_s = last.wait_s if last and last.version == version else HELLO_S
            self._calls[name] = _Call(version, now, min(4 * wait_s, _LONGEST_WAIT_S))
            round.attendance.call([name])


async def _sign_of_life(bot: Entrant) -> tuple[bool, str | None]:
    """Whether it is worth waking, and its version if that can be told without waking it."""
    if isinstance(bot, Hosted):
        hello = await say_hello(bot)
        return (False, None) if hello is None else (True, hello.version)
    if isinstance(bot, Launched) and not bot.of_team:  # an upload never changes
        return True, await trio.to_thread.run_sync(content_version, bot)
    return True, None
