"""Limits how often work is redone, however many visitors ask for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_REST_PER_WORK = 4  # so the site leaves most of a core to the referee, whatever the size
_LONGEST_REST = 10  # in intervals


class Pace:
    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._next = float("-inf")

    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def working(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        now = time.monotonic()
        rest = max(self._interval_s, _REST_PER_WORK * (now - started))
        self._next = now + min(rest, _LONGEST_REST * self._interval_s)
