"""Brings bots up and keeps them up, whether they come by URL or must be launched."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import replace

from arena.bots.entrant import Entrant, Hosted, Limits
from arena.bots.http.endpoint import Endpoint
from arena.bots.keeper import CANNOT_START
from arena.bots.launch import end, free_port, launch, log_tail
from arena.bots.waking import Absent, ReadyBot, wake
from arena.errors import ArenaError
from arena.referee.admission import usable_cores
from arena.rules import Rules
from arena.text import file_stem

_MOST_CRASHES = 3  # in a row, without once being present
_RESTART_PAUSE_S = 0.2
# Bots start a few at a time, or none would be up within startup_s. One this slow makes way.
_HEAD_START_S = 2.0


@dataclass
class _Shared:
    nursery: trio.Nursery
    log_folder: Path
    secrets: frozenset[str]
    on_crash: Callable[[str], object]
    ports: set[int] = field(default_factory=set)
    starting: trio.Semaphore = field(default_factory=lambda: trio.Semaphore(2 * usable_cores()))


class BotSupervisor:
    def __init__(self, entrant: Entrant, shared: _Shared) -> None:
        self.entrant = entrant
        self.log = shared.log_folder / f"{file_stem(entrant.name)}.log"
        self._shared = shared
        self._process: trio.Process | None = None
        self._port = 0
        self._waking: trio.CancelScope | None = None

    async def wake(
        self, rules: Rules, limits: Limits, on_failure: Callable[[str], object] = lambda _: None
    ) -> ReadyBot:
        """Waits until the bot is present, or raises `Absent`. A dead or hung one is restarted."""
        if isinstance(self.entrant, Hosted):
            return await wake(self.entrant, Endpoint.of(self.entrant), rules, limits, on_failure)
        try:
            if self._process is not None:
                move_s = (limits.move_ms + limits.bank_ms) / 1000
                brief = replace(limits, startup_s=min(limits.startup_s, max(3.0, 3 * move_s)))
                with suppress(Absent):
                    if presence := await self._wake_while_running(rules, brief, on_failure):
                        return presence
            return await self._start(rules, limits, on_failure)
        except Absent as absence:
            await self._stop()
            raise Absent(absence.cause, log_tail(self.log)) from None

    async def _start(
        self, rules: Rules, limits: Limits, on_failure: Callable[[str], object]
    ) -> ReadyBot:
        for _ in range(_MOST_CRASHES):
            await self._stop()
            up = trio.Event()
            await self._shared.starting.acquire()
            self._shared.nursery.start_soon(self._make_way, up)
            try:
                process = await self._shared.nursery.start(self._run)
                if presence := await self._wake_while_running(rules, limits, on_failure):
                    return presence
            finally:
                up.set()
            if process.returncode == CANNOT_START:
                raise Absent("its command cannot be run")
            await trio.sleep(_RESTART_PAUSE_S)
        raise Absent(
            "its command keeps ending. It must listen on 127.0.0.1:$PORT, and survive both a GET "
            "with no body and a practice request"
        )

    async def _make_way(self, up: trio.Event) -> None:
        with trio.move_on_after(_HEAD_START_S):
            await up.wait()
        self._shared.starting.release()

    async def _wake_while_running(
        self, rules: Rules, limits: Limits, on_failure: Callable[[str], object]
    ) -> ReadyBot | None:
        """None if the process ends first."""
        try:
            with trio.CancelScope() as self._waking:
                if self._process is not None:
                    url = f"http://127.0.0.1:{self._port}/"
                    return await wake(
                        self.entrant,
                        Endpoint(url=url, token=self.entrant.token),
                        rules,
                        limits,
                        on_failure,
                    )
        finally:
            self._waking = None
        return None

    async def _run(
        self, task_status: trio.TaskStatus[trio.Process] = trio.TASK_STATUS_IGNORED
    ) -> None:
        shared = self._shared
        assert not isinstance(self.entrant, Hosted)
        try:
            shared.ports.discard(self._port)
            self._port = free_port(shared.ports)
            shared.ports.add(self._port)
            self._process = process = await launch(
                self.entrant, self._port, self.log, shared.secrets
            )
        except OSError as error:
            raise ArenaError(f"this machine cannot start {self.entrant.name}: {error}") from error
        try:
            task_status.started(process)
            await process.wait()
        finally:
            await end(process)
        if self._process is process:
            self._process = None
            if self._waking is not None:
                self._waking.cancel()
            else:
                shared.on_crash(self.entrant.name)

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            await end(process)


@asynccontextmanager
async def hosting(
    entrants: Sequence[Entrant],
    log_folder: Path,
    *,
    secrets: Iterable[str | None] = (),
    on_crash: Callable[[str], object] = lambda _: None,
) -> AsyncIterator[list[BotSupervisor]]:
    """A host for each entrant. Whatever they launch has ended by the time this is left.

    No launched bot inherits `secrets` or another's token. After `on_crash`, wake the bot again.
    """
    hidden = frozenset(filter(None, [*secrets, *(entrant.token for entrant in entrants)]))
    async with trio.open_nursery() as nursery:
        shared = _Shared(nursery, log_folder, hidden, on_crash)
        yield [BotSupervisor(entrant, shared) for entrant in entrants]
        nursery.cancel_scope.cancel()
