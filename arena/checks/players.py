"""Who can sit at a table: a bot over HTTP, or the house's stand-in."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, cast

import msgspec
import trio
from msgspec.structs import replace

from arena.play.client import Answer, BotClient
from arena.play.entrant import Limits
from arena.play.host import Host
from arena.play.http.endpoint import Endpoint
from arena.play.http.reply import Reply
from arena.play.presence import Absent, Presence
from arena.play.record import GameRecord
from arena.play.referee import Referee
from arena.protocol.messages import Hello, MoveReply
from arena.rules import Rules
from arena.sdk import View
from arena.tournament.deals import Deal
from sample_bots import greedy


class Player(Protocol):
    """As much of a `BotClient` as the referee uses."""

    presence: Presence

    async def ask(self, body: bytes, deadline_s: float, *, scored: bool = True) -> Answer: ...


async def play(
    referee: Referee,
    dealt: Deal,
    rules: Rules,
    players: Sequence[Player],
    on_down: Callable[[str], object] = lambda _: None,
) -> GameRecord:
    clients = cast(Sequence[BotClient], players)
    return await referee.play(dealt.game, rules, dealt.key, clients, on_down)


class Stopped(Exception):
    """The game was given up between two requests, so no bot is left thinking."""


class Contender:
    """A bot that keeps its place when it has to be woken or started again."""

    presence: Presence

    def __init__(self, host: Host, referee: Referee) -> None:
        self.host = host
        self.stop_at = math.inf  # from this time on, `ask` raises `Stopped`
        self.version: str | None = None
        self._referee = referee
        self._client: BotClient | None = None

    async def wake(
        self, rules: Rules, limits: Limits, on_failure: Callable[[str], object] = lambda _: None
    ) -> None:
        await self.aclose()
        try:
            await self.connect(await self.host.wake(rules, limits, on_failure))
        except Absent as absence:
            # The log is a temporary file, gone by the time anyone reads this.
            raise Absent(str(absence).replace(f", {self.host.log},", "")) from None

    async def connect(self, presence: Presence, **changes: object) -> None:
        await self.aclose()
        self.presence = replace(presence, **changes)
        self.version = presence.hello.version
        self._client = self._referee.client(self.presence)

    async def ask(self, body: bytes, deadline_s: float, *, scored: bool = True) -> Answer:
        assert self._client is not None
        if scored and trio.current_time() >= self.stop_at:
            raise Stopped
        return await self._client.ask(body, deadline_s, scored=scored)

    async def aclose(self) -> None:
        """Closes its connections. The next request opens another."""
        if self._client is not None:
            await self._client.aclose()


class House:
    """The greedy sample bot, in this process: it needs no server and cannot be late."""

    presence = Presence(
        name="house", endpoint=Endpoint(url=""), hello=Hello(), concurrency=1, launched=False
    )

    async def ask(self, body: bytes, deadline_s: float, *, scored: bool = True) -> Answer:
        await trio.lowlevel.checkpoint()
        move = greedy.choose(msgspec.json.decode(body, type=View))
        return Answer(Reply(200, msgspec.json.encode(MoveReply(move))), 0.0)
