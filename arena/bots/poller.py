"""Reads and writes the sockets of one event loop together, between its turns.

With trio alone, each request would arm its socket anew, and in a crowd would wake its task twice.
Here a socket stays in an epoll of our own, and trio waits for that.
"""

import select
import socket
from collections.abc import Awaitable

import outcome
import trio
from msgspec import Struct
from trio.lowlevel import Abort, RunVar, Task, current_task, reschedule, wait_task_rescheduled

# Small enough that parsing one read of a hostile reply holds nobody up.
READ_BYTES = 16 << 10


class NotSent(Exception):
    """The socket did not take the whole of a held request at once."""

    def __init__(self, rest: bytes) -> None:
        self.rest = rest


class Departure(Struct):
    """When a turn's held requests were sent, on trio's clock. Until then it is 0."""

    at: float = 0.0


class Poller(trio.abc.Instrument):
    """It is no task, because then each reply would be on the clock for one more turn."""

    __slots__ = ("_departure", "_epoll", "_held", "_holder", "_waiting", "_watched")

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watched: dict[int, socket.socket] = {}
        self._waiting: dict[int, Task] = {}
        self._held: dict[int, bytes] = {}
        self._holder: Task | None = None
        self._departure = Departure()
        trio.lowlevel.add_instrument(self)
        trio.lowlevel.spawn_system_task(self._keep_waking_the_loop)

    async def _keep_waking_the_loop(self) -> None:
        with self._epoll:
            try:
                while True:
                    await trio.lowlevel.wait_readable(self._epoll)
            finally:
                trio.lowlevel.remove_instrument(self)
                self._watched.clear()

    def hold(self) -> Departure:
        """Asks that what this task sends in this turn be held until the turn's end."""
        self._holder = current_task()
        return self._departure

    def holds(self, fd: int) -> bool:
        return fd in self._watched and self._holder is current_task()

    def read(self, fd: int, sock: socket.socket, held: bytes = b"") -> Awaitable[bytes]:
        """Waits until the socket is readable, and returns or raises what `recv` does.

        A `held` request is sent first, or raises `NotSent`. If the server has closed the connection
        or sent something that nobody asked for, it is not sent, and no bytes are returned.
        """
        if self._watched.get(fd) is not sock:
            self._epoll.register(fd, select.EPOLLIN)
            self._watched[fd] = sock
        self._waiting[fd] = current_task()
        if held:
            self._held[fd] = held

        def stop_waiting(_: object) -> Abort:
            del self._waiting[fd]
            self._held.pop(fd, None)
            return Abort.SUCCEEDED

        return wait_task_rescheduled(stop_waiting)  # noqa: ASYNC105, as the caller awaits it

    def forget(self, fd: int) -> None:
        """Call it before the socket is closed."""
        if self._watched.pop(fd, None):
            self._epoll.unregister(fd)

    def _readable(self) -> dict[int, int]:
        return dict(self._epoll.poll(0, len(self._watched) + 1))

    def before_io_wait(self, timeout: float) -> None:
        if self._holder is None:
            return
        readable, held = self._readable(), self._held
        self._departure.at = trio.current_time()
        self._holder, self._held, self._departure = None, {}, Departure()
        for fd, request in held.items():
            if fd in readable:
                self._hand_back(fd, outcome.Value(b""))
                continue
            try:
                sent = self._watched[fd].send(request)
            except OSError:
                sent = 0  # the task meets the error again
            if sent < len(request):
                self._hand_back(fd, outcome.Error(NotSent(request[sent:])))

    def _hand_back(self, fd: int, result: "outcome.Outcome[bytes]") -> None:
        reschedule(self._waiting.pop(fd), result)
        # The loop has already decided how long it will sleep.
        trio.lowlevel.current_trio_token().run_sync_soon(lambda: None)

    def after_io_wait(self, timeout: float) -> None:
        for fd in self._readable():
            if task := self._waiting.pop(fd, None):
                reschedule(task, outcome.capture(self._watched[fd].recv, READ_BYTES))
            else:
                self.forget(fd)  # or the loop would spin


_POLLER = RunVar[Poller | None]("poller", None)


def poller() -> Poller | None:
    """This event loop's. Only Linux has epoll."""
    if _POLLER.get() is None and hasattr(select, "epoll"):
        _POLLER.set(Poller())
    return _POLLER.get()
