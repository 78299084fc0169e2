"""What every kind of bot is to the referee: a request goes in, and a reply or a fault comes out."""

import math
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from arena.protocol.messages import FaultKind, Hello
from arena.protocol.replies import Choice
from arena.system.errors import ArenaError

EVIDENCE_BYTES = 1024
# How often one bot's game or build is begun again after a process of the arena has failed.
MOST_ARENA_FAILURES = 3


class Reply(Struct, gc=False):
    choice: Choice
    received: bytes = b""  # the evidence, should the choice be illegal


class BotFault(Exception):
    """A bot's mistake. Nothing else is ever held against a bot."""

    off_clock_s = 0.0  # time that went into collecting the evidence
    waited_s = 0.0  # for a timeout, how long the referee waited
    out_of_reach = False  # the bot itself did not answer, as in an outage
    rate_limited = False
    retry_after_s: float | None = None

    def __init__(self, kind: FaultKind, detail: str, received: bytes = b"") -> None:
        super().__init__(detail)
        self.kind, self.detail, self.received = kind, detail, received[:EVIDENCE_BYTES]


class NoReply(BotFault):
    """No whole reply came. A stall of the referee's own can cause that too."""

    def __init__(self, kind: FaultKind, detail: str, received: bytes = b"") -> None:
        super().__init__(kind, detail, received)
        self.out_of_reach = kind != "bad_reply"


class OutOfResources(NoReply):
    """The referee's own machine could not send the request, so no bot is to blame."""


class Undelivered(NoReply):
    """A connected bot's link is down, and the request has not left this machine."""


class ArenaFailure(ArenaError):
    """A process of the arena's own has failed between the referee and a bot."""

    def __init__(self, bot: str, what: str) -> None:
        super().__init__(f"{what}. That is no fault of {bot}. Run the command again.")
        self.bot, self.what = bot, what


class Route(NamedTuple):
    """The state of the arena's own processes between the referee and a bot."""

    failure: str | None = None  # a clause that says which of them has failed
    may_recover: bool = False  # the bot can outlive that process, so a game may wait for it
    link_up_s: float = math.inf  # how long a connected bot's link has been up without a break


@runtime_checkable
class Mediated(Protocol):
    """A bot that may be reached through a process of the arena's own."""

    async def inspect_route(self) -> Route:
        """Ask that process whether it works."""


class Bot(Protocol):
    """It knows nothing of clocks: whoever asks it times it, and cancels it."""

    name: str
    hello: Hello
    concurrency: int
    requests_per_minute: float  # infinite if it has no limit
    shares_cores: bool  # it thinks on the referee's machine
    not_before: float  # on trio's clock: the next request waits until then, off the bot's clock

    async def ask(self, request: bytes) -> Reply:
        """Answers a message of the protocol, or raises `BotFault`."""

    async def aclose(self) -> None:
        """Lets go of whatever no request is using. The bot can still be asked afterwards."""
