"""Splits a command line into words, the same way on every system.

shlex would eat the backslashes of a Windows path, and hides whether an operator was quoted.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from arena.config.values import BACKSLASH_HINT
from arena.errors import ArenaError

# \" is a plain quote to POSIX shells and to Windows alike. Every other backslash is itself.
_PIECE = re.compile(r"""'([^']*+)'|"((?:\\"|[^"])*+)"|((?:\\"|[^\s'"])++)""")
_WORD = re.compile(rf"((?:{_PIECE.pattern})+)\s*")
_OPERATOR = re.compile(r"&&|\|\||\||^\d?>>?|^<|[;&]$|^&|`|\$\(")
_CONTROL = re.compile(r"[\x00-\x1f]")
_JAVA_TOOLS, _CLASS_PATH_OPTIONS = ("java", "javac"), ("-cp", "-classpath", "--class-path")
# Either system's separator, but not the colon of a drive such as C:\.
_CLASS_PATH_ENTRY = re.compile(r"(?:[A-Za-z]:(?=\\))?[^:;]+")
_WINDOWS_PATH = re.compile(r"([\w. -]+)(?:\\[\w. *-]+)+")


def split_command(text: str) -> tuple[str, ...]:
    """The words of `text`. Quotes group words; nothing is expanded, and no shell runs it."""
    text = text.strip()
    if _CONTROL.search(_PIECE.sub(lambda piece: piece[3] or "", text)) or "\b" in text:
        raise ArenaError(
            f"the command holds a tab, a line break or a control character. {BACKSLASH_HINT}"
        )
    words, position = [], 0
    while word := _WORD.match(text, position):
        words.append(_unquote(word[1]))
        position = word.end()
    if position < len(text):
        raise ArenaError(
            f"the command has a {text[position]} that is never closed. "
            "Close it, or put the word in the other kind of quotes."
        )
    return _check_words(words)


def _unquote(word: str) -> str:
    pieces = _PIECE.findall(word)
    bare = "".join(piece[2] or "_" for piece in pieces)
    if operator := _OPERATOR.search(bare):
        raise ArenaError(
            f'the command holds "{operator[0]}", which needs a shell, and none is used. '
            "Put the steps in a script and run that, or write: sh -c '...'"
        )
    return "".join(
        single + (double + plain).replace('\\"', '"') for single, double, plain in pieces
    )


def _check_words(words: list[str]) -> tuple[str, ...]:
    if not words or not words[0].strip():
        raise ArenaError('the command is empty. Give one such as "node bot.js".')
    if any("\0" in word for word in words):
        raise ArenaError("the command holds a NUL character. Remove it.")
    if setting := re.match(r"[A-Za-z_]\w{0,79}=", words[0]):
        raise ArenaError(
            f"the command starts with {setting[0]}..., which needs a shell, and none is used. "
            f"PORT is set already; for other variables write: env {setting[0]}... PROGRAM"
        )
    return tuple(words)


def read_command(value: object) -> tuple[str, ...]:
    """The words of a `command` key, which holds a line or a list of words."""
    if isinstance(value, str):
        return split_command(value)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return _check_words(value)
    raise ArenaError(
        'command must be text or a list of texts, as in "node bot.js" or ["node", "bot.js"].'
    )


def for_this_system(words: Sequence[str], folder: Path) -> tuple[str, ...]:
    """Return a command of a bot.toml with its paths as this system writes them.

    Such a file is written on a contestant's system, and run on the organiser's too.
    """
    is_java = Path(words[0]).stem in _JAVA_TOOLS
    adapted = []
    for before, word in zip([None, *words], words, strict=False):
        if is_java and before in _CLASS_PATH_OPTIONS:
            word = os.pathsep.join(_CLASS_PATH_ENTRY.findall(word)).replace("\\", os.sep)
        elif (path := _WINDOWS_PATH.fullmatch(word)) and (
            # An argument such as a pattern may have backslashes too, and must keep them.
            before is None or os.path.exists(folder / path[1])  # noqa: PTH110 (never raises)
        ):
            word = word.replace("\\", os.sep)
        adapted.append(word)
    return tuple(adapted)
