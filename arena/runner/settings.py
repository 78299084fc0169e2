"""What a runner is told about how to play."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from arena.bots.entrant import Limits
from arena.formats.deals import Scheduled


@dataclass(frozen=True, kw_only=True)
class RunnerSettings:
    limits: Limits
    seed: str
    # An absent bot's games wait for it. Or the run stops, and the games that finished since that
    # bot went down do not count.
    if_absent: Literal["wait", "stop"] = "wait"
    attempts: Mapping[Scheduled, int] = field(default_factory=dict)  # deals that were voided
    redeal_lost_games: bool = False  # bots have seen some of their cards
    workers: int = 1
    dask: str | None = None
    memory_mb: float = math.inf  # for all the launched bots that run at once
    names_logs: bool = False  # they outlast the command
    say: Callable[[str], object] = lambda _: None
