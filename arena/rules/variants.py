"""The variants of the game: the settings that define one, their checks, and the presets.

A *preset* is a variant that comes with the arena. docs/reference/rules.md explains each setting.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from arena.system.errors import ArenaError, did_you_mean

Style = Literal["discard-one", "discard-all", "stacks"]

MAX_CARDS = 1000
_LEAST = {
    "top": 1,
    "copies": 1,
    "wilds": 0,
    "stock": 1,
    "hand": 0,
    "discard_piles": 1,
    "players": 2,
    "building_piles": 1,
    "max_turns": 1,
}
_MOST = {"players": 6, "building_piles": MAX_CARDS, "max_turns": 1_000_000_000}


class RulesError(ArenaError, ValueError):
    """An error for settings that make no playable game."""


class Rules(Struct, frozen=True, cache_hash=True, kw_only=True):
    """A variant: its name and its twelve settings."""

    name: str
    top: int
    copies: int
    wilds: int
    stock: int
    hand: int
    discard_piles: int
    style: Style
    must_play: bool
    players: int = 2
    building_piles: int = 4
    stock_first: bool = False
    max_turns: int = 1000

    def __post_init__(self) -> None:
        self._check_each_setting()
        if (self.hand == 0) != (self.style == "stacks"):
            raise RulesError(
                f'hand is {self.hand} and style is "{self.style}": '
                'hand must be 0 exactly when style is "stacks"'
            )
        if self.cards > MAX_CARDS:
            raise RulesError(
                f"top * copies + wilds makes {self.cards:,} cards: the limit is {MAX_CARDS:,} cards"
            )
        needed = self.players * (self.stock + max(self.hand, self.discard_piles))
        if self.cards < needed:
            raise RulesError(
                f"{self.players} players with a stock of {self.stock} need {needed:,} cards, and "
                f"the deck has {self.cards}: lower stock or players, or raise copies"
            )

    def _check_each_setting(self) -> None:
        for setting, least in _LEAST.items():
            value = getattr(self, setting)
            if type(value) is not int:
                raise RulesError(f"{setting} must be a whole number, not {value!r}")
            if value < least:
                raise RulesError(f"{setting} must be at least {least}, not {value}")
            if value > _MOST.get(setting, value):
                raise RulesError(f"{setting} must be at most {_MOST[setting]:,}, not {value}")
        for setting in ("must_play", "stock_first"):
            if not isinstance(value := getattr(self, setting), bool):
                raise RulesError(f"{setting} must be true or false, not {value!r}")
        if self.style not in _STYLES:
            raise RulesError(
                f"style {self.style!r} is unknown. {did_you_mean(str(self.style), _STYLES)}"
            )

    @property
    def cards(self) -> int:
        """The number of cards in the deck."""
        return self.top * self.copies + self.wilds

    def deck(self) -> list[int]:
        """Return every card in ascending order, so the wilds come first."""
        return [0] * self.wilds + sorted([*range(1, self.top + 1)] * self.copies)


_STYLES = get_args(Style)
SETTINGS = tuple(field for field in Rules.__struct_fields__ if field != "name")

_CLASSIC = Rules(
    name="classic",
    top=12,
    copies=12,
    wilds=18,
    stock=30,
    hand=5,
    discard_piles=4,
    style="discard-one",
    must_play=False,
)
_JUNIOR = Rules(
    name="junior-1",
    top=10,
    copies=9,
    wilds=22,
    stock=10,
    hand=0,
    discard_piles=3,
    style="stacks",
    must_play=True,
)


def _changed(rules: Rules, **changes: Any) -> Rules:
    return Rules(**structs.asdict(rules) | changes)


PRESETS: Mapping[str, Rules] = MappingProxyType(
    {
        "classic": _CLASSIC,
        "short": _changed(_CLASSIC, name="short", stock=10),
        "junior-1": _JUNIOR,
        "junior-2": _changed(_JUNIOR, name="junior-2", hand=3, style="discard-all"),
        "junior-96": _changed(_JUNIOR, name="junior-96", copies=8, wilds=16),
    }
)


def custom_rules(name: str, base: str, **settings: Any) -> Rules:
    """Return the preset `base` under another name, with some settings overridden."""
    if base not in PRESETS:
        raise RulesError(f'base "{base}" is no preset. {did_you_mean(base, PRESETS)}')
    for setting in settings:
        if setting not in SETTINGS:
            raise RulesError(f'"{setting}" is no setting. {did_you_mean(setting, SETTINGS)}')
    if base == "classic" and settings.get("players") in (5, 6):
        settings.setdefault("stock", 20)
    return _changed(PRESETS[base], name=name, **settings)
