"""The inputs of the champion bot's network: a row of numbers for each position.

Each position is the end of a *plan*: the moves that the seat can make before it sees a new card or
ends its turn. A building pile *needs* the card that it takes next, and a seat *scores* when it
plays its stock card.

A building pile starts again after its last card, so the numbers form a circle. Arrays index them by
*rank*, which is the card less one. Most features count ranks from a stock card, because rotating
the whole circle changes nothing in the game.

A *run* is a bit mask that belongs to a starting rank. Bit k is set if the seat can play the card k
places further round the circle when a building pile needs that card. A *gap* is how many cards a
seat lacks, not counting wilds, to build up to a rank.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from arena.engine.layout import Array, Cards
from arena.engine.search import Position, count_unseen, rivals_of
from arena.rules import WILD
from arena.sdk.bot import View
from arena.sdk.turn import Stop

HORIZON = 12  # the length of a run
_DEPTH = 7  # how far down a discard pile is read
_NO_CARD = -1
_BURIED = np.array([0, 1, 0.5, 0.25, 0.125, 0.125, 0.125], np.float32)  # a card's weight, by depth
_AROUND = np.arange(-8, 4)  # the ranks around a stock card that get columns of their own
_LEVELS = np.arange(6)
_STOPS = {stop: number for number, stop in enumerate(Stop)}

# Tables for every possible run. `BITS` is indexed by run and bit, and `BIT_COUNT` by run.
# `RUN_LENGTHS` says how many cards can be played in a row. It is indexed by how many missing cards
# are filled in (0, 1 or 2), and then by run.
BITS = (np.arange(1 << HORIZON)[:, None] >> np.arange(HORIZON)) & 1
BIT_COUNT = BITS.sum(axis=1).astype(np.int8)
_HOLES = (1 - BITS).cumsum(axis=1)
RUN_LENGTHS = np.stack([(holes >= _HOLES).sum(axis=1) for holes in range(3)]).astype(np.float32)


class Circle:
    """Lookup tables for the numbers 1 to `top`.

    `steps`, `bit` and `path` are indexed by a starting rank and a later rank.
    """

    def __init__(self, top: int) -> None:
        ranks = np.arange(top)
        self.top = top
        self.steps = (ranks - ranks[:, None]) % top
        within = np.minimum(self.steps, HORIZON)
        self.bit = (1 << within) % (1 << HORIZON)
        self.path = (1 << within) - 1  # the run that leads up to the later rank
        # These have a row for each card, with the wild first, and a last row for _NO_CARD.
        self.one_hot = np.eye(top + 2, top + 1, dtype=np.float32)
        self.steps_to_card = np.pad(self.steps.T, ((1, 1), (0, 0)), constant_values=-1)
        self.bit_of_card = np.pad(self.bit.T, ((1, 1), (0, 0)))
        self.drop_kind = _drop_kinds(self.steps)


circle_of = lru_cache(maxsize=16)(Circle)


def _drop_kinds(steps: Array) -> Array:
    """Return a one-hot table of how a card relates to the one beneath it.

    The table is indexed by the upper card, the lower card and the kind. The kinds say what the
    upper card is: equal, 1, 2 or 3 lower, 1 or 2 higher, and anything else.
    """
    kinds = np.stack([steps == drop % len(steps) for drop in (0, 1, 2, 3, -1, -2)], axis=2)
    kinds = np.dstack([kinds, ~kinds.any(axis=2)])
    return np.pad(kinds, ((1, 1), (1, 1), (0, 0))).astype(np.float32)


class Piles(NamedTuple):
    """What sets of discard piles are good for. Each array has a row for each seat's set."""

    runs: Array  # by starting rank
    showing: Array  # by card: how many are on top
    buried: Array  # by card: how many lie lower, the deeper ones counting less
    shape: Array  # how tall the piles are, and how well they are stacked


def read_piles(sets: Sequence[Sequence[Cards]], circle: Circle) -> Piles:
    """Describe each of `sets`, which is one seat's discard piles. Equal piles are read once."""
    numbers: dict[Cards, int] = {}
    members = np.array([numbers.setdefault(pile, len(numbers)) for each in sets for pile in each])
    members = members.reshape(len(sets), -1).T
    padding = (_NO_CARD,) * _DEPTH
    cards = np.array([(pile[::-1] + padding)[:_DEPTH] for pile in numbers]).T  # top card first
    heights = np.array([len(pile) for pile in numbers])[:, None]

    # A run digs down a discard pile for as long as each card is a wild, or comes later round the
    # circle than all the cards above it.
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
    """Return each hand's count of every card, and its run from every starting rank.

    The first array is indexed by hand and card, and the second by hand and rank.
    """
    numbers: dict[Cards, int] = {}
    rows = np.array([numbers.setdefault(hand, len(numbers)) for hand in hands])
    width = circle.top + 1
    places = [row * width + card for row, hand in enumerate(numbers) for card in hand]
    counts = np.bincount(np.array(places, int), minlength=len(numbers) * width).reshape(-1, width)
    runs = (counts[:, 1:] > 0) @ circle.bit.T
    return counts.astype(np.float32)[rows], runs[rows]


def describe(view: View, positions: Sequence[Position]) -> Array:
    """Return a row of features for each of `positions`.

    Each position must be the end of a plan, so its `stop` must be set.
    """
    table = _Table(view, positions)
    blocks = [*table.my_cards(), *table.my_stock(), *table.threats(), *table.race()]
    columns = [block[:, None] if block.ndim == 1 else block for block in blocks]
    return np.concatenate(columns, axis=1, dtype=np.float32)


class _Table:
    """Some positions as arrays, with a method for each group of features.

    An array's first axis is the position, unless a comment says otherwise. "My" means the seat to
    play.
    """

    def __init__(self, view: View, positions: Sequence[Position]) -> None:
        self.view, self.me, self.rivals = view, view.players[view.seat], rivals_of(view)
        self.circle = circle = circle_of(view.rules.top)
        self.rows = np.arange(len(positions))
        self.stop = np.array([_STOPS[each.stop or Stop.TURN_OVER] for each in positions])
        self.scored = self.stop == _STOPS[Stop.STOCK_PLAYED]
        self.needs = np.array([each.needs for each in positions]).T - 1  # by building pile first
        self.needed = circle.one_hot[self.needs + 1].sum(axis=0)[:, 1:]
        self.hand, hand_runs = read_hands([each.hand for each in positions], circle)

        theirs = [[*map(tuple, rival.discards)] for rival in self.rivals]
        piles = read_piles([*(each.piles for each in positions), *theirs], circle)
        self.piles = Piles(*(column[: len(positions)] for column in piles))
        self.rival_piles = Piles(*(column[len(positions) :] for column in piles))

        self.wilds = self.hand[:, WILD] + self.piles.showing[:, WILD]
        self.held = self.hand.sum(axis=1)
        self.runs = hand_runs | self.piles.runs  # by starting rank
        # By building pile, position and rank: the cards that I lack on the way to that rank.
        self.missing = ~self.runs[self.rows, self.needs][:, :, None] & circle.path[self.needs]
        self.pile_gaps = BIT_COUNT.take(self.missing)
        self.gaps = self.pile_gaps.min(axis=0)
        rival_missing = ~self.rival_piles.runs[0][:, None] & circle.path
        self.rival_gaps = BIT_COUNT.take(rival_missing)[self.needs].min(axis=0)

        unseen = count_unseen(view)
        self.odds = unseen / max(unseen.sum(), 1)  # by card, for any one hidden card
        self.plenty = self.odds[1:] * circle.top - 1 + self.odds[WILD]  # by rank; 0 is average

    def my_cards(self) -> list[Array]:
        """Return features for what my cards are worth, whatever my stock card is."""
        numbers, showing = self.hand[:, 1:], self.piles.showing[:, 1:]
        held = numbers > 0
        spare = self.gaps - self.wilds[:, None]
        free, near = self.gaps == 0, self.gaps == 1
        lengths = RUN_LENGTHS.take(self.runs.T, axis=1).sum(axis=1) / self.circle.top
        by_rank = np.stack(
            [
                *(numbers * free, numbers * near, numbers - held, held * showing),
                *(showing * free, showing * near, showing > 1, self.piles.buried[:, 1:] * free),
                *(held | (showing > 0), self.needed > 0, held * np.minimum(self.gaps, 4) / 2),
            ]
        )
        in_reach = np.stack([free, near, spare <= 0, spare <= 1, spare <= 2])
        return [
            self.stop[:, None] == np.arange(len(Stop)),
            self.held[:, None] > _LEVELS[:5],
            self.wilds[:, None] > _LEVELS[:4],
            np.minimum(self.piles.showing[:, WILD], 2),
            np.minimum(self.piles.buried[:, WILD], 2),
            self.piles.shape,
            lengths.T / 2 - _LEVELS[:3],
            np.minimum(by_rank.sum(axis=2).T, 10) / 3,
            (held * self.gaps).sum(axis=1)[:, None] <= self.hand[:, :1] + _LEVELS[:2],
            (in_reach * self.odds[1:]).sum(axis=2).T * 2,
        ]

    def my_stock(self) -> list[Array]:
        """Return features for how near I am to playing my stock card.

        They are 0 in a position in which that card has been played, and if the card is a wild.
        """
        stock, top = self.me.stock_top - 1, self.circle.top
        around = (stock + _AROUND) % top
        gaps = self.pile_gaps[:, :, stock]
        nearest = gaps.argmin(axis=0)
        short = self.gaps[:, stock] - self.wilds
        ahead = (self.needs[nearest, self.rows][:, None] + np.arange(HORIZON)) % top
        wanted = BITS[self.missing[nearest, self.rows, stock]]
        # The rivals will move the building piles, so every starting rank counts for something.
        paths = self.circle.path[:, stock]
        from_any = BIT_COUNT.take(~self.runs & paths) - self.wilds[:, None]
        in_plain_view = BIT_COUNT.take(~self.piles.runs & paths)[self.rows, self.needs].min(axis=0)
        draws = np.clip(self.view.rules.hand - self.held, 0, 6) / 4
        rival = self.rivals[0].stock_top - 1
        blocks = [
            np.minimum(self.hand[:, around + 1], 2),
            np.minimum(self.piles.showing[:, around + 1], 2),
            np.minimum(self.piles.buried[:, around + 1], 2),
            np.minimum(self.needed[:, around], 2),
            self.gaps[:, stock, None] > _LEVELS[:5],
            short[:, None] > _LEVELS - 2,
            np.minimum((gaps - self.wilds <= 1).sum(axis=0), 4)[:, None] / 2,
            (short[:, None] == _LEVELS[1:4]) * draws[:, None],
            (from_any <= _LEVELS[:3, None, None]).sum(axis=2).T * (2 / top),
            from_any[:, (rival + 1) % top, None] <= _LEVELS[:3],  # once the next seat has scored
            in_plain_view[:, None] <= _LEVELS[:3],
            # Whether the next seat can build past my stock card.
            self.rival_gaps[:, (stock + 1) % top, None] <= _LEVELS[:2],
            (wanted * self.plenty[ahead]).sum(axis=1, keepdims=True).clip(-2, 2),
            self._for_all(around == rival),
        ]
        known = ~self.scored & (self.me.stock_top != WILD)
        return [np.concatenate(blocks, axis=1, dtype=np.float32) * known[:, None]]

    def threats(self) -> list[Array]:
        """Return features for how near the building piles bring the rivals to their stock cards."""
        circle, piles = self.circle, self.rival_piles
        stocks = np.array([rival.stock_top - 1 for rival in self.rivals])
        missing = ~piles.runs & circle.path[:, stocks].T  # by rival and starting rank
        short = (BIT_COUNT.take(missing) - piles.showing[:, :1]) * (stocks[:, None] >= 0)
        nearest = short[:, self.needs].min(axis=1)  # by rival first
        before = short[0, [len(pile) for pile in self.view.building]].min()

        # The chance that the next seat holds each card that it lacks, or a wild in its place.
        draws = min(self.view.rules.hand or self.view.rules.discard_piles, 8)
        holds = 1 - np.prod([1 - self.odds[1:] - self.odds[WILD]] * draws, axis=0)
        ahead = (np.arange(circle.top)[:, None] + np.arange(HORIZON)) % circle.top
        chances = np.where(BITS[missing[0]], holds[ahead], 1).prod(axis=1)[self.needs]

        free = self.rival_gaps == 0
        around = (stocks[0] + _AROUND) % circle.top
        return [
            nearest[0][:, None] > _LEVELS,
            # Whether the next seat is nearer to its stock card than it was before my moves.
            nearest[0] < before,
            nearest[1:].min(axis=0, initial=3)[:, None] <= _LEVELS[:3],
            chances.max(axis=0) * 2,
            np.minimum(chances.sum(axis=0), 2),
            np.minimum(self.needed[:, around], 2),
            (self.hand + self.piles.showing)[:, around[5:10] + 1] > 0,
            (self.gaps[:, (stocks[0] + 1) % circle.top] - self.wilds)[:, None] > _LEVELS[:2],
            (free * self.odds[1:]).sum(axis=1) * 2,
            ((self.rival_gaps <= 1) * self.odds[1:]).sum(axis=1) * 2,
            np.minimum((free * piles.showing[0, 1:]).sum(axis=1), 4) / 2,
        ]

    def race(self) -> list[Array]:
        """Return features for the sizes of the stocks, and for what no move of mine can change."""
        view, rival, piles = self.view, self.rivals[0], self.rival_piles
        mine = self.me.stock_size - self.scored
        theirs = min(each.stock_size for each in self.rivals)
        lead = (theirs - mine) / np.sqrt(theirs + mine)
        supply = view.draw_size + sum(view.set_aside)
        around = (rival.stock_top - 1 + _AROUND[3:10]) % self.circle.top
        lengths = RUN_LENGTHS[:2, piles.runs[0]].mean(axis=1)
        fixed = [
            *(1 / theirs, 1 / rival.stock_size, min(theirs, 30) / 30),
            *(min(rival.hand_size, 5) / 4, len(self.rivals) > 1, len(self.rivals) / 4),
            *(min(supply, 40) / 40, min(supply, 10) / 10, min(view.draw_size, 20) / 20),
            min(self.odds[WILD] * 10, 3) - 1,
            min(view.set_aside[WILD] / max(supply, 1) * 5, 2),
            *(piles.showing[0, around + 1] > 0),
            *(lengths / 2),
            min(piles.buried[0, WILD] + piles.showing[0, WILD], 2),
            *piles.shape[0, [-4, -1]],
        ]
        return [
            1 / np.maximum(mine, 1),
            np.minimum(mine, 30) / 30,
            lead / np.sqrt(1 + lead * lead),
            self._for_all(np.array(fixed)),
        ]

    def _for_all(self, row: Array) -> Array:
        return row[None].repeat(len(self.rows), axis=0)
