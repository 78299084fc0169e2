"""What the site and its scheduler tell each other. Actions go through the organiser's file."""

from typing import Literal

from msgspec import Struct

from arena.lifecycle.machine import Phase
from arena.referee.record import PlayedGame
from arena.runner.reservations import Resource

# What the scheduler is doing about a round. It follows from the round's phase, and is not stored.
Activity = Literal[
    "unknown",  # the scheduler has yet to tell
    "waiting",  # for the organiser, or for its starts_at
    "unseeded",  # for the rounds before it
    "checking",  # for the checks of uploads that came in time
    "playing",
    "queued",  # behind another round
    "pausing",
    "paused",
    "idle",  # nothing can be played just now
    "finished",
    "reopened",
    "cancelled",
    "elsewhere",  # an `arena run` has it
    "error",
]


class Stop(Struct, frozen=True, tag=True):
    """Asks the scheduler to reveal its secret, publish and exit."""


class Requests(Struct, frozen=True, tag=True):
    """What the site wants of the scheduler. Each message also makes it read the files again."""

    reservations: dict[int, Resource]  # all that the site holds or waits for, by number
    retry: list[str]  # these bots may have come back or changed


class Showing(Struct, frozen=True):
    """A game of a stepped final, as the projector plays it out. Times are Unix times."""

    game: PlayedGame
    started_at: float
    move_ms: int
    ended_at: float | None = None

    @property
    def seconds(self) -> float:
        return len(self.game.moves.split()) * self.move_ms / 1000


class RoundStatus(Struct, frozen=True, kw_only=True):
    """How one round and its bots stand in the scheduler."""

    activity: Activity
    phase: Phase = "pending"
    is_started: bool = False  # it plays whenever it can
    left_s: int | None = None
    error: str | None = None
    absent: dict[str, str] = {}  # each with the cause
    forfeiting: list[str] = []
    waking: list[str] = []
    present: list[str] = []  # when they were last woken
    awaited_checks: list[str] = []
    is_stepping: bool = False
    showing: Showing | None = None


class Status(Struct, frozen=True):
    """All that the scheduler tells the site."""

    rounds: dict[str, RoundStatus] = {}  # by slug
    granted: list[int] = []  # the numbers of the reservations that may begin
    error: str | None = None
