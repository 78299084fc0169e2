"""The encoding of a position as a row of whole numbers, which is all that the evaluator is told.

A row holds, in this order: the seat to play (`MOVER`), how many cards it is about to draw (`DUE`),
the card that each building pile needs (from `NEEDS`), the columns of each seat that is still in the
game, in the order of play, and the fields of `Unseen`.

A row has no place for the order of the draw pile or of a stock, so the evaluator (the network that
estimates each seat's chance to win) cannot cheat. A *mask* is a set of numbered cards, in which bit
0 stands for the card 1.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

from numpy.typing import NDArray

from arena.rules import WILD, Rules

Array: TypeAlias = NDArray[Any]
Cards: TypeAlias = tuple[int, ...]
_Codes = TypeVar("_Codes", int, Array)

MOVER, DUE, NEEDS = range(3)  # the first columns of a row
# A seat's columns. HIDDEN counts its unknown hand cards, and each discard pile has a column.
STOCK_SIZE, STOCK_TOP, HAND, HIDDEN, PILES = range(5)
FACE_DOWN = -1  # a stock card that is about to be turned up
RANKS = 12  # the highest number that a mask has room for
DEPTH = 4  # how many of a discard pile's cards are kept in order
DIGITS = RANKS + 2  # a pile's cards are the digits of a number: 0 for none, else the card plus 1


class Unseen(NamedTuple):
    """A summary of the cards that cannot be seen, which makes the last columns of a row."""

    draw_size: int
    supply: int  # the draw pile and the cards set aside
    wilds: int  # how many of every 64 unseen cards are wilds
    wilds_aside: int
    scarce: int  # a mask of the numbers that are much rarer than the others
    plentiful: int  # a mask of those that are much more common


def summarise_unseen(counts: Sequence[int], draw_size: int, set_aside: Sequence[int]) -> Unseen:
    """Return the summary of the unseen cards. `counts[card]` is how many are unseen."""
    total, top = sum(counts), len(counts) - 1
    numbered = total - counts[WILD]
    scarce = plentiful = 0
    few, many = 3 * numbered / (4 * top), 5 * numbered / (4 * top)
    for rank, count in enumerate(counts[1:]):
        if count < few:
            scarce |= 1 << rank
        elif count > many:
            plentiful |= 1 << rank
    wilds = 64 * counts[WILD] // max(total, 1)
    return Unseen(draw_size, draw_size + sum(set_aside), wilds, set_aside[WILD], scarce, plentiful)


def count_cards(cards: Iterable[int], rules: Rules) -> list[int]:
    """Return how many of each card there are in `cards`, indexed by card."""
    counts = [0] * (rules.top + 1)
    for card in cards:
        counts[card] += 1
    return counts


def seat_columns(
    stock_size: int, stock_top: int, hand: Cards, hidden: int, piles: Iterable[Sequence[int]]
) -> list[int]:
    """Return a seat's columns. `hand` has its known cards, and `hidden` counts the others."""
    return [stock_size, stock_top, hand_code(hand), hidden, *map(pile_code, map(tuple, piles))]


def seat_start(rules: Rules, place: int) -> int:
    """Return the first column of the seat that comes at `place` in a row."""
    return NEEDS + rules.building_piles + place * (PILES + rules.discard_piles)


def seat_and_column(rules: Rules, columns: Array) -> tuple[Array, Array]:
    """Return the seat that each of a row's `columns` belongs to, and the column within that seat.

    Seats are numbered in the row's order. The column within a seat is `STOCK_TOP`, `HAND` and so
    on.
    """
    return divmod(columns - seat_start(rules, 0), PILES + rules.discard_piles)


def seats_of(rules: Rules, rows: Array) -> Array:
    """Return the seats' columns, indexed by row, seat and the column within that seat.

    Writing to the result changes `rows`.
    """
    columns = rows[:, seat_start(rules, 0) : -len(Unseen._fields)]
    return columns.reshape(len(rows), -1, PILES + rules.discard_piles)


def with_card(code: _Codes, card: _Codes) -> _Codes:
    """Return the `hand_code` of the hand `code` with `card` added."""
    bit = 1 << card >> 1
    more: _Codes = (code | bit | (code & bit) << 12) + ((card == WILD) << 24) + (1 << 28)
    return more


def hand_size(code: _Codes) -> _Codes:
    """Return how many cards the hand with this `hand_code` has."""
    size: _Codes = code >> 28
    return size


@lru_cache(maxsize=1 << 14)
def hand_code(hand: Cards) -> int:
    """Return a hand as one number.

    Bits 0 to 11 are a mask of the cards held, and 12 to 23 a mask of those held at least twice.
    Bits 24 to 27 count the wilds, and the bits from 28 count all the cards.
    """
    return reduce(with_card, hand, 0)


@lru_cache(maxsize=1 << 14)
def pile_code(pile: Cards) -> int:
    """Return a discard pile as one number.

    Bits 0 to 15 hold its top `DEPTH` cards as digits, with the top card lowest. Bits 16 to 27 are a
    mask of the cards under the top two. Bits 28 and 29 count the covered wilds, and the bits from
    32 give the height. The count of wilds is capped at 3, and the height at 15.
    """
    digits = deep = 0
    for card in pile[-DEPTH:]:
        digits = digits * DIGITS + card + 1
    for card in pile[:-2]:
        deep |= 1 << card >> 1
    return digits | deep << 16 | min(pile[:-1].count(WILD), 3) << 28 | min(len(pile), 15) << 32
