"""Replays a game, and notes each card that is drawn or turned up, and what else could have come."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from arena.analysis import positions as at
from arena.analysis.positions import Cards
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
        self._in_stocks = self._in_draw_pile = at.count_cards(rules.deck(), rules)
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
            top = at.FACE_DOWN if seat in turned_up else stock[-1]
            cards, piles = (hand, stacks) if own else (self.hands[seat], self.discards[seat])
            row += at.seat_columns(len(stock), top, tuple(cards), 0, piles)
        unseen = self._in_stocks
        if self._in_draw_pile is not unseen:
            unseen = [*map(int.__add__, unseen, self._in_draw_pile)]
        if not drawn:
            left, set_aside = len(self.draw_pile), self.set_aside
        row += at.summarise_unseen(unseen, left, set_aside)

        reveals: list[Reveal] = []

        def reveal(column: int, values: Cards, pool: list[int], card: int) -> None:
            reveals.append(Reveal(row[:], column, values, pool[:], card))
            row[column] = values[card]
            pool[card] -= 1

        for seat in turned_up:
            column = at.seat_start(rules, seats.index(seat)) + at.STOCK_TOP
            reveal(column, tuple(range(rules.top + 1)), self._in_stocks, self.stocks[seat][-1])
        start = at.seat_start(rules, row[at.MOVER])
        for number, card in enumerate(drawn):
            if number == left:
                self._in_draw_pile = set_aside[:]  # the reshuffle
            if rules.hand:
                column, values = start + at.HAND, _with_each_card(row[start + at.HAND], rules.top)
            else:
                column = start + at.PILES + number
                values = tuple(at.pile_code((*stacks[number], new)) for new in range(rules.top + 1))
            reveal(column, values, self._in_draw_pile, card)
            row[at.DUE] -= 1
        return Moment(tuple(seats), reveals, row)


@lru_cache(maxsize=4096)
def _with_each_card(hand: int, top: int) -> Cards:
    return tuple([at.with_card(hand, card) for card in range(top + 1)])
