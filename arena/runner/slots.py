"""Shares each bot's concurrency among workers, so that together they never exceed it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

# Enough to keep a bot busy while its opponents think. An outage costs these games and no more.
GAMES_PER_SLOT = 2
_GAMES_PER_WORKER = 256


@dataclass(eq=False)
class Worker:
    """A referee's event loop, here or in another process."""

    name: str
    machine: str
    fallback: bool = False  # it plays only the games that no other worker can
    barred: set[str] = field(default_factory=set)  # bots that it cannot reach
    open_games: int = 0


@dataclass(slots=True)
class _Share:
    slots: int
    open_games: int = 0


class SlotAllocator:
    """A worker holds some of a bot's slots for as long as it has a game of that bot open."""

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self._concurrency: dict[str, int] = {}
        self._held: dict[str, dict[Worker, _Share]] = {}

    def set_concurrency(self, bot: str, concurrency: int) -> None:
        self._concurrency[bot] = concurrency
        self._held.setdefault(bot, {})

    def have_room(self) -> bool:
        others = [worker for worker in self.workers if not worker.fallback]
        spare_needed = not others or any(worker.barred for worker in others)
        workers = self.workers if spare_needed else others
        return any(worker.open_games < _GAMES_PER_WORKER for worker in workers)

    def worker_for(self, bots: Sequence[str]) -> Worker | None:
        """The idlest worker that could open a game between `bots` now."""
        ready = [
            worker
            for worker in self._reaching(bots)
            if worker.open_games < _GAMES_PER_WORKER
            and all(self._has_room(bot, worker) for bot in bots)
        ]
        return min(ready, key=lambda worker: worker.open_games, default=None)

    def _reaching(self, bots: Iterable[str]) -> list[Worker]:
        able = [each for each in self.workers if not each.fallback and each.barred.isdisjoint(bots)]
        return able or [each for each in self.workers if each.fallback]

    def _has_room(self, bot: str, worker: Worker) -> bool:
        if held := self._held[bot].get(worker):
            return held.open_games < GAMES_PER_SLOT * held.slots
        return self._free_slots(bot) > 0

    def _free_slots(self, bot: str) -> int:
        return self._concurrency[bot] - sum(held.slots for held in self._held[bot].values())

    def open(self, bots: Sequence[str], worker: Worker) -> dict[str, int]:
        """Notes a new game, and returns how many slots the worker holds of each bot."""
        worker.open_games += 1
        for bot in bots:
            if worker not in self._held[bot]:
                share = math.ceil(self._concurrency[bot] / len(self._reaching([bot])))
                self._held[bot][worker] = _Share(min(share, self._free_slots(bot)))
            self._held[bot][worker].open_games += 1
        return {bot: self._held[bot][worker].slots for bot in bots}

    def close(self, bots: Sequence[str], worker: Worker) -> None:
        worker.open_games -= 1
        for bot in bots:
            held = self._held[bot][worker]
            held.open_games -= 1
            if not held.open_games:
                del self._held[bot][worker]
