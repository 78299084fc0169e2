"""How many requests one referee has in flight. They wait their turn before any clock starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import trio

from arena.child_process import most_open_files

REFEREE_MS_PER_REQUEST = 0.15
_FEWEST_IN_FLIGHT, _MOST_IN_FLIGHT = 8, 128
_QUICK_PER_CORE = 8
_CROWD = 8
# A bot on this machine is quick while its recent replies take under this share of move_ms.
_QUICK_SHARE, _RECENT_WEIGHT = 0.05, 0.3


_Limiters: TypeAlias = Sequence[trio.Semaphore | trio.CapacityLimiter]


class Capacity:
    """What all the bots of one referee share."""

    def __init__(self, move_ms: int, cores: int) -> None:
        # If all replies arrive at once, the last is read within a tenth of the move's time.
        timeable = int(move_ms / 10 / REFEREE_MS_PER_REQUEST)
        self.most_in_flight = max(
            _FEWEST_IN_FLIGHT, min(_MOST_IN_FLIGHT, timeable, most_open_files() // 4)
        )
        self.in_flight = trio.Semaphore(self.most_in_flight)
        self.quick_s, self.cores = _QUICK_SHARE * move_ms / 1000, cores
        # Of the bots on this machine, each that thinks gets a core. Those that answer at once
        # may share the cores only while none is thinking.
        self.thinking = trio.Semaphore(cores)
        self.quick = trio.CapacityLimiter(_QUICK_PER_CORE * cores)

    @property
    def is_crowded(self) -> bool:
        return self.most_in_flight - self.in_flight.value > _CROWD

    def make_room_for_thinkers(self) -> None:
        busy = self.thinking.value < self.cores
        self.quick.total_tokens = 1 if busy else _QUICK_PER_CORE * self.cores


class Admission:
    """One bot's share of the capacity."""

    def __init__(self, capacity: Capacity, slots: int, *, shares_cores: bool) -> None:
        self._capacity = capacity
        self._recent_s = 2 * capacity.quick_s  # it has yet to show that it is quick
        # No bot may fill more than half of a shared limit, so a hung one holds up only itself.
        self._own = own = trio.Semaphore(min(slots, capacity.most_in_flight // 2))
        self._if_quick: _Limiters = [own, capacity.in_flight]
        self._if_thinking = self._if_quick
        if shares_cores:
            own_cores = trio.Semaphore(max(1, capacity.cores // 2))
            self._if_thinking = [own, own_cores, capacity.thinking, capacity.in_flight]
            self._if_quick = [own, capacity.quick, capacity.in_flight]

    async def enter(self) -> _Limiters:
        """Waits until one more request may be sent. Give the result to `leave`."""
        limiters = self._if_quick if self._recent_s < self._capacity.quick_s else self._if_thinking
        for limiter in limiters:
            try:
                try:
                    limiter.acquire_nowait()  # `acquire` would cost a turn of the event loop
                except trio.WouldBlock:
                    await limiter.acquire()
            except BaseException:
                self.leave(limiters[: limiters.index(limiter)])
                raise
        if limiters is not self._if_quick:
            self._capacity.make_room_for_thinkers()
        return limiters

    def leave(self, limiters: _Limiters) -> None:
        for limiter in limiters:
            limiter.release()
        if limiters is not self._if_quick:
            self._capacity.make_room_for_thinkers()

    def note_latency(self, seconds: float) -> None:
        self._recent_s += _RECENT_WEIGHT * (seconds - self._recent_s)

    @contextmanager
    def holding_free_slots(self) -> Iterator[None]:
        for _ in range(free := self._own.value):
            self._own.acquire_nowait()
        try:
            yield
        finally:
            for _ in range(free):
                self._own.release()
