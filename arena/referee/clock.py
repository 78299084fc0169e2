"""This module times bots' replies, and deducts any time in which the referee was stalled.

A stall is a stretch in which the referee's event loop did not run, as when its machine is
overloaded or asleep.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from typing import Any, NoReturn, Self

import trio
from msgspec import Struct

from arena.bots.interface import Bot, BotFault, NoReply, Reply
from arena.bots.poller import poller
from arena.referee.admission import CROWD, Capacity
from arena.referee.blame import excuses_stall

_TICK_S = 0.02  # how often the stall watch runs
_NEAR_S = 0.1  # a timer is armed once its deadline is this close
_SLEEP_S = 2.0  # a longer stall is treated as the machine having slept
_WAKING_S = 15.0  # how long a laptop's network may be down after it wakes
_GRACE_S = (3.0, 10.0)  # the shortest and the longest wait for a late reply: see `_grace_s`


class Answer(Struct, gc=False):
    """What came of one request, and how long the bot took."""

    outcome: Reply | BotFault
    seconds: float  # on the bot's clock
    excused: bool = False  # the referee stalled meanwhile


class _IterationClock(trio.abc.Instrument):
    """A clock that gives all the tasks in one iteration of the event loop the same time."""

    def __init__(self) -> None:
        self._time: float | None = None
        trio.lowlevel.add_instrument(self)

    def time(self) -> float:
        if self._time is None:
            self._time = trio.current_time()
        return self._time

    def after_io_wait(self, timeout: float) -> None:
        self._time = None


class Timer:
    """A reusable timeout for the requests of one task.

    A new cancel scope for each request would cost a tenth more CPU. So a timer keeps one scope, and
    `StallWatch` sets the scope's deadline only once the deadline is near, which for most requests
    is never.
    """

    def __init__(self, timers: set["Timer"]) -> None:
        self._timers, self._deadline, self._is_armed = timers, math.inf, False
        self._scope = trio.CancelScope().__enter__()
        timers.add(self)

    def at(self, deadline: float, now: float) -> Self:
        """Return a context manager whose block is cancelled at `deadline`."""
        self._deadline = deadline
        if deadline - now < _NEAR_S:
            self.arm_if_near(now)
        return self

    def arm_if_near(self, now: float) -> None:
        if self._deadline - now < _NEAR_S:
            self._scope.deadline, self._is_armed = self._deadline, True

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: Any) -> bool:
        self._deadline = math.inf
        if not self._is_armed:
            return False
        try:
            return self._scope.__exit__(*error)
        finally:
            self._scope, self._is_armed = trio.CancelScope().__enter__(), False

    def close(self) -> None:
        self._timers.remove(self)
        self._scope.__exit__(None, None, None)


class StallWatch:
    """A background task that records the event loop's stalls, and arms the timers."""

    def __init__(self, move_ms: int, wall_clock: Callable[[], float] = time.time) -> None:
        # Less lag than this is the ordinary cost of a busy loop.
        self._tolerance = min(0.05, max(0.005, move_ms / 4000))
        self._wall_clock, self.iteration = wall_clock, _IterationClock()
        self._stalls: deque[tuple[float, float]] = deque(maxlen=1024)
        self._due = trio.current_time()
        self._wall_lead = wall_clock() - self._due
        self._woke_at: float | None = None
        self._timers: set[Timer] = set()

    def timer(self) -> closing[Timer]:
        """Return a context manager that gives the current task a `Timer`."""
        return closing(Timer(self._timers))

    async def run(self) -> NoReturn:
        while True:
            now = self._check()
            for timer in self._timers:
                timer.arm_if_near(now)
            self._due = now + _TICK_S
            await trio.sleep_until(self._due)

    def _check(self) -> float:
        """Record any stall or sleep since the last tick was due, and return the time."""
        now = trio.current_time()
        if (lag := now - self._due) > self._tolerance:
            self._stalls.append((self._due, now))
            self._due = now
        # On most systems the monotonic clock stops during sleep, while the wall clock runs on. On
        # Windows both clocks run on, so a sleep shows up as a long stall.
        lead = self._wall_clock() - now
        if max(lag, lead - self._wall_lead) > _SLEEP_S:
            self._woke_at = now
        self._wall_lead = lead
        return now

    def stalled_since(self, start: float) -> float:
        """Return how many seconds the referee has been stalled since `start`."""
        self._check()
        return sum(end - max(begin, start) for begin, end in self._stalls if end > start)

    def just_woke(self) -> bool:
        """Return whether the machine has woken so recently that its network may be down."""
        now = self._check()
        return self._woke_at is not None and now - self._woke_at < _WAKING_S


class Clock:
    """The clock of one bot. It resends a request that a stall of the referee has spoiled."""

    def __init__(self, move_ms: int, watch: StallWatch, capacity: Capacity) -> None:
        self._move_s, self._watch, self._capacity = move_ms / 1000, watch, capacity
        self._now = trio.lowlevel.current_clock().current_time
        self._poller = poller()
        # False once the bot has let a whole grace period pass with no reply.
        self._gets_grace = True

    async def time(
        self, bot: Bot, request: bytes, deadline_s: float, scored: bool, timer: Timer | None
    ) -> Answer:
        """Send a request to the bot, and return its answer or a timeout fault.

        A `scored` request is one whose fault would count against the bot. Any other request is
        never resent, and gets no grace period, which is an extra wait for a late reply.
        """
        if timer is None:
            with self._watch.timer() as timer:
                return await self.time(bot, request, deadline_s, scored, timer)
        asked_again = 0
        while True:
            grace = _grace_s(deadline_s) if scored and self._gets_grace else 0
            outcome: Reply | BotFault | None = None
            # Under load, requests are sent together at the end of the loop's iteration, and replies
            # that arrive together are timed together. So no bot is charged for work on other games.
            departure = None
            if crowded := self._capacity.in_flight.taken > CROWD:
                # The poller holds a request back until the end of the iteration. It cannot do that
                # for a request to a local bot, which may be sandboxed, nor for a request with no
                # grace period, whose timer must start at the moment of sending.
                if self._poller and grace and not bot.shares_cores:
                    departure = self._poller.hold()
                else:
                    await trio.lowlevel.cancel_shielded_checkpoint()
            start = self._now()
            with timer.at(start + deadline_s + grace, start):
                try:
                    outcome = await bot.ask(request)
                except BotFault as fault:
                    outcome = fault
            end = self._watch.iteration.time() if crowded else self._now()
            sent = departure.at if departure and departure.at > start else start
            seconds = end - sent if end > sent else 0.0
            if type(outcome) is Reply and seconds <= self._move_s:
                self._gets_grace = True
                return Answer(outcome, seconds, asked_again > 0)
            stalled = self._watch.stalled_since(start)
            seconds = max(0.0, min(seconds, end - start - stalled))
            if not scored or not await excuses_stall(
                outcome,
                stalled_s=stalled,
                in_time=seconds < deadline_s,
                woke=self._watch.just_woke(),
                asked=asked_again,
            ):
                break
            asked_again += 1
        if scored:
            self._gets_grace = outcome is not None
        excused = asked_again > 0 or (stalled > 0 and seconds <= deadline_s)
        return Answer(_judged(outcome, seconds, deadline_s), min(seconds, deadline_s), excused)


@lru_cache(maxsize=64)
def _grace_s(deadline_s: float) -> float:
    """Return how long past the deadline to wait for a late reply.

    The reply is still a timeout, but the bot is then no longer busy when its next request arrives.
    """
    return min(max(deadline_s, _GRACE_S[0]), _GRACE_S[1])


def _judged(
    outcome: Reply | BotFault | None, seconds: float, deadline_s: float
) -> Reply | BotFault:
    """Return the outcome if it came in time, and otherwise a timeout fault."""
    slack_s = outcome.off_clock_s if isinstance(outcome, BotFault) else 0
    if outcome is not None and seconds <= deadline_s + slack_s:
        return outcome
    allowed = f"{deadline_s * 1000:.0f} ms (move_ms plus the bank)"
    if isinstance(outcome, NoReply | None):
        advice = "answer sooner, look for a loop that never ends, and send a Content-Length"
        timeout = NoReply("timeout", f"no whole reply came within {allowed}: {advice}")
    else:
        timeout = NoReply(
            "timeout", f"the reply took {seconds * 1000:.0f} ms, and had {allowed}: answer sooner"
        )
        timeout.out_of_reach = False
    timeout.waited_s = seconds
    return timeout
