"""What passes between a comparison and its workers."""

from typing import TypeAlias

from msgspec import Struct

from arena.bots.entrant import Function, Limits, Sample
from arena.formats.deals import Deal
from arena.protocol.messages import FaultKind
from arena.protocol.replies import Choice
from arena.referee.record import GameRecord
from arena.rules import Rules


class Load(Struct, tag=True):
    """The first order."""

    functions: list[Function]
    samples: list[Sample]
    limits: Limits
    journal: str
    watch_reading: bool


class Loaded(Struct, tag=True):
    versions: dict[str, str | None]
    files: list[str]  # that the functions have read, if that is watched


class Failed(Struct, tag=True):
    text: str
    is_bug: bool


class Answered(Struct, array_like=True):
    """A line of a worker's journal, from which its successor takes up the game if it is lost.

    While a function thinks, the last line is a number: the seconds that the function has.
    """

    seconds: float
    choice: Choice | None
    fault: tuple[FaultKind, str] | None = None


class Play(Struct, tag=True):
    deal: Deal
    rules: Rules
    servers: dict[str, bytes]  # each a `ReadyBot`, which only a worker that needs it imports
    so_far: list[Answered]


class Played(Struct, tag=True):
    record: GameRecord
    down: list[str]  # the bots that seem to be gone
    files: list[str]


class Interrupted(Struct, tag=True):
    """The game has no result, because the arena's own process that runs a server has failed."""

    bot: str
    failure: str


Report: TypeAlias = Loaded | Failed | Played | Interrupted


def timeout(deadline_s: float) -> tuple[FaultKind, str]:
    return "timeout", (
        f"the function did not return within {deadline_s * 1000:.0f} ms (move_ms plus the bank): "
        "answer sooner, and look for a loop that never ends"
    )
