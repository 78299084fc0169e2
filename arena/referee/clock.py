"""Notices when the referee itself stood still, so that no bot pays for it."""

import time
from collections import deque
from collections.abc import Callable
from typing import NoReturn

import trio

_TICK_S = 0.02
_SLEEP_S = 2.0
# After a laptop wakes, its network needs a while.
_WAKING_S = 15.0


class StallWatch:
    def __init__(self, move_ms: int, wall_clock: Callable[[], float] = time.time) -> None:
        # Less lag than this is the ordinary cost of a busy loop.
        self._tolerance = min(0.05, max(0.005, move_ms / 4000))
        self._wall_clock = wall_clock
        self._stalls: deque[tuple[float, float]] = deque(maxlen=1024)
        self._due = trio.current_time()
        self._wall_lead = wall_clock() - self._due
        self._woke_at: float | None = None

    async def run(self) -> NoReturn:
        while True:
            self._due = self._look() + _TICK_S
            await trio.sleep_until(self._due)

    def _look(self) -> float:
        now = trio.current_time()
        if now - self._due > self._tolerance:
            self._stalls.append((self._due, now))
            self._due = now
        # Most systems' steady clock stops during sleep, while the wall clock runs on.
        lead = self._wall_clock() - now
        if lead - self._wall_lead > _SLEEP_S:
            self._woke_at = now
        self._wall_lead = lead
        return now

    def stalled_since(self, start: float) -> float:
        """How many seconds the referee has stood still since `start`."""
        self._look()
        return sum(end - max(begin, start) for begin, end in self._stalls if end > start)

    def just_woke(self) -> bool:
        now = self._look()
        return self._woke_at is not None and now - self._woke_at < _WAKING_S
