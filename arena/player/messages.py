"""What the site and its player tell each other. Actions go through the organiser's file."""

from typing import Literal

from msgspec import Struct

from arena.referee.record import PlayedGame

CORES = ""  # in the place of a bot's name: all launched bots, and so the cores that they run on

State = Literal[
    "unknown",  # the player has yet to tell
    "waiting",  # for the organiser, or for its starts_at
    "unseeded",  # for the rounds before it
    "playing",
    "queued",  # behind another round
    "pausing",
    "paused",
    "idle",  # nothing can be played just now
    "finished",
    "elsewhere",  # an `arena run` has it
    "trouble",
]


class Wishes(Struct, frozen=True):
    """Each one also makes the player read the files again."""

    loans: dict[int, str]  # all that the site holds or waits for, by number: a bot, or `CORES`
    greet: list[str]  # these bots may have come back or changed


class Showing(Struct, frozen=True):
    """A game of a stepped final. Times are Unix times."""

    game: PlayedGame
    started_at: float
    move_ms: int
    ended_at: float | None = None

    @property
    def seconds(self) -> float:
        return len(self.game.moves.split()) * self.move_ms / 1000


class RoundStatus(Struct, frozen=True, kw_only=True):
    state: State
    is_started: bool = False
    is_closed: bool = False
    left_s: int | None = None
    trouble: str | None = None
    absent: dict[str, str] = {}  # each with the cause
    waking: list[str] = []
    present: list[str] = []  # when they were last called
    is_stepping: bool = False
    showing: Showing | None = None


class Status(Struct, frozen=True):
    rounds: dict[str, RoundStatus] = {}  # by slug
    lent: list[int] = []
    trouble: str | None = None
