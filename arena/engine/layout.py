"""A position as a row of whole numbers, which is all that the evaluator is told.

A row has no place for the order of the draw pile or of a stock. It holds, in this order: who is to
play and how many cards they are about to draw, what each building pile needs, the seats that are
still in, in their order of play, and a summary of the unseen cards.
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
STOCK_SIZE, STOCK_TOP, HAND, HIDDEN, PILES = range(5)  # the columns of a seat
FACE_DOWN = -1  # a stock card that is about to be turned up
RANKS = 12  # the highest number that a mask has room for
DEPTH = 4  # how many of a discard pile's cards are kept in order
DIGITS = RANKS + 2  # a pile's cards are the digits of a number: 0 for none, else the card plus 1


class Unseen(NamedTuple):
    """The last columns of a row."""

    draw_size: int
    supply: int  # the draw pile and the cards set aside
    wilds: int  # in every 64 unseen cards
    wilds_aside: int
    scarce: int  # a mask of the numbers that are much rarer than the others
    plentiful: int


def summarise_unseen(counts: Sequence[int], draw_size: int, set_aside: Sequence[int]) -> Unseen:
    """`counts` says how many of each card are unseen."""
    total, top = sum(counts), len(counts) - 1
    numbered = total - counts[WILD]
    scarce = plentiful = 0
    for rank, count in enumerate(counts[1:]):
        if 4 * count * top < 3 * numbered:
            scarce |= 1 << rank
        elif 4 * count * top > 5 * numbered:
            plentiful |= 1 << rank
    wilds = 64 * counts[WILD] // max(total, 1)
    return Unseen(draw_size, draw_size + sum(set_aside), wilds, set_aside[WILD], scarce, plentiful)


def count_cards(cards: Iterable[int], rules: Rules) -> list[int]:
    counts = [0] * (rules.top + 1)
    for card in cards:
        counts[card] += 1
    return counts


def seat_columns(
    stock_size: int, stock_top: int, hand: Cards, hidden: int, piles: Iterable[Sequence[int]]
) -> list[int]:
    """`hand` holds the known cards of the hand, and `hidden` counts the others."""
    return [stock_size, stock_top, hand_code(hand), hidden, *map(pile_code, map(tuple, piles))]


def seat_start(rules: Rules, place: int) -> int:
    """The first column of the seat that comes at `place` in a row."""
    return NEEDS + rules.building_piles + place * (PILES + rules.discard_piles)


def seats_of(rules: Rules, rows: Array) -> Array:
    """By row and seat: the seat's columns. A change to them is a change to `rows`."""
    columns = rows[:, seat_start(rules, 0) : -len(Unseen._fields)]
    return columns.reshape(len(rows), -1, PILES + rules.discard_piles)


def with_card(code: _Codes, card: _Codes) -> _Codes:
    """The code of a hand that has one card more. In a mask, bit 0 stands for the card 1."""
    bit = 1 << card >> 1
    more: _Codes = (code | bit | (code & bit) << 12) + ((card == WILD) << 24) + (1 << 28)
    return more


def hand_size(code: _Codes) -> _Codes:
    size: _Codes = code >> 28
    return size


@lru_cache(maxsize=1 << 14)
def hand_code(hand: Cards) -> int:
    """From the low bits up: the numbers held, those held twice, the wilds and the size."""
    return reduce(with_card, hand, 0)


@lru_cache(maxsize=1 << 14)
def pile_code(pile: Cards) -> int:
    """From the low bits up: the top cards, the numbers below two, the buried wilds, the height."""
    digits = deep = 0
    for card in pile[-DEPTH:]:
        digits = digits * DIGITS + card + 1
    for card in pile[:-2]:
        deep |= 1 << card >> 1
    return digits | deep << 16 | min(pile[:-1].count(WILD), 3) << 28 | min(len(pile), 15) << 32
