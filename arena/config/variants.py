"""The `variants` list, and the `[variant.NAME]` tables that it can name."""

from collections.abc import Mapping
from typing import Any, get_args

from arena.config.toml import Section, below_a_table, choose
from arena.config.values import check_name
from arena.errors import ArenaError, did_you_mean, quoted, within
from arena.rules.variants import PRESETS, SETTINGS, Rules, Style, custom_rules
from arena.text import name_key

# `Rules` knows each setting's real range. This only keeps absurd numbers out of its messages.
_HUGE = 10**12


def preset_named(name: str) -> Rules:
    """The preset that `name` spells, whatever its case."""
    with within("variant"):
        return PRESETS[choose(name, PRESETS)]


def read_variants(top: Section) -> tuple[tuple[Rules, ...], tuple[str, ...]]:
    """The variants to play, and the names of those that are defined but not listed."""
    custom = _custom_variants(top.values.get("variant", {}))
    listed = _listed_variants(top, custom)
    return listed, tuple(rules.name for rules in custom.values() if rules not in listed)


def _listed_variants(top: Section, custom: Mapping[str, Rules]) -> tuple[Rules, ...]:
    if "variants" not in top:
        return (PRESETS["classic"],)
    names = top.texts("variants")
    chosen: dict[str, Rules] = {}
    with within("variants"):
        for name in names:
            rules = _variant_named(name, custom)
            if rules.name in chosen:
                raise ArenaError(f"{quoted(name)} is listed twice. Remove one.")
            chosen[rules.name] = rules
        if not chosen:
            raise ArenaError('the list is empty. Name at least one, as in variants = ["classic"]')
    return tuple(chosen.values())


def _variant_named(name: str, custom: Mapping[str, Rules]) -> Rules:
    if rules := custom.get(name_key(name)):
        return rules
    try:
        return preset_named(name)
    except ArenaError:
        hint = did_you_mean(name[:80], [*PRESETS, *(rules.name for rules in custom.values())])
        if "," in name:
            hint = 'Give each its own quotes, as in variants = ["classic", "short"]'
        raise ArenaError(
            f"{quoted(name)} is no preset and has no [variant] table. {hint}"
        ) from None


def _custom_variants(tables: Any) -> dict[str, Rules]:
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise ArenaError(
            'variant: choose variants with variants = ["classic"], '
            "and define your own in a table with a name, such as [variant.four-way]."
        )
    custom: dict[str, Rules] = {}
    for name, table in tables.items():
        with within(f"[variant.{name[:80]}]"):
            key = name_key(name := check_name(name))
            if key in PRESETS or key in custom:
                owner = "a preset" if key in PRESETS else "another variant"
                raise ArenaError(f"{owner} has this name, case aside. Choose one of its own.")
            custom[key] = _custom_variant(name, below_a_table(table, ("base", *SETTINGS)))
    return custom


def _custom_variant(name: str, table: Section) -> Rules:
    base = table.choice("base", PRESETS)
    if base is None:
        raise ArenaError('base is missing. Name the preset to start from, as in base = "classic"')
    settings = {key: _setting(table, key, PRESETS[base]) for key in SETTINGS if key in table}
    return custom_rules(name, base, **settings)


def _setting(table: Section, key: str, base: Rules) -> str | int | None:
    usual = getattr(base, key)
    if isinstance(usual, str):
        return table.choice(key, get_args(Style))
    if isinstance(usual, bool):
        return table.flag(key)
    return table.integer(key, usual, -_HUGE, _HUGE)
