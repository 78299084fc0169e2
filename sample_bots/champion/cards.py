"""What hands and discard piles are good for, worked out for many of them at once.

A building pile starts again after its last card, so the numbers form a circle, and arrays index
them by rank: the card less one. A *run* is a bit mask that goes with a starting rank: bit k is
set if the card k places further round the circle is there to be played when its time comes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arena.rules import WILD
from sample_bots.champion.search import Cards

Array: TypeAlias = NDArray[Any]

HORIZON = 12  # the length of a run
_DEPTH = 7  # how far down a discard pile is read
_NO_CARD = -1
_BURIED = np.array([0, 1, 0.5, 0.25, 0.125, 0.125, 0.125], np.float32)  # a card's use, by depth

# Tables with a row for every possible run.
BITS = (np.arange(1 << HORIZON)[:, None] >> np.arange(HORIZON)) & 1
BIT_COUNT = BITS.sum(axis=1).astype(np.int8)
_HOLES = (1 - BITS).cumsum(axis=1)
RUN_LENGTHS = np.stack([(holes >= _HOLES).sum(axis=1) for holes in range(3)]).astype(np.float32)


class Circle:
    """Tables for the numbers 1 to `top`. Their two axes are a starting rank and a later one."""

    def __init__(self, top: int) -> None:
        ranks = np.arange(top)
        self.top = top
        self.steps = (ranks - ranks[:, None]) % top
        within = np.minimum(self.steps, HORIZON)
        self.bit = (1 << within) % (1 << HORIZON)
        self.path = (1 << within) - 1  # the run that leads up to the later rank
        # With a row for each card, wild first, and a last one that _NO_CARD picks.
        self.one_hot = np.eye(top + 2, top + 1, dtype=np.float32)
        self.steps_to_card = np.pad(self.steps.T, ((1, 1), (0, 0)), constant_values=-1)
        self.bit_of_card = np.pad(self.bit.T, ((1, 1), (0, 0)))
        self.drop_kind = _drop_kinds(self.steps)


circle_of = lru_cache(maxsize=16)(Circle)


def _drop_kinds(steps: Array) -> Array:
    """For a card and the one beneath it, one-hot: equal, 1, 2 or 3 down, 1 or 2 up, or far."""
    kinds = np.stack([steps == drop % len(steps) for drop in (0, 1, 2, 3, -1, -2)], axis=2)
    kinds = np.dstack([kinds, ~kinds.any(axis=2)])
    return np.pad(kinds, ((1, 1), (1, 1), (0, 0))).astype(np.float32)


class Piles(NamedTuple):
    """Sets of discard piles, with a row for each set."""

    runs: Array  # by starting rank
    showing: Array  # by card: how many are on top
    buried: Array  # by card: how many lie lower, the deeper ones counting less
    shape: Array  # how tall the piles are, and how well they are stacked


def read_piles(sets: Sequence[Sequence[Cards]], circle: Circle) -> Piles:
    numbers: dict[Cards, int] = {}
    members = np.array([numbers.setdefault(pile, len(numbers)) for each in sets for pile in each])
    members = members.reshape(len(sets), -1).T
    padding = (_NO_CARD,) * _DEPTH
    cards = np.array([(pile[::-1] + padding)[:_DEPTH] for pile in numbers]).T  # top card first
    heights = np.array([len(pile) for pile in numbers])[:, None]

    # A run digs down a pile for as long as each card comes later than all those above it.
    steps = circle.steps_to_card[cards]
    in_order = (steps[1:] > np.maximum.accumulate(steps)[:-1]) | (cards[1:, :, None] == WILD)
    bits = circle.bit_of_card[cards]
    runs = bits[0] + (bits[1:] * np.logical_and.accumulate(in_order)).sum(axis=0)

    one_hot = circle.one_hot[cards]
    drops = circle.drop_kind[cards[:-1], cards[1:]]
    columns = [
        one_hot[0],
        (one_hot * _BURIED[:, None, None]).sum(axis=0),
        drops[0],
        drops[1:].sum(axis=0) / 2,
        heights <= np.arange(3),
        np.minimum(heights, 16) / 8,
    ]
    totals = np.concatenate(columns, axis=1, dtype=np.float32)[members].sum(axis=0)
    width = circle.top + 1
    return Piles(
        runs=np.bitwise_or.reduce(runs[members]),
        showing=totals[:, :width],
        buried=totals[:, width : 2 * width],
        shape=np.minimum(totals[:, 2 * width :], 6) / 2,
    )


def read_hands(hands: Sequence[Cards], circle: Circle) -> tuple[Array, Array]:
    """For each hand, how many it has of each card, and its run from each starting rank."""
    numbers: dict[Cards, int] = {}
    rows = np.array([numbers.setdefault(hand, len(numbers)) for hand in hands])
    width = circle.top + 1
    places = [row * width + card for row, hand in enumerate(numbers) for card in hand]
    counts = np.bincount(np.array(places, int), minlength=len(numbers) * width).reshape(-1, width)
    runs = (counts[:, 1:] > 0) @ circle.bit.T
    return counts.astype(np.float32)[rows], runs[rows]
