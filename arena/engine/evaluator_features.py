"""The inputs of the evaluator's network: small whole numbers that describe a position.

The network estimates what each seat's cards are worth. It sees one pair of neighbouring seats at a
time. Its inputs are the features of a seat, those of the next seat, and a few that describe the
whole table. Their order is fixed by the weights, so any change here means training again.

A building pile starts again after its last card, so the numbers form a circle. These terms are
used throughout:

- A *rank* is a card less one, and a *mask* has a bit for each rank.
- A *run* is a mask that is counted from a starting rank. It has the cards that a seat can play
  when a building pile needs them.
- A *hole* is a card that a run lacks.

The last axis of every array is the position, and in `_describe_seats` the one before is the seat.
Masks are 16-bit integers, for speed.

A building pile's *need* is the card that it takes next. A seat *scores* when it plays its stock
card, and its *outs* are the cards that would bring that play nearer.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from arena.engine import layout
from arena.engine.layout import DEPTH, DIGITS, RANKS, Array, Unseen
from arena.rules import WILD, Rules

_ALL = (1 << RANKS) - 1
_BITS = (np.arange(1 << RANKS)[:, None] >> np.arange(RANKS)) & 1
_COUNT = _BITS.sum(axis=1).astype(np.int8)  # by mask: how many bits it has
# By the number of holes that may be filled, and then by run: how many cards can be played.
_LENGTH = np.stack([((1 - _BITS).cumsum(axis=1) <= holes).sum(axis=1) for holes in range(16)])
_LENGTH = _LENGTH.astype(np.int8)
_REACH = (2 << _LENGTH.astype(np.int16)) - 1  # likewise: a mask of those cards and the next one
# By run: its lengths with 0, 1 and 2 holes filled, a byte each, so that one sum adds up all three.
_LENGTHS = np.array([1, 1 << 8, 1 << 16], np.int32) @ _LENGTH[:3]


class _Circle:
    """Lookup tables and arithmetic for masks of the numbers 1 to `top`.

    The tables have an entry for every way that a discard pile can end, which is the low 16 bits of
    its `layout.pile_code`. `first` and `second` give its top two cards as masks, `runs` the pile's
    run from each starting rank, and `shape` features that say how tidily the pile is stacked.
    """

    def __init__(self, top: int) -> None:
        self.top, self.full = top, (1 << top) - 1
        cards = np.arange(DIGITS**DEPTH) // DIGITS ** np.arange(DEPTH)[:, None] % DIGITS - 1
        cards = cards.astype(np.int8)  # the top card first, and -1 for none
        numbered, wild = cards > 0, cards == WILD
        self.first, self.second = (1 << (cards[:2] + 1).astype(np.int16)) >> 2

        # A run digs down a discard pile for as long as each card is a wild, or comes later round
        # the circle than all the cards above it.
        starts = np.arange(top, dtype=np.int8)[:, None]
        steps = np.where(numbered[:, None], (cards[:, None] - 1 - starts) % top, -1)
        self.runs = np.zeros(steps.shape[1:], np.int16)  # by starting rank
        latest, digging = np.full_like(steps[0], -1), np.ones(steps.shape[1:], bool)
        for step, is_wild in zip(steps, wild, strict=True):
            digging &= (step > latest) | is_wild
            latest = np.maximum(latest, step)
            self.runs |= ((1 << (step + 1).astype(np.int16)) >> 1) * digging

        # `drop` is how much lower each card is than the one beneath it.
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
        self.shape = np.array(shape, np.int8).T.copy()

    def rotate(self, mask: Array, rank: Any) -> Array:
        """Return `mask` counted from `rank`, which must be at most `top`."""
        rotated: Array = (mask >> rank | mask << self.top - rank) & self.full
        return rotated

    def steps(self, start: Array, end: Array) -> Array:
        """Return how far `end` lies after `start`. This is much quicker than using `%`."""
        difference = end - start
        steps: Array = difference + (difference >> 15 & self.top)
        return steps

    def bits(self, masks: Array) -> Array:
        """Return each bit of each of `masks` as a feature.

        The first axis of `masks` is the mask. The result's first axis has `top` features for each
        mask.
        """
        ranks = (1 << np.arange(self.top, dtype=np.int16))[:, None]
        bits: Array = masks.reshape(len(masks), 1, -1) & ranks != 0
        return bits.view(np.int8).reshape(-1, *masks.shape[1:])

    def reach(self, runs: Array, needs: Array, holes: Any) -> Array:
        """Return, for each building pile, a mask of the ranks that the seat can build it up to.

        A rank is in the mask if the seat's plays can leave the building pile needing that rank.

        `runs` start at the piles' `needs`, and up to `holes` of their holes may be filled.
        """
        reached = _REACH.take(runs + (np.int32(holes) << RANKS)) & self.full
        return self.rotate(reached, self.top - needs)


_circle_of = lru_cache(maxsize=4)(_Circle)


class _Summary(NamedTuple):
    """The facts about one seat from which the features that relate two neighbours are computed."""

    card: Array  # the stock card
    can_score: Array  # whether the seat can reach that card now
    # The others are masks.
    hand: Array
    showing: Array  # the tops of the discard piles
    needed: Array  # what the building piles need
    free: Array  # what the seat can make a building pile need, without wilds
    in_reach: Array  # the same, with its wilds
    outs: Array  # the cards that would bring the stock card nearer
    good_starts: Array  # the needs from which the seat could reach its stock card
    fair_starts: Array  # the same, with one card more


class Features:
    """The features of some positions, from which `blocks` makes the network's inputs.

    `table` is the positions' rows, transposed. `seats` is indexed by a seat's column, by seat and
    by position, and `to_play` says by seat and position whose turn it is. `seats` may hold several
    versions of one seat, which differ in some of its cards, so that what the versions have in
    common is computed only once.
    """

    def __init__(self, rules: Rules, table: Array, seats: Array, to_play: Array) -> None:
        self._circle = _circle_of(rules.top)
        unseen = Unseen(*table[-len(Unseen._fields) :].astype(np.int16))
        self._own, self._summary = _describe_seats(rules, table, seats, to_play, unseen)
        self._shared = _describe_table(table, seats, unseen)

    def blocks(self, lineup: Sequence[range], positions: slice) -> list[list[Array]]:
        """Return the inputs for each pair of neighbours, as blocks of consecutive features.

        `lineup` has a range of indexes into `seats` for each seat of the game, in order from the
        seat to play. One of its ranges may hold several versions of a seat. A block is indexed by
        feature, version and position, and has just one version if it does not depend on that seat.

        Two seats make just one pair. Three or more seats make a pair of each seat and the next.
        """
        count, versions = len(lineup), max(map(len, lineup))
        seats = np.array([[*each] * (versions // len(each)) for each in [*lineup, lineup[0]]])
        summary = self._summary[:, :, positions].take(seats, axis=1)
        neighbours = _describe_neighbours(
            self._circle, _Summary(*summary[:, :-1]), _Summary(*summary[:, 1:])
        )
        by_place = [
            [self._own[:, each.start : each.stop, positions], neighbours[:, place]]
            for place, each in enumerate(lineup)
        ]
        shared, pairs = self._shared[:, None, positions], []
        for place in range(count if count > 2 else 1):
            # These features say which pair this is, and how many seats the table has.
            seating = np.empty((7, *shared.shape[1:]), np.int8)
            seating.T[...] = [*(place > n for n in range(3)), *(count > n for n in range(2, 6))]
            pairs.append([*by_place[place], *by_place[(place + 1) % count], seating, shared])
        return pairs


def _describe_table(table: Array, seats: Array, unseen: Any) -> Array:
    """Return the features that all seats share, by feature and position."""
    shortest = seats[layout.STOCK_SIZE].min(axis=0)
    features = [
        *_levels(table[layout.DUE], 0, 5),
        np.minimum(shortest, 30) // 3,
        *_levels(shortest, 1, 4),
        np.minimum(unseen.draw_size, 32) // 4,
        np.minimum(unseen.supply, 40) // 4,
        np.minimum(unseen.supply, 8),
        np.minimum(unseen.wilds, 20),
        np.minimum(unseen.wilds_aside, 16) * (unseen.draw_size < 16),
    ]
    return _stack(features, np.int8)


def _describe_seats(
    rules: Rules, table: Array, seats: Array, to_play: Array, unseen: Any
) -> tuple[Array, Array]:
    """Return the features that each seat has on its own, and the fields of its `_Summary`.

    The arrays are indexed by feature or field, and then by seat and position.
    """
    circle, top = _circle_of(rules.top), rules.top

    # Unpack the columns. `layout.hand_code` and `layout.pile_code` define their bits.
    needs = table[layout.NEEDS : layout.seat_start(rules, 0), None].astype(np.int16) - 1
    needed, needed_twice = _once_and_twice(1 << needs)
    size, card, _, hidden = seats[: layout.PILES].astype(np.int16)
    code = seats[layout.HAND]
    hand, hand_twice, hand_wilds, held = _stack(
        [code & _ALL, code >> 12 & _ALL, code >> 24 & 15, layout.hand_size(code)]
    )
    piles = seats[layout.PILES :]
    ends, heights = piles & 0xFFFF, (piles >> 32).astype(np.int16)
    firsts, seconds = circle.first.take(ends), circle.second.take(ends)
    showing, showing_twice = _once_and_twice(firsts)
    covered, deep = _any(seconds), (_any(piles) >> 16 & _ALL).astype(np.int16)
    shape = circle.shape.take(ends, axis=0).sum(axis=0, dtype=np.int8).transpose(2, 0, 1)
    showing_wilds = shape[0].astype(np.int16)
    wilds = hand_wilds + showing_wilds
    at_hand = hand | showing

    # Find the runs from every rank, since other seats will move the building piles, and then
    # what the seat can make the building piles need, with more and more holes filled.
    starts = np.arange(top, dtype=np.int16)[:, None, None]
    pile_runs = np.bitwise_or.reduce(circle.runs.take(ends, axis=1), axis=1)
    all_runs = pile_runs | circle.rotate(hand, starts)
    from_needs = needs.astype(np.intp) * size.size + np.arange(size.size).reshape(size.shape)
    runs = all_runs.take(from_needs)
    free, free_twice = _once_and_twice(circle.reach(runs, needs, 0))
    near, in_reach, almost = (_any(circle.reach(runs, needs, n)) for n in (1, wilds, wilds + 1))
    # A top card that goes onto one building pile uncovers a card for another.
    dug = _any(seconds * (firsts & free > 0))
    dug_runs = runs | circle.rotate(dug, needs)

    # Find the building pile with the fewest holes on the way to the stock card. `short` is how
    # many cards the seat still lacks once its wilds are used. A wild or face-down stock card has
    # no rank, so it is not `known`.
    known, stock = card > 0, np.maximum(card - 1, 0)
    distances = circle.steps(needs, stock)
    paths = (1 << distances) - 1
    holes = _COUNT.take(paths & ~runs)
    best = (holes.astype(np.int16) << 8 | distances << 4 | starts[: len(needs)]).min(axis=0)
    gap, distance, chosen = best >> 8, best >> 4 & 15, best & 15
    short = np.where(known, gap - wilds, -3)
    dug_short = _COUNT.take(paths & ~dug_runs).min(axis=0) - wilds
    in_view = _COUNT.take(paths & ~pile_runs.take(from_needs)).min(axis=0)
    outs = _any(circle.rotate(paths & ~runs, top - needs) * (holes <= np.maximum(gap, wilds + 1)))
    outs *= known
    lacking = _COUNT.take(((1 << circle.steps(starts, stock)) - 1) & ~all_runs) - wilds
    good_starts, fair_starts = (_any((lacking <= most) << starts) * known for most in (0, 1))

    # Work out what would be left for the next stock card, if the seat can play this one.
    can_score = known & (short <= 0)
    used = circle.rotate((1 << distance) - 1, circle.steps(stock, distance)) * can_score
    left = at_hand & ~used | hand & showing | hand_twice | showing_twice
    left |= _any(seconds * (firsts & used & ~hand > 0)) & ~used
    later_needs = np.where(can_score & (starts[: len(needs)] == chosen), card % top, needs)
    spare = np.maximum(wilds - gap * can_score, 0)
    later_runs = circle.rotate(left, later_needs)
    later = [_any(circle.reach(later_runs, later_needs, n)) for n in (0, spare)]

    # Count the cards that the seat will draw, and see whether it can play its whole hand.
    draws = np.maximum(rules.hand - held, 0) if rules.hand else held + 3
    draws = np.where(to_play, table[layout.DUE].astype(np.int16) + hidden, draws)
    stuck = held - hand_wilds - _COUNT.take(hand & free) - _COUNT.take(hand_twice & free_twice)
    empties = (hand & ~in_reach | hand_twice & ~free_twice == 0) & (held > 0)

    # These masks give a feature for each bit, counted from the stock card.
    by_rank = [hand, showing, covered, needed, needed_twice, free, in_reach]
    by_rank += [good_starts, fair_starts, outs, deep, unseen.scarce]
    # By distance: the cards of the hand, and the top cards, that lie so far above a top card.
    spacing = circle.rotate(_stack([hand, showing])[:, None], starts) & showing

    # Each of these masks gives one feature, which is how many bits it has.
    cards = [hand, hand_twice, showing, showing_twice, covered, deep]
    after = circle.rotate(at_hand, top - 1)  # the ranks that follow a card at hand
    soon = circle.rotate(needed, top - 1) | circle.rotate(needed, top - 2) | needed
    ahead = circle.rotate(soon, top - 3) | soon
    fits = showing | circle.rotate(showing, 1)  # the discards that would keep a pile in order
    counted = [
        *cards,
        *(mask & other for mask in (hand, showing, covered & ~at_hand) for other in (soon, ahead)),
        *(fits, hand & fits, deep & in_reach, (covered | deep) & outs),
        *(one & other for one, other in combinations(cards, 2)),
        *(mask & other for mask in cards[:5] for other in (needed, free, near, after)),
        *(at_hand & other for other in (unseen.scarce, unseen.plentiful)),
        *(outs, outs & unseen.scarce, outs & unseen.plentiful),
        *(needed, free, near, in_reach, almost, good_starts, fair_starts, *later, dug & ~at_hand),
        *(at_hand, at_hand | covered, hand & used, used & ~hand),
        _any(circle.reach(dug_runs, needs, wilds)),
    ]
    # Each of these is a feature as it stands.
    singles = [
        *(card == layout.FACE_DOWN, card == WILD, hidden, hidden > 0, distance * known, size == 1),
        *(size == 2, np.minimum(size - size.min(axis=0), 20), (piles >> 28 & 3).sum(axis=0)),
        *(heights.sum(axis=0, dtype=np.int16) // 2, heights.max(axis=0), heights.min(axis=0)),
        *(draws * (short == each) for each in (1, 2, 3)),
        *(empties, empties & ~can_score, spare),
        _COUNT.take(later[1]) * can_score,
        _COUNT.take(in_reach) * ~known,
    ]
    blocks = [
        circle.bits(circle.rotate(_stack(by_rank), stock) * known),
        shape,
        _COUNT.take(spacing).reshape(-1, *size.shape),
        _COUNT.take(_stack(counted)),
        _stack(singles, np.int8),
        _total_lengths(all_runs) // 4,
        _total_lengths(pile_runs)[:2] // 3,
        _levels(held, 0, 5),
        _levels(hand_wilds, 0, 3),
        _levels(stuck, 0, 3),
        _levels(gap * known, 0, 4),
        _levels(short, -2, 4),
        _levels(dug_short * known, 0, 2),
        _levels((in_view - showing_wilds) * known, 0, 3),
    ]
    summary = _Summary(
        card, can_score, hand, showing, needed, free, in_reach, outs, good_starts, fair_starts
    )
    return _concatenate(blocks), _stack(summary)


def _describe_neighbours(circle: _Circle, seat: _Summary, following: _Summary) -> Array:
    """Return the features of a seat that depend on the seat that plays after it."""
    stock, next_stock = np.maximum(seat.card - 1, 0), np.maximum(following.card - 1, 0)
    at_hand, next_starts = seat.hand | seat.showing, following.good_starts
    by_rank = [
        circle.rotate(1 << next_stock, stock) * (seat.card > 0),
        *circle.rotate(_stack([at_hand, seat.free, seat.in_reach]), next_stock),
    ]
    counted = [
        at_hand & next_starts,
        *(seat.hand & other for other in (following.showing, following.free, following.outs)),
        *(seat.free & ~next_starts, seat.free & following.free),
        *(seat.needed & next_starts, seat.needed & following.fair_starts),
    ]
    # This says whether playing the stock card would let the next seat reach its own.
    feeds = seat.can_score & circle.rotate(next_starts, stock + 1)
    bits = circle.bits(_stack(by_rank) * (following.card > 0))
    return _concatenate([bits, _COUNT.take(_stack(counted)), feeds[None]])


def _total_lengths(runs: Array) -> Array:
    """Return the sum of the lengths of `runs` over their first axis, with 0, 1 and 2 holes."""
    totals = _LENGTHS.take(runs).sum(axis=0, dtype=np.int32)
    return _stack([totals >> 8 * holes & 255 for holes in range(3)])


def _any(masks: Array) -> Array:
    """Return the union of `masks` along their first axis."""
    union: Array = np.bitwise_or.reduce(masks)
    return union


def _once_and_twice(masks: Array) -> tuple[Array, Array]:
    """Return the bits that are in at least one of `masks`, and those that are in at least two."""
    once, twice = masks[0], masks[0] * 0
    for mask in masks[1:]:
        once, twice = once | mask, twice | once & mask
    return once, twice


def _levels(values: Array, low: int, high: int) -> Array:
    """Return whether `values` exceed each number in `range(low, high)`, along a new first axis."""
    levels: Array = np.less.outer(np.arange(low, high, dtype=values.dtype), values)
    return levels


def _stack(arrays: Sequence[Array], dtype: type = np.int16) -> Array:
    """Stack `arrays` along a new first axis, broadcasting each to the shape of the first."""
    stacked: Array = np.empty((len(arrays), *arrays[0].shape), dtype)
    for number, array in enumerate(arrays):
        stacked[number] = array
    return stacked


def _concatenate(blocks: Sequence[Array]) -> Array:
    """Join blocks of features as bytes, broadcasting their other axes to those of the first."""
    features, start = np.empty((sum(map(len, blocks)), *blocks[0].shape[1:]), np.int8), 0
    for block in blocks:
        features[start : start + len(block)] = block
        start += len(block)
    return features
