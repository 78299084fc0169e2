"""The coordinator's side of its workers, wherever they run."""

from collections.abc import Callable
from typing import Protocol

import trio

from arena.bots.entrant import Limits
from arena.bots.http.addresses import is_loopback
from arena.bots.waking import ReadyBot
from arena.child_process import Child
from arena.errors import ArenaError
from arena.referee.admission import usable_cores
from arena.runner.messages import (
    HEARTBEAT_S,
    BotTried,
    Failed,
    Link,
    News,
    Order,
    Outbox,
    Ready,
    Report,
    Setup,
    TryBot,
)
from arena.runner.slots import Worker
from arena.runner.worker import this_machine, work

_SILENT_BEATS = 30
_RESTARTS = 3


class Listener(Protocol):
    def worker_joined(self, worker: Worker) -> None: ...

    def worker_lost(self, worker: Worker) -> None: ...

    def reported(self, report: News) -> None: ...


class WorkerPool:
    def __init__(self, limits: Limits, listener: Listener, say: Callable[[str], object]) -> None:
        self._limits, self._listener, self._say = limits, listener, say
        self._outboxes: dict[Worker, Outbox[Order]] = {}
        self._probes: dict[tuple[Worker, str], Outbox[str | None]] = {}
        # For each bot, the other machines that have tried it, and what stopped them.
        self._problems: dict[str, dict[str, str | None]] = {}
        self._here = this_machine()

    def order(self, worker: Worker, order: Order) -> None:
        self._outboxes[worker].put(order)

    async def run_here(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Plays in this process whatever no other worker can, which with no others is all."""
        worker, outbox = Worker("this process", "", fallback=True), self._briefed(sharing=1)
        self._join(worker, outbox, self._here)
        task_status.started()
        await work(outbox.take, lambda report: self._hear(worker, report))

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
        worker, outbox, silent_beats = Worker(name, ""), self._briefed(sharing), 0

        async def keep_sending() -> None:
            while True:
                await link.send(await outbox.take(HEARTBEAT_S))

        async def mind_silence() -> None:
            # Counted in beats, so that a stall of our own does not look like the worker's.
            nonlocal silent_beats
            while silent_beats < _SILENT_BEATS:
                await trio.sleep(HEARTBEAT_S)
                silent_beats += 1
            raise EOFError

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_sending)
                nursery.start_soon(mind_silence)
                while True:
                    for report in await link.receive():
                        if isinstance(report, Ready):
                            self._join(worker, outbox, report.machine)
                            ready.set()
                        self._hear(worker, report)
                    silent_beats = 0
        except* EOFError:
            self._lose(worker)

    def _briefed(self, sharing: int) -> Outbox[Order]:
        outbox: Outbox[Order] = Outbox()
        outbox.put(Setup(self._limits, max(1, max(2, usable_cores()) // sharing)))
        return outbox

    def _join(self, worker: Worker, outbox: Outbox[Order], machine: str) -> None:
        if worker in self._outboxes:
            raise EOFError  # it started afresh, and knows nothing of its games
        worker.machine = machine
        worker.barred = {bot for bot in self._problems if not self._reaches(worker, bot)}
        self._outboxes[worker] = outbox
        self._listener.worker_joined(worker)

    def _lose(self, worker: Worker) -> None:
        if self._outboxes.pop(worker, None):
            for (probing, _), answer in self._probes.items():
                if probing is worker:
                    answer.put("the worker was lost")
            self._listener.worker_lost(worker)

    def _hear(self, worker: Worker, report: Report) -> None:
        if isinstance(report, Failed):
            if report.is_bug:
                raise RuntimeError(f"{worker.name} failed:\n{report.text}")
            raise ArenaError(f"{worker.name}: {report.text}")
        if isinstance(report, BotTried):
            self._probes[worker, report.bot].put(report.problem)
        elif not isinstance(report, Ready):
            self._listener.reported(report)

    def _reaches(self, worker: Worker, bot: str) -> bool:
        tried = self._problems[bot]
        return worker.machine == self._here or tried.get(worker.machine, "untried") is None

    def untried_from(self, worker: Worker) -> list[str]:
        return [bot for bot in worker.barred if worker.machine not in self._problems[bot]]

    async def find_routes(self, presence: ReadyBot) -> None:
        """Bars a bot from the workers that cannot reach it, or it would get their faults."""
        bot, failed = presence.name, {}
        tried = self._problems.setdefault(bot, {})
        for machine, worker in {each.machine: each for each in self._outboxes}.items():
            if machine != self._here and machine not in tried:
                tried[machine] = problem = await self._problem(worker, presence)
                if problem:
                    failed[worker.name] = problem
        for worker in self._outboxes:
            (worker.barred.discard if self._reaches(worker, bot) else worker.barred.add)(bot)
        if failed:
            self._say(
                f"{bot} is out of reach of the remote {', '.join(failed)}: "
                f"{next(iter(failed.values()))}. Its games are played where it can be reached, "
                "if need be in this process."
            )

    async def _problem(self, worker: Worker, presence: ReadyBot) -> str | None:
        if presence.launched:
            return "it is launched on this machine, and listens only here"
        if is_loopback(presence.endpoint.host):
            return "its URL names this machine's loopback address"
        if worker not in self._outboxes:
            return "the worker was lost"
        self._probes[worker, presence.name] = answer = Outbox[str | None]()
        self.order(worker, TryBot(presence))
        return (await answer.take())[0]
