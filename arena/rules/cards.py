"""Where the cards lie."""

# MERGED:
# The shuffle, defined on SHAKE-256 so that anyone can redo it in any language.

import hashlib
import struct
from collections.abc import Iterable

from arena.rules.variants import Rules


class Table:
    """The attributes of a `Game`. Lists of seats go by seat, and a pile's top card is last."""

    rules: Rules
    stocks: list[list[int]]
    hands: list[list[int]]  # each in ascending order
    discards: list[list[list[int]]]
    building: list[list[int]]
    draw_pile: list[int]
    set_aside: list[int]  # set_aside[card] is how many of that card the finished piles hold
    out: list[bool]
    seat: int  # the seat to play
    step: int  # moves made
    turns: int  # turns ended


def shuffled(cards: Iterable[int], key: bytes, number: int) -> list[int]:
    """`cards` in the order of a game's shuffle `number`: 0 is the deal, 1 the first reshuffle."""
    pile = sorted(cards)
    stream = hashlib.shake_256(key + number.to_bytes(4, "big")).digest(8 * len(pile))
    for position, word in enumerate(struct.unpack(f">{len(pile)}Q", stream)):
        other = word % (position + 1)
        pile[position], pile[other] = pile[other], pile[position]
    return pile
