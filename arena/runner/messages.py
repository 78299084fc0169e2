"""What the runner and a worker say to each other. Both ends run the same version."""

# MERGED:
# What a runner is told about how to play.

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias, TypeVar

import trio
from msgspec import Struct

from arena.bots.entrant import Limits
from arena.bots.http.bot import ReadyBot
from arena.formats.deals import Deal, Scheduled
from arena.referee.pacing import LinkWait, Pace, Wait
from arena.referee.record import GameRecord
from arena.rules import Rules

# Each end sends something this often, even if it is an empty list.
HEARTBEAT_S = 1.0


class Setup(Struct, tag=True):
    limits: Limits
    cores: int


class PlayGame(Struct, tag=True):
    """It holds the game's key, and never the secret."""

    deal: Deal
    rules: Rules
    bots: list[tuple[ReadyBot, int]]  # each with the slots that this worker holds
    paces: dict[str, Pace]  # of those that have had to wait, maybe at another worker


class TryBot(Struct, tag=True):
    bot: ReadyBot


class Ready(Struct, tag=True):
    machine: str


class Finished(Struct, tag=True):
    game: str
    record: GameRecord


class Interrupted(Struct, tag=True):
    """A game has no result, because a process of the arena's own failed on the way to a bot."""

    game: str
    bot: str
    failure: str


class BotDown(Struct, tag=True):
    bot: str


class Latencies(Struct, tag=True):
    latency: dict[str, float]  # each bot's mean since the last such report


class BotTried(Struct, tag=True):
    bot: str
    problem: str | None


class Failed(Struct, tag=True):
    text: str
    is_bug: bool


Order: TypeAlias = Setup | PlayGame | TryBot
News: TypeAlias = Finished | Interrupted | BotDown | Latencies | Wait | LinkWait
Report: TypeAlias = News | Ready | BotTried | Failed

_Message = TypeVar("_Message")


class Link(Protocol[_Message]):
    """Carries lists of messages. Both methods raise `EOFError` once the other end is gone."""

    async def send(self, message: object) -> None: ...

    async def receive(self) -> list[_Message]: ...


async def receive_batch(
    channel: trio.MemoryReceiveChannel[_Message], within_s: float = math.inf
) -> list[_Message]:
    """All that the channel holds, once it holds anything or the time is up."""
    batch = []
    with trio.move_on_after(within_s), suppress(trio.WouldBlock, trio.EndOfChannel):
        batch.append(await channel.receive())
        while True:
            batch.append(channel.receive_nowait())
    return batch


@dataclass(frozen=True, kw_only=True)
class RunnerSettings:
    limits: Limits
    seed: str
    # An absent bot's games wait for it. Or the run stops, and the games that finished since that
    # bot went down do not count.
    if_absent: Literal["wait", "stop"] = "wait"
    attempts: Mapping[Scheduled, int] = field(default_factory=dict)  # deals that were voided
    redeal_lost_games: bool = False  # bots have seen some of their cards
    workers: int = 1
    dask: str | None = None
    memory_mb: float = math.inf  # for all the launched bots that run at once
    names_logs: bool = False  # they outlast the command
    say: Callable[[str], object] = lambda _: None
