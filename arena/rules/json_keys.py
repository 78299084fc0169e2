"""Lets code that was written for the protocol's JSON read the typed messages."""

from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from typing import Any

import msgspec


class JsonKeys:
    """Makes a Struct readable like its JSON object: `move["from"]`, or `dict(move)`.

    It has no length, or NumPy would take a list of them for a table.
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
