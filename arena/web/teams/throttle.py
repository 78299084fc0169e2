"""Limits how often one visitor may do something. Nobody's tries count against another."""

import math
import threading
import time
from collections.abc import Callable

_MOST_VISITORS = 10_000


class Throttle:
    def __init__(
        self, *, most: int, window_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._most, self._window_s, self._clock = most, window_s, clock
        self._tries: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def take(self, visitor: str) -> int:
        """Counts a try and returns 0, or else returns the seconds until there is another.

        A try counts before its outcome is known, so that tries made at once gain nothing.
        """
        with self._lock:
            now = self._clock()
            recent = [each for each in self._tries.pop(visitor, []) if now < each + self._window_s]
            self._tries[visitor] = recent
            if len(self._tries) > _MOST_VISITORS:
                del self._tries[next(iter(self._tries))]  # the one not seen for longest
            if len(recent) >= self._most:
                return math.ceil(recent[0] + self._window_s - now)
            recent.append(now)
            return 0

    def give_back(self, visitor: str) -> None:
        with self._lock:
            if tries := self._tries.get(visitor):
                tries.pop()
