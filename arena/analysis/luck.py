"""A game's luck: how much better each card that came was than the mean of those that could have.

`moves` is a game's moves in the rules' notation, and `absent` the seats that were out from the
start. docs/reference/luck.md gives the method.
"""

# MERGED:
# Replays a game, and notes each card that is drawn or turned up, and what else could have come.

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from arena.engine import layout
from arena.engine.evaluator import chances, stock_sizes, trained, unsupported_reason
from arena.engine.layout import Array, Cards
from arena.rules import Game, Play, Rules
from arena.rules.notation import replay


class Reveal(NamedTuple):
    """One card comes to light."""

    row: list[int]  # the position just before
    column: int  # the column that the card changes
    values: Cards  # by card: what that column becomes
    pool: list[int]  # by card: how many could have come, each as likely as any other
    card: int


class Moment(NamedTuple):
    """The deal, a move or a forfeit."""

    seats: Cards  # those that are still in, as its rows list them
    reveals: list[Reveal]
    row: list[int]  # the position afterwards


class WatchedGame(Game):
    """A game that keeps count of its hidden cards."""

    def __init__(self, rules: Rules, key: bytes, absent: Collection[int]) -> None:
        self._last_draw: tuple[list[int], int, list[int]] = [], 0, []
        super().__init__(rules, key, absent=absent)
        # Until the first reshuffle, any hidden card is as likely to be drawn as to lie in a stock.
        self._in_stocks = self._in_draw_pile = layout.count_cards(rules.deck(), rules)
        for seat in absent:
            self._in_stocks[self.stocks[seat][-1]] -= 1

    def _draw(self, count: int) -> list[int]:
        left, set_aside = len(self.draw_pile), self.set_aside[:]
        drawn = super()._draw(count)
        self._last_draw = drawn, left, set_aside
        return drawn

    def moments(self, moves: str, *, every: bool) -> Iterator[tuple[int, Moment]]:
        """The moments before the end, numbered from 0 for the deal: `every` one, or those with a
        reveal.
        """
        if self.outcome is None:
            yield 0, self._moment(self._seats_in())
        for number, (seat, move) in enumerate(replay(self, moves), start=1):
            turned_up = [seat] if isinstance(move, Play) and move.source == "stock" else []
            if self.outcome is None and (every or turned_up or self._last_draw[0]):
                yield number, self._moment(turned_up)

    def _moment(self, turned_up: list[int]) -> Moment:
        rules, seats = self.rules, self._seats_in()
        (drawn, left, set_aside), self._last_draw = self._last_draw, ([], 0, [])
        # Start from the table with the new cards taken back, so that no row knows of a later one.
        hand, stacks = self.hands[self.seat][:], [*map(tuple, self.discards[self.seat])]
        for number, card in enumerate(drawn):
            if rules.hand:
                hand.remove(card)
            else:
                stacks[number] = stacks[number][:-1]
        row = [seats.index(self.seat), len(drawn), *(len(pile) + 1 for pile in self.building)]
        for seat in seats:
            stock, own = self.stocks[seat], seat == self.seat
            top = layout.FACE_DOWN if seat in turned_up else stock[-1]
            cards, piles = (hand, stacks) if own else (self.hands[seat], self.discards[seat])
            row += layout.seat_columns(len(stock), top, tuple(cards), 0, piles)
        unseen = self._in_stocks
        if self._in_draw_pile is not unseen:
            unseen = [*map(int.__add__, unseen, self._in_draw_pile)]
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
                column, values = (
                    start + layout.HAND,
                    _with_each_card(row[start + layout.HAND], rules.top),
                )
            else:
                column = start + layout.PILES + number
                values = tuple(
                    layout.pile_code((*stacks[number], new)) for new in range(rules.top + 1)
                )
            reveal(column, values, self._in_draw_pile, card)
            row[layout.DUE] -= 1
        return Moment(tuple(seats), reveals, row)


@lru_cache(maxsize=4096)
def _with_each_card(hand: int, top: int) -> Cards:
    return tuple([layout.with_card(hand, card) for card in range(top + 1)])


_PARTS = 10_000  # figures are whole numbers of these parts of a game
_NOISE = 0.03  # what equal bots seem to earn by chance: the square of it, for each card
_OPENING = 20  # as if the seats had played equally well for so many cards before the game
_CARDS_PER_STOCK_CARD = 4  # how many cards a seat sees for each one that the leader gets rid of
# Real bots err, and differ, more than self-play shows, so a lead with far to go counts for less.
_LONG_RACE = 60  # stock cards
_PUT_TO_USE = 0.95  # ordinary bots make less of a card than the evaluator would


class Point(NamedTuple):
    """A point of a replay's chart. Both fields go by seat, in shares of a game."""

    chances: tuple[float, ...]
    luck: tuple[float, ...]  # of the cards that this move brought to light


def luck_by_seat(
    rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()
) -> tuple[float, ...]:
    """In shares of a game, summing to 0. All 0 in a variant that the evaluator doubts."""
    if unsupported_reason(rules):
        return (0.0,) * rules.players
    _, luck = _follow(rules, key, moves, absent, every=False)
    return _shares(luck.sum(axis=0))


def chart(rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()) -> list[Point]:
    """A point for the deal, and one after each of `moves`, forfeits too.

    A finished game's last point has the result. Empty in a variant that the evaluator doubts.
    """
    if unsupported_reason(rules):
        return []
    odds, luck = _follow(rules, key, moves, absent, every=True)
    return [Point(*map(_shares, pair)) for pair in zip(odds, luck, strict=True)]


def _follow(
    rules: Rules, key: bytes, moves: str, absent: Collection[int], *, every: bool
) -> tuple[Array, Array]:
    """The chances, if `every` one is wanted, and the luck: by move and seat, in whole parts."""
    game, evaluator = WatchedGame(rules, key, absent), trained(rules.style)
    odds, luck = np.zeros((2, len(moves.split()) + 1, rules.players))
    for seats, group in groupby(game.moments(moves, every=every), lambda each: each[1].seats):
        numbers, moments = zip(*group, strict=True)
        if reveals := [reveal for moment in moments for reveal in moment.reveals]:
            rows = outcomes(rules, reveals)
            sizes = stock_sizes(rules, rows)
            leads = evaluator.leads(rules, rows)
            leads += _edges(leads, sizes, reveals)
            leads /= np.sqrt(1 + sizes.min(axis=1, keepdims=True) / _LONG_RACE)
            gains = _PUT_TO_USE * surprise(chances(leads, sizes), reveals)
            when = np.repeat(numbers, [len(moment.reveals) for moment in moments])
            np.add.at(luck, np.ix_(when, seats), gains)
        if every:
            rows = np.array([moment.row for moment in moments])
            leads = evaluator.leads(rules, rows) * _staying_power(rules, len(seats))
            odds[np.ix_(numbers, seats)] = chances(leads, stock_sizes(rules, rows))
    if game.outcome and game.outcome.winners:
        odds[-1, list(game.outcome.winners)] = 1 / len(game.outcome.winners)
    luck = np.rint(luck * _PARTS).astype(int)
    luck[np.arange(len(luck)), abs(luck).argmax(axis=1)] -= luck.sum(axis=1)  # what rounding left
    return np.rint(odds * _PARTS).astype(int), luck


def _staying_power(rules: Rules, seats: int) -> float:
    """A lead lasts better among ordinary bots than in self-play. Fitted to the sample bots."""
    if rules.style != "discard-one":
        return 1
    return 1.05 if seats == 2 else 1.15 + rules.stock / 100


def _edges(leads: Array, sizes: Array, reveals: Sequence[Reveal]) -> Array:
    """The stock cards that each seat will yet gain by better play, to judge by the game so far.

    Without them, a card would count for much in a game that the weaker bot was never going to win.
    Only earlier cards and moves go into a card's edges, so they cannot bias its luck.
    """
    cards, before = len(leads) // len(reveals), np.arange(len(reveals))[:, None]
    expected, gains = _mean(leads, reveals), surprise(leads, reveals)
    earned = expected - expected[0]
    earned[1:] -= gains.cumsum(axis=0)[:-1]
    earned -= earned.cumsum(axis=1)[:, -1:] / earned.shape[1]
    belief = earned * earned / (earned * earned + _NOISE * (before + _OPENING))
    to_come = _CARDS_PER_STOCK_CARD * sizes.shape[1] * sizes[::cards].min(axis=1, keepdims=True)
    edges: Array = (belief * earned / (before + _OPENING) * to_come).repeat(cards, axis=0)
    return edges


def outcomes(rules: Rules, reveals: Sequence[Reveal]) -> Array:
    """For each of `reveals` in turn, a row for every card of the deck."""
    rows = np.array([reveal.row for reveal in reveals])
    columns = np.array([reveal.column for reveal in reveals])
    rows[:, layout.DUE] -= rows[np.arange(len(rows)), columns] != layout.FACE_DOWN
    rows = rows[:, None].repeat(rules.top + 1, axis=1)
    rows[np.arange(len(rows)), :, columns] = [reveal.values for reveal in reveals]
    return rows.reshape(-1, rows.shape[2])


def surprise(values: Array, reveals: Sequence[Reveal]) -> Array:
    """By reveal and seat: the value with the card that came, less the mean over its pool.

    `values` goes by the rows of `outcomes`.
    """
    by_card = values.reshape(len(reveals), -1, values.shape[1])
    came = by_card[np.arange(len(reveals)), [reveal.card for reveal in reveals]]
    gains: Array = came - _mean(values, reveals)
    return gains


def _mean(values: Array, reveals: Sequence[Reveal]) -> Array:
    pools = np.array([reveal.pool for reveal in reveals])[:, :, None]
    weighted = values.reshape(len(reveals), -1, values.shape[1]) * pools
    means: Array = weighted.cumsum(axis=1)[:, -1] / pools.sum(axis=1)  # cumsum fixes the order
    return means


def _shares(parts: Array) -> tuple[float, ...]:
    return tuple((parts / _PARTS).tolist())
