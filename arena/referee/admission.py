"""How many requests one referee has in flight. They wait their turn before any clock starts."""

import os
from collections import deque

import trio

REFEREE_MS_PER_REQUEST = 0.15
_FEWEST_IN_FLIGHT, _MOST_IN_FLIGHT = 8, 128
_QUICK_PER_CORE = 8


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Gate:
    """A first-come semaphore. trio's own yields to the loop even when it is free."""

    def __init__(self, places: int) -> None:
        self.places = places
        self.taken = 0
        self._waiting: deque[trio.lowlevel.Task] = deque()

    def enter_nowait(self) -> bool:
        if self.taken >= self.places:
            return False
        self.taken += 1
        return True

    async def enter(self) -> None:
        if self.enter_nowait():
            return
        self._waiting.append(task := trio.lowlevel.current_task())

        def give_up(_: object) -> trio.lowlevel.Abort:
            self._waiting.remove(task)
            return trio.lowlevel.Abort.SUCCEEDED

        await trio.lowlevel.wait_task_rescheduled(give_up)

    def leave(self) -> None:
        self.taken -= 1
        if self._waiting:
            self.admit()

    def admit(self) -> None:
        while self._waiting and self.enter_nowait():
            trio.lowlevel.reschedule(self._waiting.popleft())


class Capacity:
    def __init__(self, move_ms: int, cores: int) -> None:
        # If all replies arrive at once, the last is read within a tenth of the move's time.
        timeable = int(move_ms / 10 / REFEREE_MS_PER_REQUEST)
        self.in_flight = Gate(min(_MOST_IN_FLIGHT, max(_FEWEST_IN_FLIGHT, timeable)))
        # Launched bots share this machine. Each that thinks gets a core, and those that answer
        # at once may crowd in only while none is thinking.
        self.thinking = Gate(cores)
        self.quick = Gate(_QUICK_PER_CORE * self.thinking.places)

    def make_room_for_thinkers(self) -> None:
        self.quick.places = 1 if self.thinking.taken else _QUICK_PER_CORE * self.thinking.places
        self.quick.admit()
