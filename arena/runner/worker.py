"""A worker: it referees the games that it is sent, and reports each."""

import gc
import socket
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import trio

from arena.bots.http.connection import connect
from arena.bots.http.response import ExchangeFailed
from arena.bots.waking import ReadyBot
from arena.errors import ArenaError
from arena.event_loop import run_loop
from arena.parent_process import Parent
from arena.referee.player import BotClient
from arena.referee.referee import Referee, refereeing
from arena.runner.messages import (
    HEARTBEAT_S,
    BotDown,
    BotTried,
    Failed,
    Finished,
    Order,
    Outbox,
    Paces,
    PlayGame,
    Ready,
    Report,
    Setup,
    TryBot,
)

_PROBE_S, _PACES_S = 5.0, 0.2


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
    async with refereeing(setup.limits, cores=setup.cores) as referee, trio.open_nursery() as tasks:
        games = _Games(referee, report)
        tasks.start_soon(games.keep_reporting_paces)
        report(Ready(this_machine()))
        while True:
            for order in orders:
                if isinstance(order, PlayGame):
                    tasks.start_soon(games.play, order)
                elif isinstance(order, TryBot):
                    tasks.start_soon(_probe, order.presence, report)
            orders = await next_orders()


class _Games:
    def __init__(self, referee: Referee, report: Callable[[Report], object]) -> None:
        self._referee, self._report = referee, report
        self._clients: dict[str, tuple[BotClient, int]] = {}
        self._open: Counter[str] = Counter()

    async def play(self, order: PlayGame) -> None:
        job = order.job
        clients = {presence.name: self._client(presence, slots) for presence, slots in order.bots}
        self._open.update(clients.keys())
        try:
            record = await self._referee.play(
                job.game,
                job.rules,
                job.key,
                [clients.get(name) for name in job.seats],
                lambda name: self._report(BotDown(name)),
            )
        finally:
            self._open.subtract(clients.keys())
            # After its last game here, a bot's slots may go to another worker.
            for name, client in clients.items():
                if not self._open[name]:
                    await client.aclose()
        self._report(Finished(job.game, record))

    async def keep_reporting_paces(self) -> NoReturn:
        """A game can last minutes, which is too long to wait to learn that a bot is slow."""
        while True:
            await trio.sleep(_PACES_S)
            means = {
                name: client.take_mean_latency() for name, (client, _) in self._clients.items()
            }
            if latency := {name: mean for name, mean in means.items() if mean is not None}:
                self._report(Paces(latency))

    def _client(self, presence: ReadyBot, slots: int) -> BotClient:
        client, held = self._clients.get(presence.name, (None, 0))
        if client is None or held != slots or client.presence != presence:
            client = self._referee.client(presence, slots)
            self._clients[presence.name] = client, slots
        return client


async def _probe(presence: ReadyBot, report: Callable[[Report], object]) -> None:
    problem: str | None = "no connection came about"
    with trio.move_on_after(_PROBE_S):
        try:
            if not presence.endpoint.proxy:
                await (await connect(presence.endpoint)).aclose()
            problem = None
        except ExchangeFailed as failure:
            problem = failure.detail.partition(":")[0]
    report(BotTried(presence.name, problem))


def work_apart(receive: Callable[[], list[Order]], send: Callable[[list[Report]], object]) -> None:
    """Works for a coordinator elsewhere, until `receive` raises `EOFError`. Both calls block."""

    async def main() -> None:
        outbox: Outbox[Report] = Outbox()

        async def keep_reporting() -> None:
            while True:
                await trio.to_thread.run_sync(send, await outbox.take(HEARTBEAT_S))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_reporting)
            await work(lambda: trio.to_thread.run_sync(receive, abandon_on_cancel=True), outbox.put)

    try:
        with suppress(EOFError, KeyboardInterrupt):
            run_loop(main)
    except ArenaError as error:
        send([Failed(str(error), is_bug=False)])
    except Exception:
        send([Failed(traceback.format_exc(), is_bug=True)])


if __name__ == "__main__":
    gc.freeze()
    coordinator: Parent[list[Order]] = Parent(list[Order])
    work_apart(coordinator.receive, coordinator.send)
