"""A game's luck: how much better each card that came was than the average card that could have.

The game is replayed. Wherever a card is drawn or a stock card is turned up, the evaluator (a neural
network) gives each seat's chance to win with every card that could have come. The card's luck is
the chance with the real card, less the mean of those chances. docs/internals/analysis.md gives the
method.

Throughout, `moves` is a game's moves in the rules' notation, which must be legal, `key` decides its
shuffles, and `absent` is the seats that were out from the start. A *row* is a position, encoded as
`engine.layout` says. A *lead* is a seat's advantage as the evaluator sees it, measured in stock
cards. A *reveal* is one hidden card coming to light, and a *moment* is the deal, a move or a
forfeit. Luck is in *shares of a game*: 0.1 is ten percentage points of the chance to win.
"""

import operator
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from arena.engine import layout
from arena.engine.evaluator import Evaluator, chances, stock_sizes, trained, unsupported_reason
from arena.engine.layout import Array, Cards
from arena.rules import Game, Play, Rules
from arena.rules.notation import FORFEIT, apply_unchecked, from_token

# Every figure is rounded to a whole number of parts, of which a game has this many.
_PARTS = 10_000
# The next three serve the estimate of which seat plays better, in `_skill_edges`.
_NOISE = 0.03  # the variance, per revealed card, of the lead that equal bots seem to earn
_PRIOR_CARDS = 20  # the seats start as if they had played equally well for this many cards
_CARDS_PER_STOCK_CARD = 4  # how many cards a seat sees for each stock card that the leader plays
# Real bots make more mistakes, and differ more, than the evaluator saw in self-play. So a lead
# counts for less while the stocks are long: its square is halved when the shortest stock has
# `_LONG_RACE` cards. And a good card is put to less use: luck is scaled by `_PUT_TO_USE`.
_LONG_RACE = 60  # stock cards
_PUT_TO_USE = 0.95


class Point(NamedTuple):
    """A point of a replay's chart. Both fields have a value for each seat, in shares of a game."""

    chances: tuple[float, ...]
    luck: tuple[float, ...]  # of the cards that this move revealed


def luck_by_seat(
    rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()
) -> tuple[float, ...]:
    """Return each seat's luck, in shares of a game. The figures add up to 0.

    They are all 0 in a variant that the evaluator does not support.
    """
    if unsupported_reason(rules):
        return (0.0,) * rules.players
    _, luck = _analyse(rules, key, moves, absent, with_chances=False)
    return _shares(luck.sum(axis=0))


def chart(rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()) -> list[Point]:
    """Return a point for the deal, and one after each move or forfeit.

    The last point of a finished game has the result as its chances. There are no points in a
    variant that the evaluator does not support.
    """
    if unsupported_reason(rules):
        return []
    odds, luck = _analyse(rules, key, moves, absent, with_chances=True)
    return [Point(*map(_shares, pair)) for pair in zip(odds, luck, strict=True)]


class Reveal(NamedTuple):
    """A hidden card that is drawn, or turned up on a stock."""

    row: list[int]  # the position just before
    column: int  # the column of the row that the card changes
    values: Cards  # for each card of the deck: what that column would become
    pool: list[int]  # for each card of the deck: how many copies could have come, equally likely
    card: int  # the card that came


class Moment(NamedTuple):
    """The deal, a move or a forfeit, with the cards that it revealed."""

    # The seats that are still in the game, in the order in which this moment's rows list them.
    seats: Cards
    reveals: list[Reveal]
    row: list[int]  # the position afterwards


class WatchedGame(Game):
    """A game that reports each card that it reveals, and which others could have come instead."""

    def __init__(self, rules: Rules, key: bytes, absent: Collection[int]) -> None:
        # The cards last drawn, and then the draw pile's size and the counts of the set-aside cards
        # as they were before that draw.
        self._last_draw: tuple[list[int], int, list[int]] = [], 0, []
        super().__init__(rules, key, absent=absent)
        # Until the first reshuffle, any hidden card is as likely to be drawn as to lie in a stock,
        # so the two share one list of counts.
        self._in_stocks = self._in_draw_pile = layout.count_cards(rules.deck(), rules)
        for seat in absent:
            self._in_stocks[self.stocks[seat][-1]] -= 1

    def _draw(self, count: int) -> list[int]:
        left, set_aside = len(self.draw_pile), self.set_aside[:]
        drawn = super()._draw(count)
        self._last_draw = drawn, left, set_aside
        return drawn

    def moments(self, moves: str, *, every: bool) -> Iterator[tuple[int, Moment]]:
        """Make `moves`, and yield each moment before the end with its number. The deal is 0.

        Unless `every` is true, the moments that reveal no card are left out.
        """
        if self.outcome is None:
            yield 0, self._moment(self._seats_in())
        for number, token in enumerate(moves.split(), start=1):
            turned_up = []
            if token == FORFEIT:
                self.forfeit()
            else:
                move = from_token(token)
                if isinstance(move, Play) and move.source == "stock":
                    turned_up = [self.seat]
                apply_unchecked(self, move)
            if self.outcome is None and (every or turned_up or self._last_draw[0]):
                yield number, self._moment(turned_up)

    def _moment(self, turned_up: list[int]) -> Moment:
        """Describe what just happened. `turned_up` lists the seats that have a new stock card."""
        rules, seats = self.rules, self._seats_in()
        (drawn, left, set_aside), self._last_draw = self._last_draw, ([], 0, [])
        # Start from the position with the new cards taken back, so that no reveal's row shows a
        # card that is revealed later.
        hand, stacks = self.hands[self.seat][:], self.discards[self.seat][:]
        for number, card in enumerate(drawn):
            if rules.hand:
                hand.remove(card)
            else:
                stacks[number] = stacks[number][:-1]
        row = [seats.index(self.seat), len(drawn), *[len(pile) + 1 for pile in self.building]]
        for seat in seats:
            stock, own = self.stocks[seat], seat == self.seat
            top = layout.FACE_DOWN if seat in turned_up else stock[-1]
            cards, piles = (hand, stacks) if own else (self.hands[seat], self.discards[seat])
            row += layout.seat_columns(len(stock), top, tuple(cards), 0, piles)
        unseen = self._in_stocks
        if self._in_draw_pile is not unseen:
            unseen = [*map(operator.add, unseen, self._in_draw_pile)]
        if not drawn:
            left, set_aside = len(self.draw_pile), self.set_aside
        row += layout.summarise_unseen(unseen, left, set_aside)

        reveals: list[Reveal] = []

        def reveal(column: int, values: Cards, pool: list[int], card: int) -> None:
            reveals.append(Reveal(row[:], column, values, pool[:], card))
            row[column] = values[card]
            pool[card] -= 1

        for seat in turned_up:
            column = layout.seat_start(rules, seats.index(seat)) + layout.STOCK_TOP
            reveal(column, tuple(range(rules.top + 1)), self._in_stocks, self.stocks[seat][-1])
        start = layout.seat_start(rules, row[layout.MOVER])
        for number, card in enumerate(drawn):
            if number == left:
                self._in_draw_pile = set_aside[:]  # the reshuffle
            if rules.hand:
                column = start + layout.HAND
                values = _with_each_card(row[column], rules.top)
            else:
                column = start + layout.PILES + number
                values = tuple(
                    layout.pile_code((*stacks[number], new)) for new in range(rules.top + 1)
                )
            reveal(column, values, self._in_draw_pile, card)
            row[layout.DUE] -= 1
        return Moment(tuple(seats), reveals, row)


@lru_cache(maxsize=1 << 13)
def _with_each_card(hand: int, top: int) -> Cards:
    """Return the code of `hand` with one card added, for each card from 0 (the wild) to `top`.

    A code is a hand packed into one number, as `layout.hand_code` does it.
    """
    return tuple([layout.with_card(hand, card) for card in range(top + 1)])


class Alternatives:
    """The evaluator's view of some reveals, with each card of the deck in the real card's place.

    `leads` is indexed by reveal, card and seat. `sizes`, the stock sizes, broadcasts against it.
    """

    def __init__(self, evaluator: Evaluator, rules: Rules, reveals: Sequence[Reveal]) -> None:
        before, columns, values, pools, cards = zip(*reveals, strict=True)
        rows, each, changed = _matrix(before), np.arange(len(reveals)), np.array(columns)
        rows[:, layout.DUE] -= rows[each, changed] != layout.FACE_DOWN  # a drawn card is not due
        self.leads = evaluator.alternative_leads(rules, rows, changed, _matrix(values))
        self.sizes = np.asfortranarray(stock_sizes(rules, rows)[:, None])
        self._pools, self._real = _matrix(pools)[:, :, None], (each, np.array(cards))

    def mean(self, values: Array) -> Array:
        """Return the expected value by reveal and seat, for `values` indexed like `leads`."""
        # Unlike sum, cumsum adds in the same order on every machine.
        means: Array = (values * self._pools).cumsum(axis=1)[:, -1] / self._pools.sum(axis=1)
        return means

    def real(self, values: Array) -> Array:
        """Return the value with the card that came, by reveal and seat."""
        real: Array = values[self._real]
        return real

    def surprise(self, values: Array) -> Array:
        """Return the value with the real card less the expected value, by reveal and seat."""
        gains: Array = self.real(values) - self.mean(values)
        return gains


def _matrix(rows: Sequence[Sequence[int]]) -> Array:
    """Return `rows` as an array. This is faster than `np.array`."""
    return np.fromiter(chain.from_iterable(rows), np.int64).reshape(len(rows), -1)


def _analyse(
    rules: Rules, key: bytes, moves: str, absent: Collection[int], *, with_chances: bool
) -> tuple[Array, Array]:
    """Return the chances to win and the luck, each by moment and seat, in `_PARTS` of a game.

    Without `with_chances`, the chances are not computed, and must be ignored.
    """
    game, evaluator = WatchedGame(rules, key, absent), trained(rules.style)
    odds, luck = np.zeros((2, len(moves.split()) + 1, rules.players))
    # A row has columns only for the seats that are still in, so a forfeit changes the width of the
    # rows. Each stretch between forfeits is therefore evaluated separately.
    for seats, group in groupby(game.moments(moves, every=with_chances), lambda m: m[1].seats):
        numbers, moments = zip(*group, strict=True)
        if reveals := [reveal for moment in moments for reveal in moment.reveals]:
            gains = _luck_of(Alternatives(evaluator, rules, reveals))
            when = np.repeat(numbers, [len(moment.reveals) for moment in moments])
            np.add.at(luck, np.ix_(when, seats), gains)
        if with_chances:
            rows = _matrix([moment.row for moment in moments])
            leads = evaluator.leads(rules, rows) * _lead_factor(rules, len(seats))
            odds[np.ix_(numbers, seats)] = chances(leads, stock_sizes(rules, rows))
    if game.outcome and game.outcome.winners:
        odds[-1, list(game.outcome.winners)] = 1 / len(game.outcome.winners)
    luck = np.rint(luck * _PARTS).astype(int)
    # Each moment's largest figure absorbs the rounding error, so that the seats' luck in that
    # moment adds up to 0.
    luck[np.arange(len(luck)), abs(luck).argmax(axis=1)] -= luck.sum(axis=1)
    return np.rint(odds * _PARTS).astype(int), luck


def _luck_of(alternatives: Alternatives) -> Array:
    """Return the luck by reveal and seat, in shares of a game."""
    leads, sizes = alternatives.leads.copy("F"), alternatives.sizes
    leads += _skill_edges(alternatives)[:, None]
    leads /= np.sqrt(1 + sizes.min(axis=2, keepdims=True) / _LONG_RACE)
    return _PUT_TO_USE * alternatives.surprise(chances(leads, sizes))


def _skill_edges(alternatives: Alternatives) -> Array:
    """Return the lead that each seat will still gain by playing better, by reveal and seat.

    The estimate extrapolates what each seat has gained so far, beyond what its cards gave it.
    Without the estimate, a card would count for much in a game that the weaker bot was never going
    to win. Only earlier cards and moves go into a reveal's estimate, so it cannot bias that card's
    luck.
    """
    leads, sizes = alternatives.leads, alternatives.sizes[:, 0]
    expected = alternatives.mean(leads)
    gains = alternatives.real(leads) - expected
    earned = expected - expected[0]
    earned[1:] -= gains.cumsum(axis=0)[:-1]
    earned -= earned.cumsum(axis=1)[:, -1:] / earned.shape[1]
    cards_seen = np.arange(len(leads))[:, None] + _PRIOR_CARDS
    belief = earned * earned / (earned * earned + _NOISE * cards_seen)
    cards_to_come = _CARDS_PER_STOCK_CARD * sizes.shape[1] * sizes.min(axis=1, keepdims=True)
    edges: Array = belief * earned / cards_seen * cards_to_come
    return edges


def _lead_factor(rules: Rules, seats: int) -> float:
    """Return the factor on the evaluator's leads that calibrates a chart's chances.

    A lead lasts better among ordinary bots than in self-play. The factor is fitted to the sample
    bots.
    """
    if rules.style != "discard-one":
        return 1
    return 1.05 if seats == 2 else 1.15 + rules.stock / 100


def _shares(parts: Array) -> tuple[float, ...]:
    return tuple((parts / _PARTS).tolist())
