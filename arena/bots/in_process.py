"""A bot that is a Python function in the referee's own process."""

import math

import msgspec
import trio

from arena import sdk
from arena.bots.interface import BotFault, Reply
from arena.protocol.messages import Hello
from arena.sdk.bot import checked

_decode = msgspec.json.Decoder(sdk.View).decode


class InProcessBot:
    """The function holds up the event loop while it thinks, so it must be a quick one."""

    hello, concurrency, requests_per_minute = Hello(), 1, math.inf
    shares_cores, not_before = True, 0.0

    def __init__(self, name: str, choose: sdk.Bot) -> None:
        self.name, self._choose = name, choose

    async def ask(self, request: bytes) -> Reply:
        await trio.lowlevel.checkpoint()
        view = _decode(request)
        try:
            return Reply(checked(self._choose(view)))
        except Exception as error:
            raise BotFault("bad_reply", f"the function raised {error!r}") from error

    async def aclose(self) -> None:
        pass
