"""A strong bot that searches the ways to play its turn, and scores each with a neural network.

The search, the network and its weights are in `arena.engine`, which is not a public API.
"""

from collections.abc import Sequence

from arena.engine.champion import NETWORKS, Effort, rate_options
from arena.engine.search import moves_to
from arena.rules import Move, Rules
from arena.sdk import View, make_app
from sample_bots import greedy

__all__ = ["app", "choose"]

EFFORT = Effort(positions=400, finalists=8)
# The search's work grows with each of these settings. Beyond these limits a turn could take too
# long, so the greedy bot chooses the moves instead.
_MOST_PILES, _MOST_NUMBERS, _MOST_HAND_CARDS = 12, 40, 24


def choose(view: View) -> Move | Sequence[Move]:
    if _can_search(view.rules):
        options = rate_options(view, NETWORKS[view.rules.style], EFFORT)
        if options:
            return moves_to(options.positions[options.best], view)
    return greedy.choose(view)


def _can_search(rules: Rules) -> bool:
    return (
        max(rules.building_piles, rules.discard_piles) <= _MOST_PILES
        and rules.top <= _MOST_NUMBERS
        and rules.hand <= _MOST_HAND_CARDS
    )


app = make_app(choose, version="champion 1", concurrency=4)
