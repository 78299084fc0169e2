"""Keeps a bot's requests under its host's rate limit, and rations waits for a dropped link.

A wait lets a bot think about a request that it has seen. So there are only a few in a run, each
slows the bot down, and all are published.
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
# One refusal may say little about the limit, so wait number n lowers the pace to no less than
# this many requests a minute, halved n times.
_FIRST_GUESS = 1200


class LinkAllowance:
    """How long a connected bot's requests may wait, off the clock, for its link to come back.

    The bot could think about its last position meanwhile, so the allowance is soon used up.
    """

    MOST_S, EARNED_PER_S, RETRY_S = 60.0, 0.05, 0.1

    def __init__(self) -> None:
        self._left_s, self._retry_at = self.MOST_S, -math.inf

    async def wait(self) -> bool:
        """Waits for the next try, if there is to be one. Requests that wait together pay once."""
        if (now := trio.current_time()) >= self._retry_at:
            left_s = min(self.MOST_S, self._left_s + self.EARNED_PER_S * (now - self._retry_at))
            if left_s < self.RETRY_S:
                return False
            self._left_s, self._retry_at = left_s - self.RETRY_S, now + self.RETRY_S
        await trio.sleep_until(self._retry_at)
        return True


class LinkWait(Struct, frozen=True, tag=True):
    """The referee has waited, off the clock, for a connected bot's link."""

    bot: str
    seconds: float


class Pace(Struct, frozen=True):
    """What a run has learnt of one bot's limit."""

    waits: int = 0
    per_minute: float = math.inf


class Wait(Struct, frozen=True, tag=True):
    """The referee waits, off the clock, for a bot's rate limit."""

    bot: str
    seconds: float
    pace: Pace  # from then on


class Pacer:
    def __init__(self, bot: str, on_wait: Callable[[Wait], object]) -> None:
        self.pace = Pace()
        self.is_pacing = False
        self._bot, self._on_wait = bot, on_wait
        self._now = trio.lowlevel.current_clock().current_time
        self.share = 1.0  # of the bot's requests, that this referee sends
        self._next_at = self._paused_until = -math.inf
        # The requests that got through since the last wait that helped, by the second.
        self._accepted: deque[list[float]] = deque(maxlen=60)
        self._accepted_after_waits = 0

    def slow_to(self, pace: Pace) -> None:
        per_minute = min(self.pace.per_minute, pace.per_minute)
        self.pace = Pace(max(self.pace.waits, pace.waits), per_minute)
        self.is_pacing = per_minute < math.inf

    @property
    def is_paused(self) -> bool:
        return self._now() < self._paused_until

    async def wait_turn(self) -> None:
        turn = max(self._now(), self._next_at)
        self._next_at = turn + 60 / (self.pace.per_minute * self.share)
        await trio.sleep_until(turn)

    def note_accepted(self, waits_before: int) -> None:
        now, accepted = self._now(), self._accepted
        if waits_before > self._accepted_after_waits:
            self._accepted_after_waits = waits_before
            accepted.clear()
        if accepted and now < accepted[-1][0] + 1:
            accepted[-1][1] += 1
        else:
            accepted.append([now, 1])

    def grants_wait(self, retry_after_s: float | None, waits_before: int) -> bool:
        """Whether a refused request is to be sent again. `waits_before` is as of its sending."""
        if waits_before < self.pace.waits:
            return True  # it was in flight beside the one that got the wait
        waits, now = self.pace.waits + 1, self._now()
        # Where Retry-After is missing or did not help, the waits double, to outlast a minute.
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
