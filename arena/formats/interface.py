"""The interfaces through which the runner, the standings and `arena verify` use any format.

A pairing is the set of bots that meet in a game. A game becomes "public" once it is stored and
shows no cards of a game still to be played. To void a game is to annul it, so that it is played
again. An open-ended round, such as a ladder, plays on until it is closed. A round's "plan" lists
its format, bots, variants and settings.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from msgspec import Struct

from arena.formats.deals import Deal, Members, Scheduled, deal, rotations_of
from arena.formats.plan import Plan
from arena.rules import Rules


class Series(NamedTuple):
    """A run of consecutive games of one pairing and variant, which are started in order."""

    variant: str
    members: Members
    numbers: range


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A change in which bots, and which versions of them, are present in an open-ended round."""

    after: int  # how many games were public before this entry, including voided ones
    at: datetime
    # Each changed bot's version: None if it has gone away, and "" if it reports no version.
    versions: dict[str, str | None]
    closes: bool = False  # if true, these bots play the closing games, whatever their versions


@dataclass(eq=False)
class BracketMatch:
    """A match between two bots in a bracket. A first-stage match with one bot is a bye."""

    stage: int
    third_place: bool = False
    bots: list[str | None] = field(default_factory=lambda: [None, None])  # None: not known yet
    wins: list[int] = field(default_factory=lambda: [0, 0])
    games: int = 0
    winner: str | None = None
    both_forfeited: bool = False  # both bots forfeited the last game, which ended the match
    # The next match of the winner and of the loser, each with the side (0 or 1) that it takes.
    winner_to: "tuple[BracketMatch, int] | None" = None
    loser_to: "tuple[BracketMatch, int] | None" = None

    @property
    def members(self) -> Members:
        return tuple(sorted(filter(None, self.bots)))

    @property
    def is_bye(self) -> bool:
        return self.stage == 1 and None in self.bots

    @property
    def is_decided_by_seed(self) -> bool:
        """Whether the match ended with the wins level, so that the better seed went through."""
        return self.winner is not None and not self.is_bye and self.wins[0] == self.wins[1]


class Format(Protocol):
    """The schedule that a runner plays. It is given each result, and says which games are due.

    A format does no I/O, so the same results always give the same answers.
    """

    @property
    def variants(self) -> Mapping[str, Rules]: ...

    @property
    def is_finished(self) -> bool: ...

    def due(self) -> Iterable[Series]:
        """Return all the games that can be played now and have no result."""

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]:
        """Record the winning seats of a game, and return the games that this makes due."""

    def includes(self, game: Scheduled) -> bool:
        """Return whether the game is in the schedule, given the results so far."""

    def deal(self, seed: str, game: Scheduled, attempt: int) -> Deal:
        """Return the game's id, seats and shuffle key.

        The seats must not depend on the seed, so that they can be verified while it is secret.
        """

    def sharing_cards(self, game: Scheduled) -> range:
        """Return the numbers of the pairing's games that get the same cards as this one."""

    def rank(self, ratings: Mapping[str, float]) -> dict[str, int]:
        """Return each bot's rank, best first, given the ratings of the bots that have played."""


class RoundFormat(ABC):
    """The base class of each `Format` that is made from a plan, and is stored and published.

    The methods after `rank` have defaults that suit a format with no bracket and no entries.
    """

    # A bracket's matches in the order of play, and its number of stages.
    matches: Sequence[BracketMatch] = ()
    stages = 0
    # While this is set, a format with a bracket makes no other game due.
    only: Scheduled | None = None

    def __init__(self, plan: Plan) -> None:
        self.games_played = 0
        self.present: dict[str, str] = {}  # each present bot's version, according to the entries
        self.change_plan(plan)

    def change_plan(self, plan: Plan) -> None:
        """Adopt a changed plan.

        The results so far are kept, and count if the new plan includes them.
        """
        self.plan, self.variants = plan, {name: part.rules for name, part in plan.variants.items()}

    @property
    @abstractmethod
    def games_planned(self) -> int:
        """The number of games played, plus the fewest that are still to come."""

    @property
    @abstractmethod
    def is_finished(self) -> bool: ...

    @abstractmethod
    def due(self) -> Iterable[Series]: ...

    @abstractmethod
    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]: ...

    @abstractmethod
    def includes(self, game: Scheduled) -> bool: ...

    def deal(self, seed: str, game: Scheduled, attempt: int) -> Deal:
        return deal(seed, *game, attempt, paired=self.plan.deals == "paired")

    def sharing_cards(self, game: Scheduled) -> range:
        return rotations_of(game.number, len(game.members) if self.plan.deals == "paired" else 1)

    def rank(self, ratings: Mapping[str, float]) -> dict[str, int]:
        return rank_by(ratings, self.plan.bots)

    def describe(self) -> str:
        """Return a sentence on the format for the report of `arena verify`, or "" for none."""
        return ""

    def can_change_to(self, plan: Plan) -> bool:
        """Return whether `change_plan` can adopt `plan`. If not, create a new format for it."""
        keys = ("format_name", "seeding", "best_of", "variants")
        return all(getattr(self.plan, key) == getattr(plan, key) for key in keys)

    def unplayed_in(self, variant: str) -> int | None:
        """Return how many games of a variant are left, or None if that depends on results."""
        return None

    def can_replay(self, game: Scheduled) -> bool:
        """Return whether a played game would be played again if it were voided."""
        return True

    def is_owed_games(self, bot: str) -> bool:
        """Return whether the bot's latest version must play more games before it is replaced."""
        return False

    def enter(self, entry: Entry) -> None:
        """Apply an entry. Call this and `follow` in the order in which things became public."""
        return

    def follow(
        self, game: Scheduled, versions: Sequence[str | None] | None, winners: Collection[int]
    ) -> None:
        """Note that a game has become public, even a voided one.

        `versions` has the version of the bot in each seat.
        """
        return


def rank_by(figures: Mapping[str, float], bots: Iterable[str]) -> dict[str, int]:
    """Rank bots by their figures, the highest first.

    Bots with equal figures share a rank, and those with no figure share the last.
    """
    order = sorted(bots, key=lambda bot: (-figures.get(bot, -math.inf), bot.casefold()))
    first_with: dict[float | None, int] = {}
    return {bot: first_with.setdefault(figures.get(bot), at) for at, bot in enumerate(order, 1)}
