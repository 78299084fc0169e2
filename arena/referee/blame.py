"""This module decides whether a failed request was the bot's fault or the arena's.

A failure is the bot's fault unless a part of the arena failed while the bot was being asked. The
arena's parts are the referee with its machine, and each of our processes between the referee and
the bot. A failure of the arena costs the bot no strike (a fault that counts towards forfeiting the
game): the request is sent again, or if that cannot be done, the game is played again. Any failure
that a bot could cause or fake is excused only a limited number of times.

docs/reference/fairness.md has the same rule as a table.
"""

import math
import signal
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from arena.bots.interface import (
    MOST_ARENA_FAILURES,
    ArenaFailure,
    Bot,
    BotFault,
    Mediated,
    NoReply,
    OutOfResources,
    Reply,
    Route,
    Undelivered,
)
from arena.referee.pacing import LinkAllowance, LinkWait, Pacer
from arena.system.errors import ArenaError

if TYPE_CHECKING:  # slow to import, and a game of functions needs no HTTP client
    from arena.bots.http.bot import ReadyBot

# How often a game is played again because all its bots were unreachable at once. After that its
# result stands, because otherwise a game between two broken bots would never finish.
MOST_OUTAGES_PER_GAME = 3
_RESENDS_AFTER_STALLS, _RESENDS_AFTER_SHORTAGE = 5, 60
_PAUSE_S = 1.0
_RESTART_S = 30.0  # how long a game waits for `arena serve` to be started again
_RECONNECT_S = 20.0  # how long a team's `arena connect` may then take to reconnect


async def excuses_stall(
    outcome: Reply | BotFault | None, *, stalled_s: float, in_time: bool, woke: bool, asked: int
) -> bool:
    """Return whether to resend a request because the referee's own machine hindered it.

    `outcome` is None if the request was abandoned at its deadline. `stalled_s` is how long the
    referee was stalled meanwhile, and `in_time` says that the bot has time left once the stall is
    deducted. `woke` says that the machine has just been asleep, and `asked` counts the earlier
    resends.
    """
    if not isinstance(outcome, NoReply | None):
        return False
    if isinstance(outcome, OutOfResources) or woke:
        if asked >= _RESENDS_AFTER_SHORTAGE and outcome is not None:
            raise ArenaError(f"{outcome.detail}. Mend that, then run the command again.")
        await trio.sleep(_PAUSE_S)
        return True
    # A server may well hang up on a referee that froze in mid-request.
    hindered = stalled_s > 0 if outcome is None else stalled_s > _PAUSE_S
    return hindered and in_time and asked < _RESENDS_AFTER_STALLS


class Blame:
    """The judge of one bot's failed requests.

    This object lasts for a whole run, so that restarting or reconnecting to the bot does not renew
    the bot's allowances of waits. A connected bot is one that plays through `arena connect`, and
    its link is that command's connection to the site.
    """

    def __init__(
        self, pacer: Pacer, startup_s: float, on_wait: Callable[[LinkWait], object]
    ) -> None:
        self.pacer = pacer
        self.link_down_since: float | None = None  # set while requests wait for a connected bot
        self._restart_s, self._on_wait = min(startup_s, _RESTART_S), on_wait
        self._link = LinkAllowance()
        self._reconnect_until = -math.inf

    async def judge(
        self, bot: Bot, fault: BotFault, first_failed_at: float, waits_before: int
    ) -> BotFault | None:
        """Return the fault that the bot is charged with, or None to send the request again.

        Raise `ArenaFailure` if the game cannot go on. `waits_before` is how many rate-limit waits
        the bot had been granted when the request was sent.
        """
        route = await bot.inspect_route() if isinstance(bot, Mediated) else Route()
        now, is_undelivered = trio.current_time(), isinstance(fault, Undelivered)
        if route.failure and not route.may_recover:
            raise ArenaFailure(bot.name, route.failure)
        if route.failure:
            self._reconnect_until = now + _RECONNECT_S
        if route.failure or (is_undelivered and now < self._reconnect_until):
            if now >= first_failed_at + self._restart_s:
                self.end_wait(bot.name)
                raise ArenaFailure(bot.name, route.failure or "`arena serve` was started again")
            self._begin_wait(now)
            await trio.sleep(LinkAllowance.RETRY_S)
            return None
        if is_undelivered:
            if await self._link.wait():
                self._begin_wait(now)
                return None
            self.end_wait(bot.name)
            return NoReply(
                "unreachable",
                "the link to the site was down for longer than the referee waits: keep `arena "
                "connect` running, on a steady network and a computer that does not sleep",
            )
        self.end_wait(bot.name)  # the request got through
        if fault.kind == "timeout" and route.link_up_s < fault.waited_s:
            return NoReply(
                "timeout",
                "the link to the site was down while this request was on the clock, so no reply "
                "came in time: run `arena connect` on a steadier network",
            )
        may_wait = fault.rate_limited and not bot.shares_cores
        if may_wait and self.pacer.grants_wait(fault.retry_after_s, waits_before):
            return None
        return fault

    def _begin_wait(self, now: float) -> None:
        if self.link_down_since is None:
            self.link_down_since = now

    def end_wait(self, bot: str) -> None:
        """Report how long the bot's requests have waited for its link, if they have."""
        if (since := self.link_down_since) is not None:
            self.link_down_since = None
            self._on_wait(LinkWait(bot, trio.current_time() - since))


class FailureLimit:
    """A limit on how often one run replays a bot's games after a failure of the arena."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say
        self._counts: Counter[str] = Counter()
        self._since_waking: set[str] = set()  # one failure interrupts all of a bot's games

    def note(self, bot: str, failure: str) -> None:
        """Count the failure that has interrupted a game of this bot."""
        if bot not in self._since_waking:
            self._since_waking.add(bot)
            self._counts[bot] += 1
            self._say(f"The games that {bot} had in play are played again, because {failure}.")

    def apply(self, ready: "ReadyBot") -> "ReadyBot":
        """Apply the limit to a bot that has just come up, and return the bot to play with.

        Past the limit, a bot that could have killed its own process monitor (the arena's process
        that runs the bot) is charged for such failures from then on. For any other bot, raise
        `Absent`.
        """
        from arena.bots.waking import Absent

        count, has_new_failure = self._counts[ready.name], ready.name in self._since_waking
        self._since_waking.discard(ready.name)
        if ready.can_reach_its_monitor and count >= MOST_ARENA_FAILURES:
            if has_new_failure:
                self._say(
                    f"Warning: the process monitor of {ready.name} has failed {count} times. A bot "
                    "outside the sandbox can cause that, so in this run it now counts as the "
                    "bot's crash."
                )
            return replace(ready, monitor=None)
        if has_new_failure and count > MOST_ARENA_FAILURES:
            raise Absent(
                f"the arena's own processes have failed {count} times in its games, which is no "
                "fault of the bot: have the organiser find out what ends them"
            )
        return ready


def excuses_lost_worker(exit_code: int | None, *, in_function: bool, excused: int) -> bool:
    """Return whether the death of a function worker is charged to none of its functions.

    A function worker is a process that calls bots' Python functions directly. So its death during a
    call counts as that function's crash, unless the cause was a signal that people send (SIGTERM or
    SIGKILL). `excused` counts this worker's earlier excused deaths.
    """
    was_killed = exit_code in (-signal.SIGTERM, -getattr(signal, "SIGKILL", signal.SIGTERM))
    return (was_killed or not in_function) and excused < MOST_ARENA_FAILURES
