"""The three kinds of move."""

from collections.abc import Callable
from functools import lru_cache
from typing import Generic, Literal, TypeAlias, TypeVar

from msgspec import Struct, field

from arena.rules.json_keys import JsonKeys

WILD = 0
Source = Literal["stock", "hand", "discard"]


class _Move(Struct, JsonKeys, frozen=True, cache_hash=True, tag_field="action", omit_defaults=True):
    pass


class Play(_Move, frozen=True, tag="play"):
    """Put `card` on building pile `pile`. `from_pile` goes with plays from a discard pile."""

    source: Source = field(name="from")
    card: int
    pile: int
    from_pile: int | None = None


class Discard(_Move, frozen=True, tag="discard"):
    """Put the hand card `card` on your discard pile `pile`."""

    card: int
    pile: int


class Pass(_Move, frozen=True, tag="pass"):
    """End the turn with an empty hand."""


Move: TypeAlias = Play | Discard | Pass
PASS = Pass()

_Value = TypeVar("_Value")


class _ByCard(dict[int, _Value], Generic[_Value]):
    def __init__(self, build: Callable[[int], _Value]) -> None:
        self._build = build

    def __missing__(self, card: int) -> _Value:
        self[card] = value = self._build(card)
        return value


class MoveTable:
    """Each card's moves by target pile, built once: listing legal moves then allocates none."""

    def __init__(self, building_piles: int, discard_piles: int) -> None:
        def plays(source: Source, from_pile: int | None = None) -> _ByCard[tuple[Play, ...]]:
            return _ByCard(
                lambda card: tuple(
                    Play(source, card, pile, from_pile) for pile in range(building_piles)
                )
            )

        self.from_stock = plays("stock")
        self.from_hand = plays("hand")
        self.from_discard = [plays("discard", pile) for pile in range(discard_piles)]
        self.discards = _ByCard(
            lambda card: tuple(Discard(card, pile) for pile in range(discard_piles))
        )


move_table = lru_cache(maxsize=32)(MoveTable)
