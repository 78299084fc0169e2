"""The state of a game: how the cards are shuffled, where they lie, and how the game ended.

`game.py` adds the moves that change this state.
"""

import hashlib
import struct
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from arena.rules.variants import Rules


class Ending(StrEnum):
    """The ways in which a game can end."""

    STOCK_EMPTY = "stock_empty"
    FORFEIT = "forfeit"
    BLOCKED = "blocked"
    TURN_LIMIT = "turn_limit"


class Outcome(Struct, frozen=True):
    """How a game ended. Several winners share a draw; only a sole winner earns `points`."""

    ending: Ending
    winners: tuple[int, ...]
    points: int


class Table:
    """The cards on the table and the progress of play, which are the attributes of a `Game`.

    `stocks`, `hands`, `discards` and `out` are indexed by seat. A pile's top card is last.
    """

    rules: Rules
    stocks: list[list[int]]
    hands: list[list[int]]  # each in ascending order
    discards: list[list[list[int]]]
    building: list[list[int]]
    draw_pile: list[int]
    # `set_aside[card]` is how many of that card lie in finished building piles, which wait to be
    # shuffled into a new draw pile.
    set_aside: list[int]
    # Whether each seat has left the game, by a forfeit or by being absent from the start.
    out: list[bool]
    seat: int  # the seat to play
    step: int  # moves made
    turns: int  # turns ended


def shuffled(cards: Iterable[int], key: bytes, number: int) -> list[int]:
    """Return `cards` in the order of a game's shuffle `number`: 0 for the deal, 1 for the next.

    The shuffle is defined on SHAKE-256, so that anyone can redo it in any language. It is part of
    the published format, and must never change.
    """
    pile = sorted(cards)
    stream = hashlib.shake_256(key + number.to_bytes(4, "big")).digest(8 * len(pile))
    for position, word in enumerate(struct.unpack(f">{len(pile)}Q", stream)):
        other = word % (position + 1)
        pile[position], pile[other] = pile[other], pile[position]
    return pile
