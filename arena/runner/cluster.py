"""This module runs the runner's workers on a dask.distributed cluster.

Each Dask worker runs one long task, which exchanges messages with the runner through two Dask
queues.
"""

import math
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
import trio

from arena import __version__
from arena.runner.messages import Failed, Report
from arena.runner.pool import WorkerPool
from arena.runner.worker import Requests, work_remotely
from arena.system.errors import ArenaError

_CONNECT_S, _FIRST_WORKER_S, _POLL_S = 10, 20, 0.5
_ABANDONED_S = 10  # after this long without a heartbeat, a worker stops by itself
_TASKS_PER_WORKER = 4  # the first task and its replacements

_Result = TypeVar("_Result")


async def _in_thread(call: Callable[..., _Result], *arguments: Any, **options: Any) -> _Result:
    """Run a blocking Dask call in a thread of its own, which is abandoned on cancellation."""
    return await trio.to_thread.run_sync(
        partial(call, *arguments, **options),
        abandon_on_cancel=True,
        limiter=trio.CapacityLimiter(math.inf),
    )


async def run_cluster(address: str, pool: WorkerPool, ready: trio.Event) -> None:
    """Keep a task running on every worker of the cluster, including those that join later.

    `ready` is set once the first workers can play.
    """
    try:
        import distributed
    except ImportError:
        raise ArenaError(
            '--dask needs the "dask" extra: in the checkout, run pip install ".[dask]"'
        ) from None
    try:
        client = await _in_thread(
            distributed.Client, address, timeout=_CONNECT_S, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise ArenaError(
            f"no Dask scheduler answers at {address} ({error}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    try:
        await _Cluster(address, client, pool).run(ready)
    finally:
        with trio.move_on_after(_CONNECT_S, shield=True), suppress(OSError):
            await _in_thread(client.close)


class _Cluster:
    """The tasks that one run has on a Dask cluster, by the address of each Dask worker."""

    def __init__(self, address: str, client: Any, pool: WorkerPool) -> None:
        self._address, self._client, self._pool = address, client, pool
        self._links: dict[str, _TaskLink] = {}
        self._tasks_started: dict[str, int] = {}

    async def run(self, ready: trio.Event) -> None:
        async with trio.open_nursery() as nursery:
            with trio.move_on_after(_FIRST_WORKER_S):
                while not await self._workers():  # noqa: ASYNC110, as Dask must be polled
                    await trio.sleep(_POLL_S)
            if not (starting := await self._start_tasks(nursery)):
                raise ArenaError(
                    f"the Dask cluster has no workers. Start one: dask worker {self._address}"
                )
            for each in starting:
                await each.wait()
            ready.set()
            while True:
                await trio.sleep(_POLL_S)
                await self._start_tasks(nursery)

    async def _workers(self) -> list[str]:
        try:
            return list(await _in_thread(self._client.nthreads))
        except Exception:  # Dask has no single error type for a scheduler that is gone
            return []

    async def _start_tasks(self, nursery: trio.Nursery) -> list[trio.Event]:
        """Start a task on each worker that has none, and return an event for each start."""
        workers, starting = await self._workers(), []
        for worker, link in self._links.items():
            if worker not in workers or link.has_ended():
                link.disconnect()
        for worker in workers:
            if worker not in self._links and self._tasks_started.get(worker, 0) < _TASKS_PER_WORKER:
                self._tasks_started[worker] = self._tasks_started.get(worker, 0) + 1
                self._links[worker] = _TaskLink(self._client, worker)
                host = worker.rpartition(":")[0]
                sharing = sum(other.rpartition(":")[0] == host for other in workers)
                starting.append(trio.Event())
                nursery.start_soon(self._drive, worker, sharing, starting[-1])
        return starting

    async def _drive(self, worker: str, sharing: int, ready: trio.Event) -> None:
        link = self._links[worker]
        try:
            await self._pool.drive(f"Dask worker {worker}", link, sharing, ready)
        finally:
            del self._links[worker]
            with trio.move_on_after(2, shield=True), suppress(EOFError):
                await link.aclose()
        ready.set()


class _TaskLink:
    """The `Link` to the task on one Dask worker. The first `send` submits that task."""

    def __init__(self, client: Any, worker: str) -> None:
        self._client, self._worker = client, worker
        self._name = f"arena-{uuid.uuid4().hex}"
        self._task: Any = None
        self._started = trio.Event()
        self._calls: set[trio.CancelScope] = set()
        self._is_disconnected = False

    def _start(self) -> None:
        from distributed import Queue

        # Dask pickles a local function by value, so the Dask scheduler need not have this package.
        def task(name: str, version: str, refusal: bytes) -> None:
            from distributed import Queue, get_client

            try:
                from arena import __version__ as installed
            except ImportError:
                installed = ""
            if installed == version:
                serve_queues(name)
            else:
                Queue(f"{name}-reports", get_client()).put(refusal)

        advice = f"it lacks skipbo-arena {__version__}. Install that version on every worker."
        refusal = msgspec.msgpack.encode([Failed(advice, is_bug=False)])
        self._requests = Queue(f"{self._name}-requests", self._client)
        self._reports = Queue(f"{self._name}-reports", self._client)
        self._task = self._client.submit(
            task, self._name, __version__, refusal, key=self._name, workers=[self._worker]
        )

    def has_ended(self) -> bool:
        """Return whether Dask says that the task has failed.

        A task that ends in any other way reports why, or misses its heartbeats.
        """
        return self._task is not None and self._task.status in ("error", "cancelled", "lost")

    def disconnect(self) -> None:
        """Make the calls in progress, and all later ones, raise `EOFError`."""
        self._is_disconnected = True
        for call in self._calls:
            call.cancel()

    async def _call(self, call: Callable[..., Any], *arguments: Any) -> Any:
        with trio.CancelScope() as scope:
            self._calls.add(scope)
            try:
                if not self._is_disconnected:
                    return await _in_thread(call, *arguments)
            except Exception as error:
                raise EOFError from error
            finally:
                self._calls.remove(scope)
        raise EOFError

    async def send(self, message: object) -> None:
        if not self._started.is_set():
            await self._call(self._start)
            self._started.set()
        await self._call(self._requests.put, msgspec.msgpack.encode(message))

    async def receive(self) -> list[Report]:
        await self._started.wait()
        return msgspec.msgpack.decode(await self._call(self._reports.get), type=list[Report])

    async def aclose(self) -> None:
        if self._task is not None:
            self._is_disconnected = False
            await self._call(self._stop_task)

    def _stop_task(self) -> None:
        self._requests.put(b"")
        self._reports.put(msgspec.msgpack.encode([]))  # frees the thread that waits for a report
        self._task.cancel()


def serve_queues(name: str) -> None:
    """Run a worker on the two queues with this name. This is the body of each Dask task."""
    from distributed import Queue, get_client, secede

    client = get_client()
    requests, reports = Queue(f"{name}-requests", client), Queue(f"{name}-reports", client)
    secede()  # this task lasts the whole run, so it must not occupy one of Dask's threads

    def receive() -> Requests:
        with suppress(OSError):
            if content := requests.get(timeout=_ABANDONED_S):
                return msgspec.msgpack.decode(content, type=Requests)
        raise EOFError

    work_remotely(receive, lambda batch: reports.put(msgspec.msgpack.encode(batch)))
