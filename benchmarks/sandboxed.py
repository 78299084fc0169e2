"""Measures the time of a request to one launched bot, outside the sandbox and in it."""

import shutil
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import msgspec
import trio

from arena.bots.entrant import Launched, Limits
from arena.bots.http.bot import HttpBot
from arena.bots.supervisor import supervising
from arena.bots.waking import practice_game
from arena.rules import PRESETS
from arena.sandbox.spec import Sandbox

_PAIRS, _WARMING_S, _TIMED_S = 5, 0.8, 1.6
# Short, because a machine's speed drifts within a second. Any shorter, and the monitor would never
# come to rest, so that its work would slow the bot outside too.
_TURN_S = 0.1


async def request_seconds(delay_ms: int, pause_ms: int) -> list[tuple[float, float]]:
    """Return the median times outside and inside, for each of several pairs of processes.

    One pair would not do, because two processes of the same program differ in speed.
    """
    return [await _time_pair(delay_ms, pause_ms / 1000) for _ in range(_PAIRS)]


async def _time_pair(delay_ms: int, pause_s: float) -> tuple[float, float]:
    rules, command = PRESETS["classic"], ("node", "bot.js", "1", str(delay_ms), "$PORT")
    request = msgspec.json.encode(practice_game(rules).move_request(1000, 0))
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        shutil.copy(Path(__file__).with_name("bot.js"), folder)
        supervisors, bots = await stack.enter_async_context(supervising()), []
        for name, sandbox in (("outside", None), ("inside", Sandbox())):
            entrant = Launched(name=name, command=command, cwd=folder, sandbox=sandbox)
            ready = await supervisors.of(entrant).wake(rules, Limits())
            bots.append(await stack.enter_async_context(aclosing(HttpBot(ready))))
        await _take_turns(bots, request, 0, _WARMING_S)
        outside, inside = await _take_turns(bots, request, pause_s, _TIMED_S)
    return outside, inside


async def _take_turns(
    bots: list[HttpBot], request: bytes, pause_s: float, total_s: float
) -> list[float]:
    """Send requests to each bot in turn for `total_s`, and return each bot's median time."""
    seconds: dict[HttpBot, list[float]] = {bot: [] for bot in bots}
    end = time.perf_counter() + total_s
    while time.perf_counter() < end:
        for bot, own in seconds.items():
            turn_end = time.perf_counter() + _TURN_S
            while (start := time.perf_counter()) < turn_end:
                await bot.ask(request)
                own.append(time.perf_counter() - start)
                await trio.sleep(pause_s)
    return [statistics.median(own) for own in seconds.values()]
