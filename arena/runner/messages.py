"""What the coordinator and a worker say to each other. Both ends run the same version."""

import math
from typing import Generic, Protocol, TypeAlias, TypeVar

import trio
from msgspec import Struct

from arena.bots.entrant import Limits
from arena.bots.waking import ReadyBot
from arena.formats.round_robin import Members
from arena.referee.record import GameRecord
from arena.rules import Rules

# Each end sends something this often, even if it is an empty list.
HEARTBEAT_S = 1.0


class Job(Struct, frozen=True, kw_only=True):
    game: str  # its id
    rules: Rules
    seats: tuple[str, ...]
    number: int
    attempt: int
    key: bytes

    @property
    def members(self) -> Members:
        return tuple(sorted(self.seats))


class Setup(Struct, tag=True):
    limits: Limits
    cores: int


class PlayGame(Struct, tag=True):
    job: Job
    bots: list[tuple[ReadyBot, int]]  # each with the slots that this worker holds


class TryBot(Struct, tag=True):
    presence: ReadyBot


class Ready(Struct, tag=True):
    machine: str


class Finished(Struct, tag=True):
    game: str
    record: GameRecord


class BotDown(Struct, tag=True):
    bot: str


class Paces(Struct, tag=True):
    latency: dict[str, float]  # each bot's mean since the last such report


class BotTried(Struct, tag=True):
    bot: str
    problem: str | None


class Failed(Struct, tag=True):
    text: str
    is_bug: bool


Order: TypeAlias = Setup | PlayGame | TryBot
News: TypeAlias = Finished | BotDown | Paces
Report: TypeAlias = News | Ready | BotTried | Failed

_Message = TypeVar("_Message")


class Link(Protocol[_Message]):
    """Carries lists of messages. Both methods raise `EOFError` once the other end is gone."""

    async def send(self, message: object) -> None: ...

    async def receive(self) -> list[_Message]: ...


class Outbox(Generic[_Message]):
    """Takes messages without waiting, and sends them in batches."""

    def __init__(self) -> None:
        self._pending: list[_Message] = []
        self._filled = trio.Event()

    def put(self, message: _Message) -> None:
        self._pending.append(message)
        self._filled.set()

    async def take(self, within_s: float = math.inf) -> list[_Message]:
        with trio.move_on_after(within_s):
            await self._filled.wait()
        return self.take_nowait()

    def take_nowait(self) -> list[_Message]:
        batch, self._pending, self._filled = self._pending, [], trio.Event()
        return batch
