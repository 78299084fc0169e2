"""How a round is to be played, beyond what its file says, and how it tells of its progress."""

import logging
import math
from dataclasses import dataclass

from arena.formats.interface import Format
from arena.system.child_process import usable_cores
from arena.system.errors import ArenaError

_REQUESTS_PER_STOCK_CARD = 5
_REQUESTS_PER_WORKER = 100_000  # some 15 seconds of one core: less is not worth a process
_MOST_DEFAULT_WORKERS, _MOST_WORKERS = 8, 256


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    fresh: bool = False
    forfeit_absent: bool = False
    close: bool = False
    workers: int | None = None
    dask: str | None = None
    memory_mb: float = math.inf

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise ArenaError(f"--workers must be from 1 to {_MOST_WORKERS}, not {self.workers}")
        if self.workers is not None and self.dask is not None:
            raise ArenaError("--dask uses every worker of the cluster, so leave out --workers")


class Progress:
    """How a run tells of itself. This one only logs; the command line has one that draws a bar."""

    def say(self, message: str) -> None:
        logging.getLogger("arena").info(message)

    def show(self, played: int, planned: int) -> None:
        """The store has `played` games. The first call since `end` comes before any new one."""

    def end(self) -> None:
        """No more games will come."""


def default_workers(format: Format, cores: int | None = None) -> int:
    """At most half the cores: the bots, the store and the publisher need some too."""
    cards = sum(
        len(numbers) * len(members) * format.variants[variant].stock
        for variant, members, numbers in format.due()
    )
    worthwhile = cards * _REQUESTS_PER_STOCK_CARD // _REQUESTS_PER_WORKER
    return max(1, min((cores or usable_cores()) // 2, worthwhile, _MOST_DEFAULT_WORKERS))
