"""A worker: it referees the games that it is sent, and reports each."""

import gc
import math
import socket
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import trio

from arena.bots.http.bot import HttpBot, ReadyBot
from arena.bots.http.connection import connect
from arena.bots.interface import ArenaFailure, NoReply
from arena.referee.referee import Player, Referee, refereeing
from arena.runner.messages import (
    HEARTBEAT_S,
    BotDown,
    BotTried,
    Failed,
    Finished,
    Interrupted,
    Latencies,
    Order,
    PlayGame,
    Ready,
    Report,
    Setup,
    TryBot,
    receive_batch,
)
from arena.system.errors import ArenaError
from arena.system.event_loop import run_loop
from arena.system.parent_process import Parent

_TRY_S, _LATENCY_S = 5.0, 0.2


def this_machine() -> str:
    """Equal for processes that share 127.0.0.1, which containers on one host do not."""
    try:
        kernel = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{kernel} {Path('/proc/self/ns/net').readlink()}"
    except OSError:
        return socket.gethostname()


async def work(
    next_orders: Callable[[], Awaitable[list[Order]]], report: Callable[[Report], object]
) -> NoReturn:
    orders: list[Order] = []
    while not orders:
        orders = await next_orders()
    setup = orders.pop(0)
    assert isinstance(setup, Setup)
    async with (
        refereeing(setup.limits, cores=setup.cores, on_wait=report) as referee,
        trio.open_nursery() as tasks,
    ):
        games = _Games(referee, report)
        tasks.start_soon(games.keep_reporting_latency)
        report(Ready(this_machine()))
        while True:
            for order in orders:
                if isinstance(order, PlayGame):
                    tasks.start_soon(games.play, order)
                elif isinstance(order, TryBot):
                    tasks.start_soon(_try_bot, order.bot, report)
            orders = await next_orders()


class _Games:
    def __init__(self, referee: Referee, report: Callable[[Report], object]) -> None:
        self._referee, self._report = referee, report
        self._players: dict[str, tuple[Player, ReadyBot, int]] = {}
        self._open: Counter[str] = Counter()

    async def play(self, order: PlayGame) -> None:
        deal = order.deal
        players = {bot.name: self._player(bot, slots) for bot, slots in order.bots}
        for name, pace in order.paces.items():
            players[name].pacer.slow_to(pace)
        self._open.update(players.keys())
        report: Finished | Interrupted
        try:
            record = await self._referee.play(
                deal.game,
                order.rules,
                deal.key,
                [players.get(name) for name in deal.seats],
                lambda name: self._report(BotDown(name)),
            )
            report = Finished(deal.game, record)
        except ArenaFailure as failure:
            report = Interrupted(deal.game, failure.bot, failure.what)
        finally:
            self._open.subtract(players.keys())
            # After its last game here, a bot's slots may go to another worker.
            for name, player in players.items():
                if not self._open[name]:
                    await player.aclose()
        self._report(report)

    async def keep_reporting_latency(self) -> NoReturn:
        """A game can last minutes, which is too long to wait to learn that a bot is slow."""
        while True:
            await trio.sleep(_LATENCY_S)
            means = {
                name: player.take_mean_latency() for name, (player, *_) in self._players.items()
            }
            if latency := {name: mean for name, mean in means.items() if mean is not None}:
                self._report(Latencies(latency))

    def _player(self, bot: ReadyBot, slots: int) -> Player:
        if self._players.get(bot.name, ())[1:] != (bot, slots):
            self._players[bot.name] = self._referee.player(HttpBot(bot), slots), bot, slots
        return self._players[bot.name][0]


async def _try_bot(bot: ReadyBot, report: Callable[[Report], object]) -> None:
    problem: str | None = "no connection came about"
    with trio.move_on_after(_TRY_S):
        try:
            if not bot.endpoint.proxy:
                await (await connect(bot.endpoint)).aclose()
            problem = None
        except NoReply as failure:
            problem = failure.detail.partition(":")[0]
    report(BotTried(bot.name, problem))


def work_remotely(
    receive: Callable[[], list[Order]], send: Callable[[list[Report]], object]
) -> None:
    """Works for a runner elsewhere, until `receive` raises `EOFError`. Both calls block."""

    async def main() -> None:
        reports, unsent = trio.open_memory_channel[Report](math.inf)

        async def keep_reporting() -> None:
            while True:
                await trio.to_thread.run_sync(send, await receive_batch(unsent, HEARTBEAT_S))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_reporting)
            await work(
                lambda: trio.to_thread.run_sync(receive, abandon_on_cancel=True),
                reports.send_nowait,
            )

    try:
        with suppress(EOFError, KeyboardInterrupt):
            run_loop(main)
    except ArenaError as error:
        send([Failed(str(error), is_bug=False)])
    except Exception:
        send([Failed(traceback.format_exc(), is_bug=True)])


if __name__ == "__main__":
    gc.freeze()
    runner: Parent[list[Order]] = Parent(list[Order])
    work_remotely(runner.receive, runner.send)
