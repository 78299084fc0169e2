"""Each seat's chance to win, from a network that training/train_evaluator.py fits by self-play.

Every machine gives the same figures. Inputs are whole numbers and weights are whole multiples of a
power of two, so each sum is exact in whatever order it is added up. All else is arithmetic and
square roots, which IEEE 754 fixes to the last bit.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from arena.engine import layout
from arena.engine.evaluator_features import describe
from arena.engine.layout import Array
from arena.rules import PRESETS, Rules

WEIGHTS = Path(__file__).parent / "weights" / "evaluator"
WEIGHT_STEPS = 4096

# For each style: the preset that its network learned, and how far the training strayed from it.
TRAINED = {
    "discard-one": ("classic", {"copies": (10, 14), "wilds": (12, 24), "stock": (5, 30)}),
    "discard-all": ("junior-2", {"copies": (8, 10), "wilds": (14, 24), "stock": (5, 15)}),
    "stacks": ("junior-1", {"copies": (8, 10), "wilds": (14, 24), "stock": (5, 15)}),
}
_FIXED = ("top", "hand", "discard_piles", "building_piles", "must_play", "stock_first")
_LEAST_TURNS = 200  # the network cannot see a turn limit coming
_ROWS_AT_ONCE = 1024  # more would not fit the processor's cache
_WON = 1000  # a lead that no other can rival


def unsupported_reason(rules: Rules) -> str | None:
    """Why `rules` are too far from the training for any figure to be given, or else None."""
    preset, ranges = TRAINED[rules.style]
    for setting in _FIXED:
        if (value := getattr(rules, setting)) != (known := getattr(PRESETS[preset], setting)):
            return f"{setting} is {value}, and the evaluator has only played with {known}".lower()
    for setting, (low, high) in ranges.items():
        if not low <= (value := getattr(rules, setting)) <= high:
            return f"{setting} is {value}, and the evaluator has only played with {low} to {high}"
    if rules.max_turns < _LEAST_TURNS:
        return f"max_turns is {rules.max_turns}, and the evaluator needs at least {_LEAST_TURNS}"
    return None


class Evaluator:
    """Layers with a ReLU between them. Each is a matrix whose last row is the bias."""

    def __init__(self, layers: Sequence[Array]) -> None:
        first, *others = [np.rint(layer * WEIGHT_STEPS) / WEIGHT_STEPS for layer in layers]
        # The first layer is most of the work, and its sums are small enough to be exact in 32 bits.
        self.layers = [first.astype(np.float32), *(layer.astype(float) for layer in others)]

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls([file[name] / WEIGHT_STEPS for name in file.files])

    def save(self, path: Path) -> None:
        whole = [(layer * WEIGHT_STEPS).astype(np.int32) for layer in self.layers]
        np.savez_compressed(path, *whole)

    def leads(self, rules: Rules, rows: Array) -> Array:
        """By row and seat: what its cards are worth, in stock cards, less its stock's size."""
        parts = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            inputs, places = inputs_of(rules, rows[start : start + _ROWS_AT_ONCE])
            signal = inputs.reshape(len(inputs), -1).astype(np.float32).T
            for layer in self.layers:
                signal = signal @ layer[:-1] + layer[-1]
                if layer is not self.layers[-1]:
                    np.maximum(signal, 0, out=signal)
            worth = by_seat(signal.reshape(*inputs.shape[1:], 2).swapaxes(0, 1))
            parts.append(np.take_along_axis(worth, places, axis=1))
        sizes = stock_sizes(rules, rows)
        leads: Array = np.concatenate(parts) - sizes + _WON * (sizes == 0)
        return leads


@cache
def trained(style: str) -> Evaluator:
    return Evaluator.load(WEIGHTS / f"{style}.npz")


def inputs_of(rules: Rules, rows: Array) -> tuple[Array, Array]:
    """The network's inputs, and by row and seat how many others play before that seat."""
    seats = layout.seats_of(rules, rows)
    count, movers = seats.shape[1], rows[:, layout.MOVER, None]
    in_order = seats[np.arange(len(rows))[:, None], (np.arange(count) + movers) % count]
    inputs = describe(rules, np.ascontiguousarray(rows.T), np.ascontiguousarray(in_order.T))
    return inputs, (np.arange(count) - movers) % count


def by_seat(outputs: Array) -> Array:
    """The network values both seats of each pair of neighbours. This adds up a seat's values."""
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    worth: Array = outputs[:, :, 0] + np.roll(outputs[:, :, 1], 1, axis=1)
    return worth


def stock_sizes(rules: Rules, rows: Array) -> Array:
    return layout.seats_of(rules, rows)[:, :, layout.STOCK_SIZE]


def card_weight(sizes: Array) -> Array:
    """What a lead of one stock card adds to the log-odds. It grows as the race nears its end."""
    shortest = np.sort(sizes, axis=-1)[..., :2].sum(axis=-1, keepdims=True)
    weight: Array = 1.8 / np.sqrt(shortest + 2)
    return weight


def chances(leads: Array, sizes: Array) -> Array:
    """Each seat's chance to win. The seat is the last axis of both arrays."""
    behind = (leads - leads.max(axis=-1, keepdims=True)) * card_weight(sizes)
    odds = np.maximum(1 + behind / 256, 0.75)
    for _ in range(8):  # nearly exp(behind), whose last bits differ from machine to machine
        odds = odds * odds
    shares: Array = odds / odds.cumsum(axis=-1)[..., -1:]
    return shares
