"""Runs an event loop so that Ctrl-C and SIGTERM unwind it in good order."""

import signal
import socket
import sys
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import trio

from arena.system.errors import ArenaError

_Result = TypeVar("_Result")
# Signals are ignored for this long after the first, because a terminal and a wrapper script may
# each pass on the same Ctrl-C.
_REPEATED_SIGNAL_S = 1.0
_THREADS_PER_HOST = 8


def run_loop(main: Callable[[], Awaitable[_Result]]) -> _Result:
    """Run `main` as `trio.run` does, but let a stop signal cancel it cleanly.

    After such a signal, `KeyboardInterrupt` is raised. A single exception is unwrapped from its
    exception groups, so that callers can catch it. If there are several, and each is an
    `ArenaError` or a `KeyboardInterrupt`, only the first is raised.
    """
    try:
        return trio.run(_until_signalled, main)
    except BaseExceptionGroup as group:
        errors = list(leaves(group))
        expected = all(isinstance(each, ArenaError | KeyboardInterrupt) for each in errors)
        if not expected and len(errors) > 1:
            raise
    raise errors[0]


async def _until_signalled(main: Callable[[], Awaitable[_Result]]) -> _Result:
    trio.socket.set_custom_hostname_resolver(_PerHostResolver())
    if threading.current_thread() is not threading.main_thread():
        return await main()
    working = trio.CancelScope()
    async with trio.open_nursery() as nursery:
        await nursery.start(_watch_signals, working)
        with working:
            result = await main()
        nursery.cancel_scope.cancel()
    if working.cancel_called:
        raise KeyboardInterrupt
    return result


def stop_signals() -> list[signal.Signals]:
    """Return the signals that ask for an orderly stop: Ctrl-C, `kill` and a closed terminal."""
    wanted = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        wanted.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores SIGHUP
        wanted.append(signal.SIGHUP)
    return wanted


async def _watch_signals(
    working: trio.CancelScope, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
) -> None:
    with trio.open_signal_receiver(*stop_signals()) as signals:
        task_status.started()
        await anext(signals)
        working.cancel()
        with trio.move_on_after(_REPEATED_SIGNAL_S):
            async for _ in signals:
                pass


def leaves(error: BaseException) -> Iterator[BaseException]:
    """Yield each exception in a nest of exception groups, or `error` itself if it is no group."""
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from leaves(each)
    else:
        yield error


class _PerHostResolver(trio.abc.HostnameResolver):
    """A DNS resolver with separate threads for each host.

    trio's own lookups share one pool of threads with each other and with the work on the results
    database, so one host whose lookups hang would stall everything.
    """

    def __init__(self) -> None:
        self._threads: dict[object, trio.CapacityLimiter] = defaultdict(
            partial(trio.CapacityLimiter, _THREADS_PER_HOST)
        )

    async def getaddrinfo(self, host: bytes | None, *query: Any, **options: Any) -> Any:
        lookup = partial(socket.getaddrinfo, host, *query, **options)
        threads = self._threads[host]
        return await trio.to_thread.run_sync(lookup, limiter=threads, abandon_on_cancel=True)

    async def getnameinfo(self, sockaddr: Any, flags: int) -> tuple[str, str]:
        return await trio.to_thread.run_sync(socket.getnameinfo, sockaddr, flags)
