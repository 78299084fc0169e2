"""Pings a round's idle bots, to notice those that come back or change their version."""

import math
from typing import NamedTuple

import trio

from arena.bots.entrant import Entrant, Hosted, Launched
from arena.bots.versions import ContentVersion
from arena.bots.waking import say_hello
from arena.tournament.round import Round

PING_S = 15.0
_LONGEST_WAIT_S = 3600.0


class _WakeUp(NamedTuple):
    """The last time that a ping led to waking a bot, and how long the next attempt must wait."""

    version: str | None
    at: float
    wait_s: float


class HealthChecker:
    """Pings a round's absent bots, or all its bots while the round is open-ended.

    A ping is one cheap request. Waking a bot, which may build and start it, is left to the runner
    that plays the games. An open-ended round is one that plays on until it is closed, such as a
    ladder.
    """

    def __init__(self, round: Round) -> None:
        self._round = round
        self._pinged_at: dict[str, float] = {}
        self._wake_ups: dict[str, _WakeUp] = {}  # each bot's last failed wake-up, for back-off

    def due(self) -> list[Entrant]:
        """Return the bots that should get a ping now."""
        round, before = self._round, trio.current_time() - PING_S
        return [
            bot
            for bot in round.bots.entrants.values()
            if round.is_open_ended or round.bots.is_awaited(bot.name)
            if self._pinged_at.get(bot.name, -math.inf) <= before
        ]

    def retry_now(self, bot: str) -> None:
        """Forget the bot's back-off, so that its next ping is due at once."""
        self._pinged_at.pop(bot, None)
        self._wake_ups.pop(bot, None)

    async def ping(self, bot: Entrant) -> None:
        """Ping the bot, and have it woken if it is back or has changed.

        While waking does not help, the wait before each new attempt grows.
        """
        round, name, now = self._round, bot.name, trio.current_time()
        self._pinged_at[name] = now
        answers, version = await _probe(bot)
        is_new = round.is_open_ended and version not in (None, round.format.present.get(name))
        last = self._wake_ups.get(name)
        if not (answers and (is_new or round.bots.is_awaited(name))):
            self._wake_ups.pop(name, None)
        elif last is None or last.version != version or now >= last.at + last.wait_s:
            wait_s = last.wait_s if last and last.version == version else PING_S
            self._wake_ups[name] = _WakeUp(version, now, min(4 * wait_s, _LONGEST_WAIT_S))
            round.bots.wake([name])


async def _probe(bot: Entrant) -> tuple[bool, str | None]:
    """Return whether the bot is worth waking, and its version if known without waking it."""
    if isinstance(bot, Hosted):
        hello = await say_hello(bot)
        return (False, None) if hello is None else (True, hello.version)
    if isinstance(bot, Launched) and not bot.of_team:  # an upload never changes
        return True, await ContentVersion(bot).current()
    return True, None
