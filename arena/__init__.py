"""A bot arena for Skip-Bo and Skip-Bo Junior.

The public API is the names here, `arena.rules`, `arena.sdk` and `arena.rl`. All else is internal.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arena.api import load_tournament, read_leaderboard, run_tournament
    from arena.config.model import Tournament
    from arena.standings.model import Leaderboard, Row
    from arena.system.errors import ArenaError

__version__ = "0.3.0"
__all__ = [
    "ArenaError",
    "Leaderboard",
    "Row",
    "Tournament",
    "load_tournament",
    "read_leaderboard",
    "run_tournament",
]

_MODULES = {
    "ArenaError": "system.errors",
    "Leaderboard": "standings.model",
    "Row": "standings.model",
    "Tournament": "config.model",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `arena --help` and a bot's start pay for none of it.
    if name not in __all__:
        raise AttributeError(f"module 'arena' has no attribute {name!r}")
    return getattr(importlib.import_module(f"arena.{_MODULES.get(name, 'api')}"), name)
