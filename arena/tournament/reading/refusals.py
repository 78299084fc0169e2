"""How a refusal says where it arose."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from arena.errors import ArenaError
from arena.text import printable, shorten


@contextmanager
def within(place: str | Path) -> Iterator[None]:
    """Puts `place` before the message of any refusal raised inside."""
    try:
        yield
    except ArenaError as error:
        raise ArenaError(f"{printable(shorten(str(place), 400))}: {error}") from None


def quoted(text: str) -> str:
    return f'"{printable(shorten(text, 80))}"'
