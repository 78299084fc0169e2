"""What a round consists of. It is published as plan.json, and all that `arena verify` goes by."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from arena.formats.deals import Deals, Members, Scheduled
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
# Why a bot that has a row gets no more games. A team that withdrew early had games left to play.
# Once the round has finished without them it is "withdrawn-last", and ranks below the others.
Inactivity = Literal[
    "not-entered", "withdrawn", "withdrawn-without-bot", "withdrawn-early", "withdrawn-last"
]
WITHOUT_BOT = ("not-entered", "withdrawn-without-bot")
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
    inactive: dict[str, Inactivity] = {}  # by bot. Their played games count all the same
    replays: tuple[Scheduled, ...] = ()  # voided games that are due in spite of those last two
    ranks_idle_last: bool = False  # a bot that never made a move ranks below all that did
    analysis: bool = False
    ranking: Ranking = "results"

    def format(self) -> RoundFormat:
        """Its format, before any result."""
        return _FORMATS[self.format_name](self)

    @property
    def is_open_ladder(self) -> bool:
        return self.format_name == "ladder" and not self.closed

    @property
    def has_fixed_schedule(self) -> bool:
        """Whether its games are known from the start, so that some can be left unplayed."""
        return self.format_name in ("round-robin", "gauntlet")

    @cached_property
    def entered(self) -> frozenset[str]:
        return frozenset(self.bots)

    @cached_property
    def active(self) -> frozenset[str]:
        """The bots that still get games."""
        return self.entered - self.inactive.keys()

    @property
    def seated(self) -> tuple[str, ...]:
        """The bots among which pairings are selected. A withdrawal changes no other's pairings."""
        return tuple(bot for bot in self.bots if self.inactive.get(bot) not in WITHOUT_BOT)

    def pairings(self, variant: str) -> Iterator[Members]:
        """Yield the pairings between the active bots of a round robin or a gauntlet."""
        part = self.variants[variant]
        if part.tables is not None:
            return filter(self.active.issuperset, part.tables)
        every = itertools.combinations(sorted(self.active), part.rules.players)
        return filter(self._has_challenger, every) if self.format_name == "gauntlet" else every

    def pairing_count(self, variant: str) -> int:
        """Return how many pairings `pairings` yields."""
        part = self.variants[variant]
        if part.tables is not None:
            return sum(1 for _ in self.pairings(variant))
        seats = part.rules.players
        others = len(self.active - self._challengers) if self.format_name == "gauntlet" else 0
        return math.comb(len(self.active), seats) - math.comb(others, seats)

    def has_pairing(self, variant: str, members: Members) -> bool:
        """Return whether the games of this pairing count, even if one of its bots is inactive."""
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
