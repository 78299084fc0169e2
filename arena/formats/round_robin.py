"""The round robin: each pairing plays the same number of games of each variant."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct

from arena.formats.deals import Deal, Deals, Members, Scheduled, deal, rotations_of
from arena.formats.interface import Series
from arena.rules import Rules
from arena.stats.ratings import FIRST_MODEL, RatingModel


class VariantPlan(Struct, frozen=True, kw_only=True, dict=True):
    rules: Rules
    games: int  # of each pairing
    tables: tuple[Members, ...] | None  # the selected pairings. None: every combination of bots

    @cached_property
    def selected(self) -> frozenset[Members]:
        return frozenset(self.tables or ())


class Plan(Struct, frozen=True, kw_only=True, dict=True):
    """Which games a round robin has. It is published as plan.json."""

    name: str
    deals: Deals
    bots: tuple[str, ...]  # sorted
    variants: dict[str, VariantPlan]
    rating_model: RatingModel = FIRST_MODEL  # that of a folder which names none

    def format(self) -> "RoundRobin":
        """Its format, before any result."""
        return RoundRobin(self)

    @cached_property
    def _entered(self) -> frozenset[str]:
        return frozenset(self.bots)

    def pairings(self, variant: str) -> Iterator[Members]:
        part = self.variants[variant]
        if part.tables is None:
            return itertools.combinations(self.bots, part.rules.players)
        return iter(part.tables)

    def pairing_count(self, variant: str) -> int:
        part = self.variants[variant]
        if part.tables is None:
            return math.comb(len(self.bots), part.rules.players)
        return len(part.tables)

    @cached_property
    def games_planned(self) -> int:
        return sum(self.pairing_count(name) * part.games for name, part in self.variants.items())

    def includes(self, game: Scheduled) -> bool:
        """Games of a removed bot or variant stay stored, and do not count."""
        part, members = self.variants.get(game.variant), game.members
        if part is None or not 0 <= game.number < part.games:
            return False
        if part.tables is None:
            return len(self._entered.intersection(members)) == len(members) == part.rules.players
        return members in part.selected


class RoundRobin:
    def __init__(self, plan: Plan) -> None:
        # A byte for each game of a pairing, which is 1 once it is played.
        self._played: dict[tuple[str, Members], bytearray] = {}
        self.change_plan(plan)

    def change_plan(self, plan: Plan) -> None:
        """Bots may come and go. The results so far are kept, and count if the new plan has them."""
        self.plan, self.variants = plan, {name: part.rules for name, part in plan.variants.items()}
        self.games_played = sum(
            played.count(1, 0, plan.variants[variant].games)
            for (variant, members), played in self._played.items()
            if plan.includes(Scheduled(variant, members, 0))
        )

    @property
    def is_finished(self) -> bool:
        return 0 < self.plan.games_planned == self.games_played

    def due(self) -> Iterator[Series]:
        for variant, part in self.plan.variants.items():
            for members in self.plan.pairings(variant):
                played = self._played.get((variant, members), b"").ljust(part.games, b"\0")
                for gap in re.finditer(b"\0+", played[: part.games]):
                    yield Series(variant, members, range(*gap.span()))

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]:
        played = self._played.setdefault((game.variant, game.members), bytearray())
        played += bytes(max(0, game.number + 1 - len(played)))
        self.games_played += self.includes(game) and not played[game.number]
        played[game.number] = 1
        return ()

    def includes(self, game: Scheduled) -> bool:
        return self.plan.includes(game)

    def deal(self, seed: str, game: Scheduled, attempt: int) -> Deal:
        return deal(seed, *game, attempt, paired=self.plan.deals == "paired")

    def sharing_cards(self, game: Scheduled) -> range:
        return rotations_of(game.number, len(game.members) if self.plan.deals == "paired" else 1)

    def rank(self, ratings: Mapping[str, float]) -> dict[str, int]:
        return rank_by(ratings, self.plan.bots)


def rank_by(figures: Mapping[str, float], bots: Iterable[str]) -> dict[str, int]:
    """The highest figure comes first. Equal figures share a rank, and bots with none the last."""
    order = sorted(bots, key=lambda bot: (-figures.get(bot, -math.inf), bot.casefold()))
    first_with: dict[float | None, int] = {}
    return {bot: first_with.setdefault(figures.get(bot), at) for at, bot in enumerate(order, 1)}
