"""What a round consists of. It is published as plan.json, and all that `arena verify` goes by."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from arena.formats.deals import Deals, Members
from arena.formats.interface import RoundFormat
from arena.formats.knockout import Knockout
from arena.formats.ladder import Ladder
from arena.formats.match import PublishedMatch
from arena.formats.round_robin import RoundRobin
from arena.rules import Rules
from arena.stats.models import FIRST_MODEL, RatingModel

FormatName = Literal["round-robin", "gauntlet", "ladder", "knockout"]
PublishedFormat = FormatName | Literal["match"]  # that of `arena compare`, which no file can name
Ranking = Literal["results", "skill"]
_FORMATS: dict[PublishedFormat, type[RoundFormat]] = {
    "round-robin": RoundRobin,
    "gauntlet": RoundRobin,
    "ladder": Ladder,
    "knockout": Knockout,
    "match": PublishedMatch,
}


class VariantPlan(Struct, frozen=True, kw_only=True, dict=True):
    rules: Rules
    games: int  # of each pairing, or on a ladder of each version. Else 0
    tables: tuple[Members, ...] | None  # the selected pairings. None: all that the format has

    @cached_property
    def selected(self) -> frozenset[Members]:
        return frozenset(self.tables or ())


class Plan(Struct, frozen=True, kw_only=True, dict=True, omit_defaults=True):
    name: str
    deals: Deals
    bots: tuple[str, ...]  # sorted
    variants: dict[str, VariantPlan]
    rating_model: RatingModel = FIRST_MODEL  # that of a folder which names none
    format_name: PublishedFormat = field(default="round-robin", name="format")
    season: str | None = None  # the name of the one whose folder holds this round's
    challengers: tuple[str, ...] = ()  # of a gauntlet, sorted
    seeding: tuple[str, ...] = ()  # of a knockout: its bots, the top seed first
    best_of: int = 0
    pairs: int = 0  # of games, in a match
    closed: bool = False  # bots no longer come or go
    ended_early: bool = False  # it was closed with games left, which are never played
    analysis: bool = False
    ranking: Ranking = "results"

    def format(self) -> RoundFormat:
        """Its format, before any result."""
        return _FORMATS[self.format_name](self)

    @property
    def is_open_ladder(self) -> bool:
        return self.format_name == "ladder" and not self.closed

    @cached_property
    def entered(self) -> frozenset[str]:
        return frozenset(self.bots)

    def pairings(self, variant: str) -> Iterator[Members]:
        """Of a round robin or a gauntlet, like the next two."""
        part = self.variants[variant]
        if part.tables is not None:
            return iter(part.tables)
        every = itertools.combinations(self.bots, part.rules.players)
        return filter(self._has_challenger, every) if self.format_name == "gauntlet" else every

    def pairing_count(self, variant: str) -> int:
        part = self.variants[variant]
        if part.tables is not None:
            return len(part.tables)
        idle = len(self.bots) - len(self.challengers) if self.format_name == "gauntlet" else 0
        return math.comb(len(self.bots), part.rules.players) - math.comb(idle, part.rules.players)

    def has_pairing(self, variant: str, members: Members) -> bool:
        part = self.variants[variant]
        if part.tables is not None:
            return members in part.selected
        if self.format_name == "gauntlet" and not self._has_challenger(members):
            return False
        return len(self.entered.intersection(members)) == len(members) == part.rules.players

    def _has_challenger(self, members: Members) -> bool:
        return not self._challengers.isdisjoint(members)

    @cached_property
    def _challengers(self) -> frozenset[str]:
        return frozenset(self.challengers)
