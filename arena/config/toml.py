"""Parses TOML, and explains the slips that people make in it."""

import os
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from arena.config.files import read_text
from arena.errors import ArenaError, did_you_mean, quoted, within
from arena.text import name_key, printable, shorten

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


TOP_KEYS = (
    *("name", "variants", "games", "max_tables", "deals", "seed", "roster", "bot_dirs", "ca_file"),
    *("variant", "limits", "bots", "registration"),
)
_KINDS = {
    bool: "true or false",
    int: "a number",
    float: "a decimal number",
    str: "text",
    list: "a list",
    dict: "a table",
}


class Section:
    """Refusals name the key and the kind of value found, never the value: it may be a secret."""

    def __init__(
        self, values: Any, keys: Collection[str], hints: Mapping[str, str] | None = None
    ) -> None:
        """`hints` has advice for keys that are known, but belong elsewhere."""
        if not isinstance(values, dict):
            raise ArenaError(f"this must be a table of key = value lines, not {_kind(values)}.")
        for key in values:
            if key not in keys:
                hint = (hints or {}).get(key) or did_you_mean(key[:80], keys)
                raise ArenaError(f"unknown key {quoted(key)}. {hint}")
        self.values: dict[str, Any] = values

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def at_most_one_of(self, *keys: str) -> str | None:
        given = [key for key in keys if key in self]
        if len(given) > 1:
            raise ArenaError(f"both {given[0]} and {given[1]} are given. Keep only one.")
        return given[0] if given else None

    def integer(self, key: str, default: int, least: int, most: int) -> int:
        value = self.values.get(key, default)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int:
            raise self.mistyped(key, "a whole number", str(default))
        _check_range(key, value, least, most)
        return value

    def number(self, key: str, default: float, least: float, most: float) -> float:
        value: float = self.values.get(key, default)
        if type(value) not in (int, float):
            raise self.mistyped(key, "a number", str(default))
        _check_range(key, value, least, most)
        return value

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.values[key], bool):
            raise self.mistyped(key, "true or false", "true")
        return value

    def text(self, key: str, check: Callable[[str], str] = str.strip) -> str | None:
        if (value := self.values.get(key)) is None:
            return None
        if not isinstance(value, str):
            raise self.mistyped(key, "text in quotes", '"..."')
        if not value.strip():
            raise ArenaError(f"{key} is empty. Give it a value, or remove the line.")
        with within(key):
            return check(value)

    def texts(self, key: str) -> list[str]:
        """A list of texts. A single one needs no brackets."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) and item.strip() for item in items):
            raise ArenaError(f'{key} must be a list of texts, none empty: {key} = ["...", "..."].')
        return [item.strip() for item in items]

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        return self.text(key, lambda word: choose(word, choices))

    def path(self, key: str, folder: Path) -> Path | None:
        text = self.text(key, check_path)
        return None if text is None else folder / text

    def secret(self, key: str, check: Callable[[str], str], *, needed: bool) -> str | None:
        """The value of `key`, or of the environment variable that `key`_env names."""
        variable_key = f"{key}_env"
        self.at_most_one_of(key, variable_key)
        variable = self.text(variable_key, _check_variable)
        if variable is None:
            return self.text(key, check)
        try:
            with within(f"{variable_key} {variable}"):
                if not (value := os.environ.get(variable, "")).strip():
                    raise ArenaError("this environment variable is not set, or is empty. Set it.")
                return check(value)
        except ArenaError:
            if needed:
                raise
            return None

    def mistyped(self, key: str, wanted: str, example: str) -> ArenaError:
        value = self.values[key]
        how = "without quotes, like" if isinstance(value, str) else "like"
        return ArenaError(
            f"{key} must be {wanted}, not {_kind(value)}. Write it {how} {key} = {example}"
        )


def below_a_table(values: Any, keys: Collection[str]) -> Section:
    """A table of the tournament file, into which TOML puts any key that is written after it."""
    hint = "It belongs at the top of the file: move it above the first [table]."
    return Section(values, keys, dict.fromkeys(TOP_KEYS, hint))


def choose(word: str, choices: Collection[str]) -> str:
    """The choice that `word` spells, whatever its case and separators."""
    spelt = re.sub(r"[\s_\u2010-\u2015-]+", "-", name_key(word))
    if spelt not in choices:
        raise ArenaError(f"{quoted(word)} is unknown. {did_you_mean(spelt[:80], choices)}")
    return spelt


def check_path(text: str) -> str:
    """A path that means the same on every system."""
    if re.search(r"[\x00-\x1f]", text):
        raise ArenaError(f"{quoted(text)} holds a control character. {BACKSLASH_HINT}")
    return os.path.expanduser(text.strip().replace("\\", "/"))  # noqa: PTH111 (never raises)


def _check_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,127}", text.strip(), re.ASCII):
        raise ArenaError("give the name of an environment variable, such as OTTERS_TOKEN, no $.")
    return text.strip()


def _check_range(key: str, value: float, least: float, most: float) -> None:
    if not value >= least:  # which also catches nan
        raise ArenaError(f"{key} must be at least {least:,}. Raise it.")
    if value > most:
        limit = "10 million" if most == 10_000_000 else f"{most:,}"
        raise ArenaError(f"{key} is over the limit of {limit}. Lower it.")


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "a date or time")
