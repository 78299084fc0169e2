"""The three kinds of move: a play, a discard and a pass. Each can also be read like its JSON."""

from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from functools import lru_cache
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Struct, field

WILD = 0


class JsonKeys:
    """A mixin that lets a Struct be read like its JSON object: `move["from"]`, or `dict(move)`.

    Code that was written for the protocol's JSON then works with the typed messages too. The mixin
    has no `__len__`, because NumPy would then take a list of moves for a two-dimensional array.
    """

    __slots__ = ()

    def _json(self) -> dict[str, Any]:
        content: dict[str, Any] = msgspec.to_builtins(self)
        return content

    def __getitem__(self, key: str) -> Any:
        return self._json()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._json())

    def get(self, key: str, default: Any = None) -> Any:
        return self._json().get(key, default)

    def keys(self) -> KeysView[str]:
        return self._json().keys()

    def values(self) -> ValuesView[Any]:
        return self._json().values()

    def items(self) -> ItemsView[str, Any]:
        return self._json().items()

    def copy(self) -> dict[str, Any]:
        return self._json().copy()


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
    """A dictionary that builds the value for a card when it is first asked for."""

    def __init__(self, build: Callable[[int], _Value]) -> None:
        self._build = build

    def __missing__(self, card: int) -> _Value:
        self[card] = value = self._build(card)
        return value


class MoveTable:
    """A cache of each card's moves by target pile, so that listing legal moves creates none."""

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
