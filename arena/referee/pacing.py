"""This module keeps requests under a host's rate limit, and limits waits for a lost link.

When a bot's host refuses a request with status 429, the referee waits off the clock (without
charging the time to the bot) and sends the request again. A wait lets the bot think about a request
that it has already seen. So a bot gets only a few waits in a run, each wait lowers the bot's
request rate, and all waits are published.

A *link* is the connection to the site of a bot that plays through `arena connect`.
"""

import math
from collections import deque
from collections.abc import Callable

import trio
from msgspec import Struct

from arena.protocol.messages import LEAST_REQUESTS_PER_MINUTE

MOST_WAITS = 6
_LONGEST_WAIT_S = 120
_MARGIN, _BACKOFF = 0.9, 2.0
# One refusal may say little about the limit, so the nth wait lowers the estimate to no less than
# _FIRST_GUESS / 2**n requests a minute.
_FIRST_GUESS = 1200


class LinkAllowance:
    """A token bucket of the seconds that a bot's requests may wait for its link to return.

    This is for a bot that plays through `arena connect`. The wait is off the clock, and the bot
    could use that time to think about its last position, so the bucket is small and refills slowly.
    """

    MOST_S, EARNED_PER_S, RETRY_S = 60.0, 0.05, 0.1

    def __init__(self) -> None:
        self._left_s, self._retry_at = self.MOST_S, -math.inf

    async def wait(self) -> bool:
        """Wait until the next retry and return True, or return False if the allowance is spent.

        Requests that wait at the same time are charged only once.
        """
        if (now := trio.current_time()) >= self._retry_at:
            left_s = min(self.MOST_S, self._left_s + self.EARNED_PER_S * (now - self._retry_at))
            if left_s < self.RETRY_S:
                return False
            self._left_s, self._retry_at = left_s - self.RETRY_S, now + self.RETRY_S
        await trio.sleep_until(self._retry_at)
        return True


class LinkWait(Struct, frozen=True, tag=True):
    """A report that the referee has waited, off the clock, for a connected bot's link."""

    bot: str
    seconds: float


class Pace(Struct, frozen=True):
    """What a run has learnt of one bot's rate limit: its waits so far, and the rate to keep."""

    waits: int = 0
    per_minute: float = math.inf


class Wait(Struct, frozen=True, tag=True):
    """A report that the referee is waiting, off the clock, for a bot's rate limit."""

    bot: str
    seconds: float
    pace: Pace  # the pace after this wait


class Pacer:
    """The rate limiter for one referee's requests to one bot. It learns from refusals."""

    def __init__(self, bot: str, on_wait: Callable[[Wait], object]) -> None:
        self.pace = Pace()
        self.is_pacing = False
        self._bot, self._on_wait = bot, on_wait
        self._now = trio.lowlevel.current_clock().current_time
        self.share = 1.0  # the fraction of the bot's requests that this referee sends
        self._next_at = self._paused_until = -math.inf
        # A [time, count] for each second, of the requests accepted since the last wait that helped.
        self._accepted: deque[list[float]] = deque(maxlen=60)
        self._accepted_after_waits = 0

    def slow_to(self, pace: Pace) -> None:
        """Adopt `pace` in each field in which it is stricter than the current pace."""
        per_minute = min(self.pace.per_minute, pace.per_minute)
        self.pace = Pace(max(self.pace.waits, pace.waits), per_minute)
        self.is_pacing = per_minute < math.inf

    @property
    def is_paused(self) -> bool:
        return self._now() < self._paused_until

    async def wait_to_send(self) -> None:
        """Wait until the pace allows one more request."""
        send_at = max(self._now(), self._next_at)
        self._next_at = send_at + 60 / (self.pace.per_minute * self.share)
        await trio.sleep_until(send_at)

    def note_accepted(self, waits_before: int) -> None:
        """Count an accepted request, which was sent after `waits_before` waits."""
        now, accepted = self._now(), self._accepted
        if waits_before > self._accepted_after_waits:
            self._accepted_after_waits = waits_before
            accepted.clear()
        if accepted and now < accepted[-1][0] + 1:
            accepted[-1][1] += 1
        else:
            accepted.append([now, 1])

    def grants_wait(self, retry_after_s: float | None, waits_before: int) -> bool:
        """Return whether to resend a refused request. If so, pause and lower the pace.

        `waits_before` is how many waits the bot had been granted when the request was sent.
        """
        if waits_before < self.pace.waits:
            return True  # another request in flight at the same time has already caused a wait
        waits, now = self.pace.waits + 1, self._now()
        # If Retry-After is missing or did not help, waits double, to outlast a per-minute quota.
        seconds = max(1.0, retry_after_s or 0)
        if retry_after_s is None or self._accepted_after_waits < waits_before:
            seconds = max(seconds, _BACKOFF**waits)
        if waits > MOST_WAITS or seconds > _LONGEST_WAIT_S:
            return False
        recent = [second for second in self._accepted if second[0] > now - 60]
        span_s = now + seconds - (recent[0][0] if recent else now)
        allowed = 60 * sum(count for _, count in recent) / span_s / self.share
        guess = min(max(_MARGIN * allowed, _FIRST_GUESS / 2**waits), _MARGIN * self.pace.per_minute)
        self.slow_to(Pace(waits, max(LEAST_REQUESTS_PER_MINUTE, guess)))
        self._next_at = self._paused_until = now + seconds
        self._on_wait(Wait(self._bot, seconds, self.pace))
        return True
