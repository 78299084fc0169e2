"""The champion bot's choice of moves: the search lists plans, and a small network scores them.

A *plan* is a series of moves that ends with a stock play, a refilled hand or the end of the turn.

training/tune_champion.py fits the network's weights by self-play.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from arena.engine.champion_features import describe
from arena.engine.layout import Array
from arena.engine.search import Position, endings, explore, plain_ending
from arena.sdk.bot import View
from arena.sdk.turn import Stop

WEIGHTS = Path(__file__).parent / "weights" / "champion"
_MOST_ENDINGS = 1500
# A plan that reaches the stock card pays this for each play, in stock cards. That favours short
# plans: a play that is put off until the next stock card is known can still be made then, and may
# turn out to be unwanted.
_COST_OF_A_PLAY = 0.01
# Inputs and weights are whole multiples of these fractions. Every sum is then exact in 64 bits,
# so the order in which a machine adds them up cannot change a move.
_INPUT_STEPS, _WEIGHT_STEPS = 256, 4096
# NumPy spreads larger products over threads, which only slows a bot on a busy machine.
_ROWS_AT_ONCE = 16


class Network:
    """The champion's network.

    Each layer is a matrix whose last row is the bias, and there are ReLUs between the layers.
    """

    def __init__(self, layers: Sequence[Array]) -> None:
        self.layers = [
            np.rint(layer.astype(float) * _WEIGHT_STEPS) / _WEIGHT_STEPS for layer in layers
        ]

    def __call__(self, rows: Array) -> Array:
        """Return the value of each of `rows`, which are indexed by position and feature.

        The value is how many stock cards the seat will gain on its rivals from that position on.
        """
        count, width = rows.shape
        signal = np.zeros((count + -count % _ROWS_AT_ONCE, width))
        signal[:count] = np.rint(rows * _INPUT_STEPS) / _INPUT_STEPS
        signal = signal.reshape(-1, _ROWS_AT_ONCE, width)
        for layer in self.layers[:-1]:
            signal = np.maximum(signal @ layer[:-1] + layer[-1], 0)
        values: Array = signal @ self.layers[-1][:-1] + self.layers[-1][-1]
        return values.ravel()[:count]

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls([file[name] / _WEIGHT_STEPS for name in file.files])

    def save(self, path: Path) -> None:
        np.savez_compressed(
            path, *((layer * _WEIGHT_STEPS).astype(np.int32) for layer in self.layers)
        )


# The released network for each style, which is the setting that says how a turn goes. Loading the
# networks on import keeps that time out of a bot's time limit for a move.
NETWORKS = {path.stem: Network.load(path) for path in WEIGHTS.glob("*.npz")}


class Effort(NamedTuple):
    """Bounds on the search. Counts, unlike a clock, give the same answer on every machine."""

    positions: int  # how many positions plays may lead to
    # At how many of those positions every discard is tried.
    finalists: int


class Options(NamedTuple):
    """The positions at which plans can stop, with the features and the score of each."""

    positions: list[Position]
    rows: Array
    scores: Array

    @property
    def best(self) -> int:
        return int(self.scores.argmax())


def rate_options(view: View, network: Network, effort: Effort) -> Options | None:
    """Search for plans and score them.

    Return None if the rules force a longer series of plays than the search could follow.
    """
    candidates, resting = explore(view, effort.positions)
    if view.players[view.seat].stock_size == 1:
        wins = [each for each in candidates if each.stop == Stop.STOCK_PLAYED]
        if wins:
            candidates, resting = wins[:1], []
    whole_hand = view.rules.style == "discard-all"
    if len(resting) > effort.finalists:
        trials = [plain_ending(position, whole_hand) for position in resting]
        order = np.argsort(-network(describe(view, trials)), kind="stable")
        resting = [resting[number] for number in order[: effort.finalists]]
    for position in resting:
        if len(candidates) < _MOST_ENDINGS:
            candidates += endings(position, whole_hand)[:_MOST_ENDINGS]
    if not candidates:
        return None
    return rate_positions(view, network, candidates)


def rate_positions(view: View, network: Network, positions: list[Position]) -> Options:
    """Score `positions`, each of which must be the end of a plan."""
    rows = describe(view, positions)
    return Options(positions, rows, network(rows) + _gains(positions))


def _gains(positions: Sequence[Position]) -> list[float]:
    """Return what each plan earns at once, in stock cards."""
    return [
        1 - _COST_OF_A_PLAY * len(each.plays) if each.stop == Stop.STOCK_PLAYED else 0
        for each in positions
    ]
