"""What every format is to the runner, the standings and `arena verify`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from arena.formats.deals import Deal, Members, Scheduled
from arena.rules import Rules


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
