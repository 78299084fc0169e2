"""The runner's side of its workers, wherever they run."""

import math
from functools import partial
from typing import NamedTuple, TypeAlias

import trio

from arena.bots.entrant import Limits
from arena.bots.http.bot import ReadyBot
from arena.runner.dispatch import Worker
from arena.runner.messages import (
    HEARTBEAT_S,
    BotTried,
    Failed,
    Link,
    News,
    Order,
    Ready,
    Report,
    Setup,
    TryBot,
    receive_batch,
)
from arena.runner.worker import this_machine, work
from arena.system.addresses import is_loopback
from arena.system.child_process import Child, usable_cores
from arena.system.errors import ArenaError

_SILENT_BEATS = 30
_RESTARTS = 3


class WorkerJoined(NamedTuple):
    worker: Worker


class WorkerLost(NamedTuple):
    worker: Worker


PoolEvent: TypeAlias = WorkerJoined | WorkerLost | News
_Orders: TypeAlias = trio.MemorySendChannel[Order]


class WorkerPool:
    def __init__(self, limits: Limits, events: trio.MemorySendChannel[PoolEvent]) -> None:
        self._limits, self._events = limits, events
        self._orders: dict[Worker, _Orders] = {}
        self._tries: dict[tuple[Worker, str], trio.MemorySendChannel[str | None]] = {}
        # For each bot, the other machines that have tried it, and what stopped them.
        self._problems: dict[str, dict[str, str | None]] = {}
        self._here = this_machine()

    def order(self, worker: Worker, order: Order) -> None:
        """An order to a worker that was just lost is dropped: `WorkerLost` is on its way."""
        if worker in self._orders:
            self._orders[worker].send_nowait(order)

    async def run_here(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Plays in this process whatever no other worker can, which with no others is all."""
        worker = Worker("this process", "", fallback=True)
        orders, unsent = self._channel(sharing=1)
        self._join(worker, orders, self._here)
        task_status.started()
        await work(partial(receive_batch, unsent), lambda report: self._hear(worker, report))

    async def run_process(self, number: int, sharing: int, ready: trio.Event) -> None:
        for _ in range(1 + _RESTARTS):
            child: Child[list[Report]] = await Child.start(work.__module__, list[Report])
            try:
                await self.attend(f"worker {number}", child, sharing, ready)
            finally:
                await child.aclose(at_once=True)
        ready.set()

    async def attend(self, name: str, link: Link[Report], sharing: int, ready: trio.Event) -> None:
        """Keeps a worker supplied until it is lost. `sharing` workers share its machine's cores."""
        worker, silent_beats = Worker(name, ""), 0
        orders, unsent = self._channel(sharing)

        async def keep_sending() -> None:
            while True:
                await link.send(await receive_batch(unsent, HEARTBEAT_S))

        async def notice_silence() -> None:
            # Counted in beats, so that a stall of our own does not look like the worker's.
            nonlocal silent_beats
            while silent_beats < _SILENT_BEATS:
                await trio.sleep(HEARTBEAT_S)
                silent_beats += 1
            raise EOFError

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_sending)
                nursery.start_soon(notice_silence)
                while True:
                    for report in await link.receive():
                        if isinstance(report, Ready):
                            self._join(worker, orders, report.machine)
                            ready.set()
                        self._hear(worker, report)
                    silent_beats = 0
        except* EOFError:
            self._lose(worker)

    def _channel(self, sharing: int) -> tuple[_Orders, trio.MemoryReceiveChannel[Order]]:
        orders, unsent = trio.open_memory_channel[Order](math.inf)
        orders.send_nowait(Setup(self._limits, max(1, max(2, usable_cores()) // sharing)))
        return orders, unsent

    def _join(self, worker: Worker, orders: _Orders, machine: str) -> None:
        if worker in self._orders:
            raise EOFError  # it started afresh, and knows nothing of its games
        worker.machine = machine
        worker.barred = {bot for bot in self._problems if not self._reaches(worker, bot)}
        self._orders[worker] = orders
        self._events.send_nowait(WorkerJoined(worker))

    def _lose(self, worker: Worker) -> None:
        if self._orders.pop(worker, None):
            for (trying, _), answer in self._tries.items():
                if trying is worker:
                    answer.send_nowait("the worker was lost")
            self._events.send_nowait(WorkerLost(worker))

    def _hear(self, worker: Worker, report: Report) -> None:
        if isinstance(report, Failed):
            if report.is_bug:
                raise RuntimeError(f"{worker.name} failed:\n{report.text}")
            raise ArenaError(f"{worker.name}: {report.text}")
        if isinstance(report, BotTried):
            self._tries[worker, report.bot].send_nowait(report.problem)
        elif not isinstance(report, Ready):
            self._events.send_nowait(report)

    def _reaches(self, worker: Worker, bot: str) -> bool:
        tried = self._problems[bot]
        return worker.machine == self._here or tried.get(worker.machine, "untried") is None

    def untried_from(self, worker: Worker) -> list[str]:
        return [bot for bot in worker.barred if worker.machine not in self._problems[bot]]

    async def find_routes(self, ready: ReadyBot) -> str | None:
        """Bars a bot from the workers that cannot reach it. Returns a notice if there are any."""
        bot, failed = ready.name, {}
        tried = self._problems.setdefault(bot, {})
        for machine, worker in {each.machine: each for each in self._orders}.items():
            if machine != self._here and machine not in tried:
                tried[machine] = problem = await self._problem(worker, ready)
                if problem:
                    failed[worker.name] = problem
        for worker in self._orders:
            (worker.barred.discard if self._reaches(worker, bot) else worker.barred.add)(bot)
        if not failed:
            return None
        return (
            f"{bot} is out of reach of the remote {', '.join(failed)}: "
            f"{next(iter(failed.values()))}. Its games are played where it can be reached, "
            "if need be in this process."
        )

    async def _problem(self, worker: Worker, ready: ReadyBot) -> str | None:
        if ready.launched:
            return "it is launched on this machine, and listens only here"
        if ready.endpoint.relayed:
            return "it is connected to the site on this machine"
        if is_loopback(ready.endpoint.host):
            return "its URL names this machine's loopback address"
        if worker not in self._orders:
            return "the worker was lost"
        self._tries[worker, ready.name], answer = trio.open_memory_channel[str | None](math.inf)
        self.order(worker, TryBot(ready))
        return await answer.receive()
