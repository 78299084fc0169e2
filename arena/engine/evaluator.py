"""The evaluator: a neural network that gives each seat's chance to win from a position.

Positions come as *rows* of whole numbers, which `layout.py` defines. The network says what each
seat's cards are worth, measured in stock cards. A seat's *lead* is that worth minus the size of its
stock, and `chances` turns leads into chances. training/train_evaluator.py fits the weights by
self-play. A seat's *place* is how many others play before it, so the seat to play has place 0. The
network sees one *pair of neighbours* at a time: a seat and the seat that plays next. An array that
is "by row and seat" has those axes, in that order.

Every machine gives the same figures. Inputs are whole numbers and weights are whole multiples of
`1/WEIGHT_STEPS`, so each sum is exact in whatever order it is added up. The rest is arithmetic and
square roots, which IEEE 754 fixes to the last bit.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from arena.engine import layout
from arena.engine.evaluator_features import Features
from arena.engine.layout import Array
from arena.rules import PRESETS, Rules

WEIGHTS = Path(__file__).parent / "weights" / "evaluator"
WEIGHT_STEPS = 4096

# For each style (the setting that says how a turn goes): the preset that the style's network was
# trained on, and the range of each setting that the training varied.
TRAINED = {
    "discard-one": ("classic", {"copies": (10, 14), "wilds": (12, 24), "stock": (5, 30)}),
    "discard-all": ("junior-2", {"copies": (8, 10), "wilds": (14, 24), "stock": (5, 15)}),
    "stacks": ("junior-1", {"copies": (8, 10), "wilds": (14, 24), "stock": (5, 15)}),
}
# The training never varied these settings.
_FIXED = ("top", "hand", "discard_piles", "building_piles", "must_play", "stock_first")
_LEAST_TURNS = 200  # the network cannot see a turn limit coming
# Larger batches than these would not fit the processor's cache.
_ROWS_AT_ONCE = 1024
_ROWS_WITH_ALTERNATIVES_AT_ONCE = _SUMS_AT_ONCE = 400
_WON = 1000  # added to the lead of a seat whose stock is empty


def unsupported_reason(rules: Rules) -> str | None:
    """Return why `rules` are too far from the training to be evaluated, or None if they are not."""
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
    """A trained network. Each layer is a matrix whose last row is the bias, with ReLUs between."""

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
        """Return the leads by row and seat: what a seat's cards are worth, less its stock size."""
        parts, first = [], self.layers[0]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            inputs, places = inputs_of(rules, rows[start : start + _ROWS_AT_ONCE])
            outputs = self._later_layers(_weighted_sums(inputs, first[:-1]) + first[-1])
            parts.append(np.take_along_axis(by_seat(outputs.swapaxes(0, 1)), places, axis=1))
        return _less_stocks(np.concatenate(parts), stock_sizes(rules, rows))

    def alternative_leads(self, rules: Rules, rows: Array, columns: Array, values: Array) -> Array:
        """Return the leads by row, alternative and seat, for rows that each have alternatives.

        Alternative `k` of row `n` has `values[n, k]` in column `columns[n]`, which must be a seat's
        stock card, its hand or one of its discard piles. The figures are those that `leads` would
        give, but they are computed faster, because what a row's alternatives have in common is
        computed only once.
        """
        sizes = stock_sizes(rules, rows)
        seats, fields = layout.seat_and_column(rules, columns)
        changed = (seats - rows[:, layout.MOVER]) % sizes.shape[1]
        order = np.lexsort((fields == layout.STOCK_TOP, changed))
        # With the row as the axis that varies fastest in memory, NumPy's arithmetic on the result
        # runs in long loops.
        worths = np.empty((*values.shape, sizes.shape[1]), order="F")
        for part in np.array_split(order, len(order) // _ROWS_WITH_ALTERNATIVES_AT_ONCE + 1):
            worths[part] = self._worths(
                rules, rows[part], changed[part], fields[part], values[part]
            )
        return _less_stocks(worths, sizes[:, None])

    def _worths(
        self, rules: Rules, rows: Array, changed: Array, fields: Array, values: Array
    ) -> Array:
        """Return what each seat's cards are worth, by row, alternative and seat.

        Row `n` changes the seat that plays `changed[n]` turns after the seat to play: each of
        `values[n]` goes into that seat's column `fields[n]`. Adjacent rows with the same kind of
        change are evaluated together, so the rows should be sorted by the seat that changes, and
        then by whether its stock card is what changes.
        """
        in_order, places = _seats_in_order(rules, rows)
        each, count, alternatives = np.arange(len(rows)), places.shape[1], values.shape[1]
        # The versions of the changed seat are described as if they were further seats.
        versions = in_order[:, None, changed, each].repeat(alternatives, axis=1)
        versions[fields, :, each] = values
        to_play = np.zeros((count + alternatives, len(rows)), bool)
        to_play[0], to_play[count:] = True, changed == 0
        features = Features(rules, rows.T, np.hstack([in_order, versions]), to_play)
        kinds = 2 * changed + (fields == layout.STOCK_TOP)
        starts = [0, *np.flatnonzero(kinds[1:] != kinds[:-1]) + 1]
        groups = []
        for group in map(slice, starts, [*starts[1:], None]):
            lineup = [range(place, place + 1) for place in range(count)]
            lineup[changed[group.start]] = range(count, count + alternatives)
            groups.append(features.blocks(lineup, group))
        outputs = [self._outputs(pair, alternatives) for pair in zip(*groups, strict=True)]
        by_place = by_seat(np.array(outputs).transpose(2, 0, 3, 1))
        return by_place[each[:, None], places].swapaxes(1, 2)

    def _outputs(self, groups: Sequence[list[Array]], alternatives: int) -> Array:
        """Return the network's outputs for one pair of neighbours, by alternative and row.

        `groups` has the pair's `Features.blocks` for each group of rows. Only a row's first
        alternative goes through the whole first layer. The others add their differences from the
        first, and most features have no difference. Every sum is exact, so splitting a sum like
        this changes no figure.
        """
        weights, bias = self.layers[0][:-1], self.layers[0][-1]
        inputs = [np.concatenate([block[:, 0] for block in blocks]) for blocks in groups]
        firsts = _weighted_sums(np.hstack(inputs), weights)
        firsts += bias
        outputs, end = self._later_layers(firsts.copy())[None].repeat(alternatives, axis=0), 0
        for blocks in groups:
            features, differences = _differences(blocks)
            rows = slice(end, end := end + differences.shape[2])
            if not len(features):
                continue
            own_weights, step = weights[features], max(1, _SUMS_AT_ONCE // differences.shape[2])
            for start in range(0, alternatives - 1, step):
                sums = _weighted_sums(differences[:, start : start + step], own_weights)
                sums += firsts[rows]
                outputs[1 + start : 1 + start + step, rows] = self._later_layers(sums)
        return outputs

    def _later_layers(self, sums: Array) -> Array:
        """Return the network's outputs from the first layer's `sums`, which it overwrites."""
        signal = sums.reshape(-1, sums.shape[-1])
        for layer in self.layers[1:]:
            signal = signal.clip(0, np.inf, out=signal).astype(float, copy=False) @ layer[:-1]
            signal += layer[-1]
        return signal.reshape(*sums.shape[:-1], -1)


def _differences(blocks: list[Array]) -> tuple[Array, Array]:
    """Return the numbers of the features that vary by alternative, and how they vary.

    The second array is indexed by feature, alternative and row. It holds each later alternative's
    value minus the first alternative's.
    """
    features, differences, start = [], [], 0
    for block in blocks:
        if block.shape[1] > 1:
            difference = block[:, 1:] - block[:, :1]
            (varying,) = difference.reshape(len(block), -1).view(np.uint8).max(axis=1).nonzero()
            features.append(start + varying)
            differences.append(difference[varying])
        start += len(block)
    return np.concatenate(features), np.concatenate(differences)


def _weighted_sums(inputs: Array, weights: Array) -> Array:
    """Multiply `inputs` by `weights`.

    The first axis of `inputs` is the feature. The result lacks that axis, and has a new last axis
    for the layer's units.
    """
    sums: Array = inputs.reshape(len(inputs), -1).astype(np.float32).T @ weights
    return sums.reshape(*inputs.shape[1:], -1)


def _less_stocks(worths: Array, sizes: Array) -> Array:
    """Return the leads that go with these worths and stock sizes."""
    leads: Array = worths - sizes + _WON * (sizes == 0)
    return leads


@cache
def trained(style: str) -> Evaluator:
    """Return the released evaluator for a style of play."""
    return Evaluator.load(WEIGHTS / f"{style}.npz")


def inputs_of(rules: Rules, rows: Array) -> tuple[Array, Array]:
    """Return the network's inputs by feature, pair of neighbours and row, and the seats' places.

    A seat's place is how many others play before it. The places go by row and seat.
    """
    in_order, places = _seats_in_order(rules, rows)
    seats = range(places.shape[1])
    features = Features(rules, rows.T, in_order, np.array(seats)[:, None] == 0)
    pairs = features.blocks([range(place, place + 1) for place in seats], slice(None))
    return np.hstack([*map(np.concatenate, pairs)]), places


def _seats_in_order(rules: Rules, rows: Array) -> tuple[Array, Array]:
    """Return the seats' columns by column, place and row, and the places by row and seat."""
    seats = layout.seats_of(rules, rows)
    count, movers = seats.shape[1], rows[:, layout.MOVER, None]
    in_order = seats[np.arange(len(rows))[:, None], (np.arange(count) + movers) % count]
    return np.ascontiguousarray(in_order.T), (np.arange(count) - movers) % count


def by_seat(outputs: Array) -> Array:
    """Return the worths by row and place, from outputs by row, pair of neighbours and member.

    A pair's two members are a seat and the next seat. The network values both, so with three seats
    or more, a seat has two values, which are added.
    """
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    worth: Array = outputs[:, :, 0] + np.roll(outputs[:, :, 1], 1, axis=1)
    return worth


def stock_sizes(rules: Rules, rows: Array) -> Array:
    """Return the sizes of the stocks, by row and seat."""
    return layout.seats_of(rules, rows)[:, :, layout.STOCK_SIZE]


def card_weight(sizes: Array) -> Array:
    """Return what a lead of one stock card adds to the log-odds of winning.

    The weight grows as the two shortest stocks shrink. The last axis of `sizes` is the seat.
    """
    shortest = np.sort(sizes, axis=-1)[..., :2].sum(axis=-1, keepdims=True)
    weight: Array = 1.8 / np.sqrt(shortest + 2)
    return weight


def chances(leads: Array, sizes: Array) -> Array:
    """Return each seat's chance to win, as a softmax of the leads. The last axis is the seat."""
    behind = (leads - leads.max(axis=-1, keepdims=True)) * card_weight(sizes)
    odds = np.maximum(1 + behind / 256, 0.75)
    for _ in range(8):  # this approximates np.exp, whose last bits differ between machines
        odds = odds * odds
    shares: Array = odds / odds.cumsum(axis=-1)[..., -1:]
    return shares
