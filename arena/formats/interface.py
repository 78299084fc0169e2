"""What every format is to the runner, the standings and `arena verify`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from arena.formats.deals import Deal, Members, Scheduled, deal, rotations_of
from arena.rules import Rules

if TYPE_CHECKING:
    from arena.formats.plan import Plan


class Series(NamedTuple):
    """Some games of one pairing, to be started in order."""

    variant: str
    members: Members
    numbers: range


class Format(Protocol):
    """It is told each result, and does no I/O: the same results always give the same answers."""

    @property
    def variants(self) -> Mapping[str, Rules]: ...

    @property
    def is_finished(self) -> bool: ...

    def due(self) -> Iterable[Series]:
        """All the games that can be played now, and have no result."""

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]:
        """Takes a result, and names the games that have become due through it."""

    def includes(self, game: Scheduled) -> bool:
        """Whether the game counts, as far as the results so far say."""

    def deal(self, seed: str, game: Scheduled, attempt: int) -> Deal:
        """The seats must not depend on the seed, so that they can be verified before its reveal."""

    def sharing_cards(self, game: Scheduled) -> range:
        """The numbers of the pairing's games that are dealt the cards of this one."""

    def rank(self, ratings: Mapping[str, float]) -> dict[str, int]:
        """Each bot's rank, best first. `ratings` has those of the bots that have played."""


class RoundFormat(ABC):
    """A `Format` that a tournament file can name, and that is stored and published."""

    def __init__(self, plan: "Plan") -> None:
        self.games_played = 0
        self.change_plan(plan)

    def change_plan(self, plan: "Plan") -> None:
        """Bots may come and go. The results so far are kept, and count if the new plan has them."""
        self.plan, self.variants = plan, {name: part.rules for name, part in plan.variants.items()}

    @property
    @abstractmethod
    def games_planned(self) -> int:
        """Those played, and the fewest that are still to come."""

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


def rank_by(figures: Mapping[str, float], bots: Iterable[str]) -> dict[str, int]:
    """The highest figure comes first. Equal figures share a rank, and bots with none the last."""
    order = sorted(bots, key=lambda bot: (-figures.get(bot, -math.inf), bot.casefold()))
    first_with: dict[float | None, int] = {}
    return {bot: first_with.setdefault(figures.get(bot), at) for at, bot in enumerate(order, 1)}
