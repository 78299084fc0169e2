"""The bot to chase. It searches the ways to play its turn, and a network values where each ends.

search.py lists the plans, cards.py and features.py describe where they lead, network.py values
that, and strategy.py picks one. benchmarks/tune_champion.py fits the weights by self-play.
"""

from collections.abc import Sequence
from pathlib import Path

from arena.rules import Move, Rules
from arena.sdk import View, make_app
from sample_bots import greedy
from sample_bots.champion.network import Network
from sample_bots.champion.search import moves_to
from sample_bots.champion.strategy import Effort, rate_options

__all__ = ["app", "choose"]

WEIGHTS = Path(__file__).parent / "weights"
EFFORT = Effort(positions=400, finalists=8)
# The work grows with all of these. Past them a turn could take too long, so greedy plays it.
_MOST_PILES, _MOST_NUMBERS, _MOST_HAND_CARDS = 12, 40, 24

NETWORKS = {path.stem: Network.load(path) for path in WEIGHTS.glob("*.npz")}  # by style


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
