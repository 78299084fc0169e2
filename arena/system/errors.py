"""Defines the errors that are shown to users, and helpers for wording them."""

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
    """An error that ended a run after some games were played. Those games are stored."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `word`, or else lists the choices.

    The sentence lists them when no choice is close.
    """
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if close:
        return f'Did you mean "{by_lower_case[close[0]]}"?'
    listed = list(by_lower_case.values())
    return f"Choose from: {', '.join(listed[:20])}{', ...' if len(listed) > 20 else ''}."


def one_of(choices: Collection[str], word: str, lacking: str) -> str:
    """Return the choice that `word` names, ignoring case.

    If there is none, raise an `ArenaError` whose message starts with `lacking`.
    """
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
    """Put `place` in front of the message of any `ArenaError` that is raised inside."""
    try:
        yield
    except ArenaError as error:
        raise ArenaError(f"{printable(shorten(str(place), 400))}: {error}") from None


def quoted(text: str) -> str:
    """Return a user's text in quotes, shortened and safe to print."""
    return f'"{printable(shorten(text, 80))}"'
