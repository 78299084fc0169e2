"""The time of a request to one launched bot, outside the sandbox and in it."""

import shutil
import statistics
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import msgspec
import trio

from arena.bots.entrant import Launched, Limits, Sandbox
from arena.bots.http.bot import HttpBot
from arena.bots.supervisor import supervising
from arena.bots.waking import practice_game
from arena.rules import PRESETS

_ROUNDS, _ROUND_S = 8, 0.5


async def request_seconds(delay_ms: int, pause_ms: int) -> tuple[float, float]:
    """The medians. The two bots take turns, so that both meet the same machine."""
    rules, limits = PRESETS["classic"], Limits()
    request = msgspec.json.encode(practice_game(rules).move_request(1000, 0))
    command = ("node", "bot.js", "1", str(delay_ms), "$PORT")
    seconds: dict[Sandbox | None, list[float]] = {None: [], Sandbox(): []}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("bot.js"), folder)
        async with supervising() as supervisors:
            for number in range(_ROUNDS):
                for sandbox, own in seconds.items():
                    # A fresh process each round, because two of one program differ in speed.
                    name = f"{number} {bool(sandbox)}"
                    entrant = Launched(name=name, command=command, cwd=folder, sandbox=sandbox)
                    ready = await supervisors.of(entrant).wake(rules, limits)
                    async with aclosing(HttpBot(ready)) as bot:
                        await _timed(bot, request, 0)  # warms it up
                        own += await _timed(bot, request, pause_ms / 1000)
    plain, boxed = map(statistics.median, seconds.values())
    return plain, boxed


async def _timed(bot: HttpBot, request: bytes, pause_s: float) -> list[float]:
    seconds, end = [], time.perf_counter() + _ROUND_S
    while (start := time.perf_counter()) < end:
        await bot.ask(request)
        seconds.append(time.perf_counter() - start)
        await trio.sleep(pause_s)
    return seconds
