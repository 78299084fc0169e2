"""Parses TOML, and explains the slips that people make in it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from arena.errors import ArenaError
from arena.text import printable, shorten
from arena.tournament.reading.decoding import read_text

BACKSLASH_HINT = "In double quotes a backslash starts an escape: write / or use 'single quotes'."

# tomllib needs time and memory that grow with the square of a dotted key's parts.
_ENDLESS_KEY = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}"""
)
_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)
_HINTS = {
    r"[=\[,]\s*[“”„‘’«]|[“”‘’»]\s*\]?\s*$": 'Use straight quotes ("), not typographic ones.',
    r"^[^\"'#]*[\u00a0\u2000-\u200b\u202f\u3000]": (
        "The line holds a no-break or invisible space: retype its spaces."
    ),
    r'=[^\'#]*"[^"]*\\': BACKSLASH_HINT,
    r"(?i)=\s*(true|false|yes|no|on|off)\s*(#|$)": "Write true or false, in lower case.",
    r"^\s*(;|//)": "Start a comment with #.",
    r"^\s*[\w-]+\s*:": "Write key = value, with = and no colon.",
    r"=\s*\d[\d.,' ]*\w{0,7}\s*(#|$)": "Write a plain number, such as 1000, or put text in quotes.",
    r"=\s*\[?\s*[^\s\"'\[{#]": 'Put text in quotes, as in name = "Otters".',
    r"=\s*(#|$)": "Give the key a value, or remove the line.",
}


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    if endless := _ENDLESS_KEY.search(text):
        number = text.count("\n", 0, endless.start()) + 1
        raise ArenaError(f"line {number} has a name with over 64 dots. Shorten it.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ArenaError(_explain(str(error), text)) from None
    except RecursionError:
        raise ArenaError("brackets are nested too deeply. No key needs more than two.") from None
    except ValueError:
        raise ArenaError("a number has thousands of digits. Shorten it.") from None


def _explain(message: str, text: str) -> str:
    """The line itself is not shown, because it may hold a token."""
    position = _POSITION.fullmatch(message)
    problem = printable(shorten(position[1] if position else message, 120))
    lines = text.rstrip("\n").split("\n")
    number = min(int(position[2]), len(lines)) if position and position[2] else len(lines)
    return f"line {number} is not valid TOML ({problem}). {_hint(problem, lines[number - 1][:500])}"


def _hint(problem: str, line: str) -> str:
    if problem.startswith(("Cannot", "Duplicate")):
        return "Give each key and [table] once, and start each bot with a line [[bots]]."
    for pattern, hint in _HINTS.items():
        if re.search(pattern, line):
            return hint
    return "Check the quotes, commas and brackets on this line and those before it."
