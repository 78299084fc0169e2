"""The shuffle, defined on SHAKE-256 so that anyone can redo it in any language."""

import hashlib
import struct
from collections.abc import Iterable


def shuffled(cards: Iterable[int], key: bytes, number: int) -> list[int]:
    """`cards` in the order of a game's shuffle `number`: 0 is the deal, 1 the first reshuffle."""
    pile = sorted(cards)
    stream = hashlib.shake_256(key + number.to_bytes(4, "big")).digest(8 * len(pile))
    for position, word in enumerate(struct.unpack(f">{len(pile)}Q", stream)):
        other = word % (position + 1)
        pile[position], pile[other] = pile[other], pile[position]
    return pile
