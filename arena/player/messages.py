"""What the site and its player tell each other. Actions go through the organiser's file."""

from typing import Literal

from msgspec import Struct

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


class RoundStatus(Struct, frozen=True, kw_only=True):
    state: State
    is_started: bool = False
    is_closed: bool = False
    left_s: int | None = None
    trouble: str | None = None
    absent: dict[str, str] = {}  # each with the cause
    waking: list[str] = []
    present: list[str] = []  # when they were last called


class Status(Struct, frozen=True):
    rounds: dict[str, RoundStatus] = {}  # by slug
    lent: list[int] = []
    trouble: str | None = None
