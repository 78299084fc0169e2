"""One table of a TOML file, with a checked way to read each kind of value."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from arena.errors import ArenaError, did_you_mean
from arena.tournament.reading.refusals import quoted, within
from arena.tournament.reading.toml import BACKSLASH_HINT
from arena.tournament.reading.values import name_key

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
