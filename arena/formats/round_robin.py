"""Which games a tournament has. A game is named by its variant, its table and its number there."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypeAlias

from msgspec import Struct

from arena.config.model import Deals
from arena.rules import Rules

# The names of the bots that meet, sorted.
Members: TypeAlias = tuple[str, ...]


class VariantPlan(Struct, frozen=True, kw_only=True, dict=True):
    rules: Rules
    games: int  # at each table
    tables: tuple[Members, ...] | None  # None: every combination of bots

    @cached_property
    def selected(self) -> frozenset[Members]:
        return frozenset(self.tables or ())


class Plan(Struct, frozen=True, kw_only=True, dict=True):
    """Everything here is public."""

    name: str
    deals: Deals
    bots: tuple[str, ...]  # sorted
    variants: dict[str, VariantPlan]

    @cached_property
    def _entered(self) -> frozenset[str]:
        return frozenset(self.bots)

    def tables(self, variant: str) -> Iterator[Members]:
        part = self.variants[variant]
        if part.tables is None:
            return itertools.combinations(self.bots, part.rules.players)
        return iter(part.tables)

    def table_count(self, variant: str) -> int:
        part = self.variants[variant]
        if part.tables is None:
            return math.comb(len(self.bots), part.rules.players)
        return len(part.tables)

    @property
    def games_planned(self) -> int:
        return sum(self.table_count(name) * part.games for name, part in self.variants.items())

    def includes(self, variant: str, bots: Iterable[str], number: int) -> bool:
        """Whether a game counts. Those of a removed bot or variant stay stored, and do not."""
        part = self.variants.get(variant)
        if part is None or not 0 <= number < part.games:
            return False
        members = tuple(sorted(bots))
        if part.tables is None:
            return len(self._entered.intersection(members)) == len(members) == part.rules.players
        return members in part.selected
