"""Describes positions as small whole numbers, for the network to value.

A building pile starts again after its last card, so the numbers form a circle. A *rank* is a card
less one, and a *mask* has a bit for each rank. A *run* is a mask that is counted from a starting
rank, of the cards that a seat can play when their time comes. A *hole* is a card that a run lacks.
In every array the last axis is the position, and the one before it the seat, from the one to play.
"""

from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from arena.engine import layout
from arena.engine.layout import DEPTH, DIGITS, RANKS, Array, Unseen
from arena.rules import WILD, Rules

_ALL = (1 << RANKS) - 1
_BITS = (np.arange(1 << RANKS)[:, None] >> np.arange(RANKS)) & 1
_COUNT = _BITS.sum(axis=1).astype(np.int8)
# By the number of holes that may be filled, and then by run: how many cards can be played.
_LENGTH = np.stack([((1 - _BITS).cumsum(axis=1) <= holes).sum(axis=1) for holes in range(16)])
_LENGTH = _LENGTH.astype(np.int8)


class _Circle:
    """Tables for the numbers 1 to `top`, with an entry for every way that a pile can end."""

    def __init__(self, top: int) -> None:
        self.top, self.full = top, (1 << top) - 1
        cards = np.arange(DIGITS**DEPTH) // DIGITS ** np.arange(DEPTH)[:, None] % DIGITS - 1
        cards = cards.astype(np.int8)  # the top card first, and -1 for none
        numbered, wild = cards > 0, cards == WILD
        self.first, self.second = (1 << (cards[:2] + 1).astype(np.int32)) >> 2

        # A run digs down a pile for as long as each card comes later than all those above it.
        starts = np.arange(top, dtype=np.int8)[:, None]
        steps = np.where(numbered[:, None], (cards[:, None] - 1 - starts) % top, -1)
        self.runs = np.zeros(steps.shape[1:], np.int16)  # by starting rank
        latest, digging = np.full_like(steps[0], -1), np.ones(steps.shape[1:], bool)
        for step, is_wild in zip(steps, wild, strict=True):
            digging &= (step > latest) | is_wild
            latest = np.maximum(latest, step)
            self.runs |= ((1 << (step + 1).astype(np.int16)) >> 1) * digging

        pairs, drop = numbered[:-1] & numbered[1:], (cards[1:] - cards[:-1]) % top
        kinds = [pairs & (drop == each) for each in (0, 1, 2, 3, top - 1, top - 2)]
        kinds.append(pairs & (drop > 3) & (drop < top - 2))
        shape = [wild[0], wild[1], *(cards < 0), *(kind[0] for kind in kinds)]
        shape += [kind[1:].sum(axis=0) for kind in kinds]
        # One pile in disorder, and the others tidy, is better than a little disorder in each.
        tidy = pairs & (drop <= 3)
        breaks = (pairs & ~tidy).sum(axis=0)
        shape += [breaks == 1, breaks == 2, breaks == 3, (breaks == 1) & pairs[0] & ~tidy[0]]
        shape += [*np.logical_and.accumulate(tidy)[1:], *np.logical_and.accumulate(kinds[0])[1:]]
        self.shape = np.array(shape, np.int8)

    def turn(self, mask: Array, rank: Any) -> Array:
        """`mask` counted from `rank`, which is at most `top`."""
        turned: Array = ((mask | mask << self.top) >> rank) & self.full
        return turned

    def reach(self, runs: Array, needs: Array, holes: Any) -> Array:
        """By building pile: the ranks that it can be brought to need, by filling `holes`."""
        lengths = _LENGTH.take(runs + (holes << RANKS)).astype(np.int32)
        return self.turn(((2 << lengths) - 1) & self.full, self.top - needs)


_circle_of = lru_cache(maxsize=4)(_Circle)


def describe(rules: Rules, table: Array, seats: Array) -> Array:
    """The network's inputs, by feature, pair of neighbouring seats, and position.

    `table` has the rows' columns, and `seats` the seats' own. Two seats make just one pair.
    """
    count = seats.shape[1]
    pairs = np.arange(count if count > 2 else 1)
    unseen = Unseen(*table[-len(Unseen._fields) :].astype(np.int32))
    each = _describe_seats(rules, table, seats, unseen)
    sizes = seats[layout.STOCK_SIZE]
    shared = [
        *_levels(pairs[:, None], 0, 3),
        *_levels(np.array([[count]]), 2, 6),
        *_levels(table[layout.DUE], 0, 5),
        np.minimum(sizes.min(axis=0), 30) // 3,
        *_levels(sizes.min(axis=0), 1, 4),
        np.minimum(unseen.draw_size, 32) // 4,
        np.minimum(unseen.supply, 40) // 4,
        np.minimum(unseen.supply, 8),
        np.minimum(unseen.wilds, 20),
        np.minimum(unseen.wilds_aside, 16) * (unseen.draw_size < 16),
    ]
    inputs = np.empty((2 * len(each) + len(shared), len(pairs), seats.shape[2]), np.int8)
    inputs[: len(each)] = each[:, : len(pairs)]
    inputs[len(each) : 2 * len(each)] = _next(each)[:, : len(pairs)]
    for row, values in zip(inputs[2 * len(each) :], shared, strict=True):
        row[...] = values
    return inputs


def _describe_seats(rules: Rules, table: Array, seats: Array, unseen: Any) -> Array:
    circle, top = _circle_of(rules.top), rules.top
    needs = table[layout.NEEDS : layout.seat_start(rules, 0), None].astype(np.int32) - 1
    needed, needed_twice = _once_and_twice(1 << needs)
    size, card, code, hidden = seats[: layout.PILES].astype(np.int32)
    hand, hand_twice, held = code & _ALL, code >> 12 & _ALL, layout.hand_size(code)
    piles = seats[layout.PILES :]
    ends, heights = piles & 0xFFFF, piles >> 32
    firsts, seconds = circle.first.take(ends), circle.second.take(ends)
    showing, showing_twice = _once_and_twice(firsts)
    covered, deep = _any(seconds), _any(piles >> 16 & _ALL).astype(np.int32)
    shape = circle.shape.take(ends, axis=1).sum(axis=1, dtype=np.int8)
    hand_wilds = code >> 24 & 15
    wilds = hand_wilds + shape[0]
    at_hand = hand | showing

    # The runs from every rank, since the others will move the building piles, and from the needs.
    starts = np.arange(top, dtype=np.int32)[:, None, None]
    pile_runs = np.bitwise_or.reduce(circle.runs.take(ends, axis=1), axis=1)
    all_runs = pile_runs | circle.turn(hand, starts)
    cells = np.arange(size.size).reshape(size.shape)
    runs = all_runs.take(needs * size.size + cells)
    free, free_twice = _once_and_twice(circle.reach(runs, needs, 0))
    near, in_reach, almost = (_any(circle.reach(runs, needs, n)) for n in (1, wilds, wilds + 1))
    # A top card that goes onto one building pile uncovers a card for another.
    dug = _any(seconds * (firsts & free > 0))
    dug_runs = runs | circle.turn(dug, needs)

    # The way to the stock card.
    known, stock = card > 0, np.maximum(card - 1, 0)
    distances = (stock - needs) % top
    paths = (1 << distances) - 1
    holes = _COUNT.take(paths & ~runs)
    best = (holes.astype(np.int32) << 8 | distances << 4 | starts[: len(needs)]).min(axis=0)
    gap, distance, chosen = best >> 8, best >> 4 & 15, best & 15
    short = np.where(known, gap - wilds, -3)
    dug_short = _COUNT.take(paths & ~dug_runs).min(axis=0) - wilds
    in_view = _COUNT.take(paths & ~pile_runs.take(needs * size.size + cells)).min(axis=0)
    outs = _any(circle.turn(paths & ~runs, top - needs) * (holes <= np.maximum(gap, wilds + 1)))
    lacking = _COUNT.take(((1 << (stock - starts) % top) - 1) & ~all_runs) - wilds
    good_starts, fair_starts = (_any((lacking <= most) << starts) * known for most in (0, 1))

    # What would be left for the next stock card.
    scores = known & (short <= 0)
    used = circle.turn((1 << distance) - 1, (distance - stock) % top) * scores
    left = at_hand & ~used | hand & showing | hand_twice | showing_twice
    left |= _any(seconds * (firsts & used & ~hand > 0)) & ~used
    later_needs = np.where(scores & (starts[: len(needs)] == chosen), card % top, needs)
    spare = np.maximum(wilds - gap * scores, 0)
    later_runs = circle.turn(left, later_needs)
    later = [_any(circle.reach(later_runs, later_needs, n)) for n in (0, spare)]

    draws = np.maximum(rules.hand - held, 0) if rules.hand else held + 3
    draws[0] = table[layout.DUE] + hidden[0]
    stuck = held - hand_wilds - _COUNT.take(hand & free) - _COUNT.take(hand_twice & free_twice)
    empties = (hand & ~in_reach | hand_twice & ~free_twice == 0) & (held > 0)
    next_stock, next_known = _next(stock), _next(known)
    next_starts = _next(good_starts)
    own = [hand, showing, covered, needed, needed_twice, free, in_reach, good_starts, fair_starts]
    own += [outs, deep, unseen.scarce, (1 << next_stock) * next_known]
    masks = np.concatenate(
        [
            circle.turn(_stack(own), stock) * known,
            circle.turn(_stack([at_hand, free, in_reach]), next_stock) * next_known,
        ]
    ).astype(np.int16)
    bits = masks[:, None] & (1 << starts).astype(np.int16) != 0

    # By distance: how many cards of the hand, and of the tops, lie that far above a top.
    spacing = circle.turn(_stack([hand, showing])[:, None], starts) & showing

    cards = [hand, hand_twice, showing, showing_twice, covered, deep]
    after = circle.turn(at_hand, top - 1)  # the ranks that follow a card at hand
    soon = circle.turn(needed, top - 1) | circle.turn(needed, top - 2) | needed
    ahead = circle.turn(soon, top - 3) | soon
    fits = showing | circle.turn(showing, 1)  # the discards that would keep a pile in order
    counted = [
        *cards,
        *(mask & other for mask in (hand, showing, covered & ~at_hand) for other in (soon, ahead)),
        *(fits, hand & fits, deep & in_reach, (covered | deep) & outs * known),
        *(one & other for one, other in combinations(cards, 2)),
        *(mask & other for mask in cards[:5] for other in (needed, free, near, after)),
        *(at_hand & other for other in (unseen.scarce, unseen.plentiful, next_starts)),
        *(outs & other * known for other in (_ALL, unseen.scarce, unseen.plentiful)),
        *(hand & _next(other) for other in (showing, free, outs * known)),
        *(needed, free, near, in_reach, almost, good_starts, fair_starts, *later, dug & ~at_hand),
        *(at_hand, at_hand | covered, hand & used, used & ~hand, free & ~next_starts),
        *(_any(circle.reach(dug_runs, needs, wilds)), free & _next(free)),
        *(needed & next_starts, needed & _next(fair_starts)),
    ]
    lengths = _LENGTH[:3].take(all_runs, axis=1).sum(axis=1, dtype=np.int16)
    pile_lengths = _LENGTH[:2].take(pile_runs, axis=1).sum(axis=1, dtype=np.int16)
    singles = [
        *(card == layout.FACE_DOWN, card == WILD, hidden, hidden > 0, distance * known, size == 1),
        *(size == 2, np.minimum(size - size.min(axis=0), 20), (piles >> 28 & 3).sum(axis=0)),
        *(heights.sum(axis=0) // 2, heights.max(axis=0), heights.min(axis=0)),
        *(draws * (short == each) for each in (1, 2, 3)),
        *(empties, empties & ~scores, spare, scores & (next_starts >> card % top & 1 > 0)),
        _COUNT.take(later[1]) * scores,
        _COUNT.take(in_reach) * ~known,
    ]
    blocks = [
        bits.reshape(-1, *size.shape).view(np.int8),
        shape,
        _COUNT.take(spacing).reshape(-1, *size.shape),
        _COUNT.take(_stack(counted)),
        _stack(singles),
        lengths // 4,
        pile_lengths // 3,
        _levels(held, 0, 5),
        _levels(hand_wilds, 0, 3),
        _levels(stuck, 0, 3),
        _levels(gap * known, 0, 4),
        _levels(short, -2, 4),
        _levels(dug_short * known, 0, 2),
        _levels((in_view - shape[0]) * known, 0, 3),
    ]
    return np.concatenate(blocks, dtype=np.int8, casting="unsafe")


def _next(values: Array) -> Array:
    """For each seat, the next seat's `values`."""
    return np.concatenate([values[..., 1:, :], values[..., :1, :]], axis=-2)


def _any(masks: Array) -> Array:
    union: Array = np.bitwise_or.reduce(masks)
    return union


def _once_and_twice(masks: Array) -> tuple[Array, Array]:
    once, twice = masks[0], masks[0] * 0
    for mask in masks[1:]:
        once, twice = once | mask, twice | once & mask
    return once, twice


def _levels(values: Array, low: int, high: int) -> Array:
    """Whether `values` are above each number from `low` to just below `high`."""
    return np.greater.outer(-np.arange(low, high), -values)


def _stack(arrays: list[Array]) -> Array:
    """The first of `arrays` has the full shape."""
    stacked = np.empty((len(arrays), *arrays[0].shape), np.int32)
    for number, array in enumerate(arrays):
        stacked[number] = array
    return stacked
