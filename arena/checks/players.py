"""Who can sit at a table: a bot over HTTP, or the house's stand-in."""

import math
from collections.abc import Callable

import msgspec
import trio
from msgspec.structs import replace

from arena.bots.entrant import Limits
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.response import Response
from arena.bots.supervisor import BotSupervisor
from arena.bots.waking import ReadyBot
from arena.protocol.messages import Hello, MoveReply
from arena.referee.player import Answer, BotClient
from arena.referee.referee import Referee
from arena.rules import Rules
from arena.sdk import View
from sample_bots import greedy


class Stopped(Exception):
    """The game was given up between two requests, so no bot is left thinking."""


class Contender:
    """A bot that keeps its place when it has to be woken or started again."""

    presence: ReadyBot

    def __init__(self, host: BotSupervisor, referee: Referee) -> None:
        self.host = host
        self.stop_at = math.inf  # from this time on, `ask` raises `Stopped`
        self.version: str | None = None
        self._referee = referee
        self._client: BotClient | None = None

    async def wake(
        self, rules: Rules, limits: Limits, on_failure: Callable[[str], object] = lambda _: None
    ) -> None:
        await self.aclose()
        await self.connect(await self.host.wake(rules, limits, on_failure))

    async def connect(self, presence: ReadyBot, **changes: object) -> None:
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

    presence = ReadyBot(
        name="house", endpoint=Endpoint(url=""), hello=Hello(), concurrency=1, launched=False
    )

    async def ask(self, body: bytes, deadline_s: float, *, scored: bool = True) -> Answer:
        await trio.lowlevel.checkpoint()
        move = greedy.choose(msgspec.json.decode(body, type=View))
        return Answer(Response(200, msgspec.json.encode(MoveReply(move))), 0.0)
