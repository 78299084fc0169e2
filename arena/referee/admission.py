"""How many requests one referee has in flight. They wait their turn before any clock starts."""

from collections import deque
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager

from trio.lowlevel import Abort, Task, current_task, reschedule, wait_task_rescheduled

from arena.system.listening import most_open_files

REFEREE_MS_PER_REQUEST = 0.15
_FEWEST_IN_FLIGHT, _MOST_IN_FLIGHT = 8, 128
_QUICK_PER_CORE = 8
_CROWD = 8
# A bot on this machine is quick while its recent replies take under this share of move_ms.
_QUICK_SHARE, _RECENT_WEIGHT = 0.05, 0.3


class _Limit:
    """A fair semaphore that can be resized. trio's would add a tenth to a request's CPU time."""

    def __init__(self, most: int) -> None:
        self.most, self.taken = most, 0
        self._waiting: deque[Task] = deque()

    def wait(self) -> Awaitable[None]:
        """For a task that found it full. Once this returns, one has been taken for that task."""
        self._waiting.append(task := current_task())

        def stop_waiting(_: object) -> Abort:
            self._waiting.remove(task)
            return Abort.SUCCEEDED

        return wait_task_rescheduled(stop_waiting)  # noqa: ASYNC105

    def give_back(self, count: int = 1) -> None:
        self.taken -= count
        while self._waiting and self.taken < self.most:
            self.taken += 1
            reschedule(self._waiting.popleft())

    def resize(self, most: int) -> None:
        self.most = most
        self.give_back(0)


class Capacity:
    """What all the bots of one referee share."""

    def __init__(self, move_ms: int, cores: int) -> None:
        # If all replies arrive at once, the last is read within a tenth of the move's time.
        timeable = int(move_ms / 10 / REFEREE_MS_PER_REQUEST)
        self.most_in_flight = max(
            _FEWEST_IN_FLIGHT, min(_MOST_IN_FLIGHT, timeable, most_open_files() // 4)
        )
        self.in_flight = _Limit(self.most_in_flight)
        self.quick_s, self.cores = _QUICK_SHARE * move_ms / 1000, cores
        # Of the bots on this machine, each that thinks gets a core. Those that answer at once
        # may share the cores only while none is thinking.
        self.thinking = _Limit(cores)
        self.quick = _Limit(_QUICK_PER_CORE * cores)

    @property
    def is_crowded(self) -> bool:
        return self.in_flight.taken > _CROWD

    def make_room_for_thinkers(self) -> None:
        self.quick.resize(1 if self.thinking.taken else _QUICK_PER_CORE * self.cores)


class Admission:
    """One bot's share of the capacity."""

    def __init__(self, capacity: Capacity, slots: int, *, shares_cores: bool) -> None:
        self._capacity = capacity
        self._recent_s = 2 * capacity.quick_s  # it has yet to show that it is quick
        # No bot may fill more than half of a shared limit, so a hung one holds up only itself.
        self._own = own = _Limit(min(slots, capacity.most_in_flight // 2))
        self._if_quick = [own, capacity.in_flight]
        self._if_thinking = self._if_quick
        if shares_cores:
            own_cores = _Limit(max(1, capacity.cores // 2))
            self._if_thinking = [own, own_cores, capacity.thinking, capacity.in_flight]
            self._if_quick = [own, capacity.quick, capacity.in_flight]

    async def enter(self) -> Sequence[_Limit]:
        """Waits until one more request may be sent. Give the result to `leave`."""
        capacity = self._capacity
        limits = self._if_quick if self._recent_s < capacity.quick_s else self._if_thinking
        for limit in limits:
            if limit.taken < limit.most:
                limit.taken += 1
                continue
            try:
                await limit.wait()
            except BaseException:
                self.leave(limits[: limits.index(limit)])
                raise
        if limits is not self._if_quick:
            capacity.make_room_for_thinkers()
        return limits

    def leave(self, limits: Sequence[_Limit]) -> None:
        for limit in limits:
            limit.give_back()
        if limits is not self._if_quick:
            self._capacity.make_room_for_thinkers()

    def note_latency(self, seconds: float) -> None:
        self._recent_s += _RECENT_WEIGHT * (seconds - self._recent_s)

    @contextmanager
    def holding_free_slots(self) -> Iterator[None]:
        free = self._own.most - self._own.taken
        self._own.taken += free
        try:
            yield
        finally:
            self._own.give_back(free)
