"""Tournament formats decide who plays next, with which cards, and who is ahead. They do no I/O.

Other packages never ask which format is in play. They read its traits from a `FormatPolicy`
(policy.py), and follow its games through a `RoundFormat` (interface.py).
"""

from arena.formats.interface import RoundFormat
from arena.formats.knockout import Knockout
from arena.formats.ladder import Ladder
from arena.formats.match import PublishedMatch
from arena.formats.plan import Plan
from arena.formats.policy import PublishedFormat
from arena.formats.round_robin import RoundRobin

_CLASSES: dict[PublishedFormat, type[RoundFormat]] = {
    "round-robin": RoundRobin,
    "gauntlet": RoundRobin,
    "ladder": Ladder,
    "knockout": Knockout,
    "match": PublishedMatch,
}


def new_format(plan: Plan) -> RoundFormat:
    """Create the format that the plan names, with no results recorded."""
    return _CLASSES[plan.format_name](plan)
