"""The error that people are meant to read."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from arena.system.text import printable, shorten


class ArenaError(Exception):
    """Bad input or a bad environment. The message names the cause and the fix.

    The command line prints it without a traceback. Any other exception is a bug of ours.
    """


class Unfinished(ArenaError):
    """Trouble that ended a run after some games were played. They are in the store."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else lists them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if close:
        return f'Did you mean "{by_lower_case[close[0]]}"?'
    listed = list(by_lower_case.values())
    return f"Choose from: {', '.join(listed[:20])}{', ...' if len(listed) > 20 else ''}."


def one_of(choices: Collection[str], word: str, lacking: str) -> str:
    """The choice that `word` names, whatever its case. `lacking` starts the error's message."""
    if word in choices:
        return word
    for choice in choices:
        if choice.casefold() == word.strip().casefold():
            return choice
    raise ArenaError(
        f'{lacking} "{word}". {did_you_mean(word, choices) if choices else ""}'.strip()
    )


@contextmanager
def within(place: str | Path) -> Iterator[None]:
    """Puts `place` before the message of any refusal raised inside."""
    try:
        yield
    except ArenaError as error:
        raise ArenaError(f"{printable(shorten(str(place), 400))}: {error}") from None


def quoted(text: str) -> str:
    return f'"{printable(shorten(text, 80))}"'
