"""Reads and writes all of an event loop's bot sockets together, between loop iterations.

With trio alone, each request would register its socket again, and under load would wake its task
twice. Here a socket stays in an epoll of our own, and trio waits on that epoll. A task may also
have its request held until the end of the iteration, so that the time which other tasks take in
that iteration is not charged to its bot.
"""

import select
import socket
from collections.abc import Awaitable

import outcome
import trio
from msgspec import Struct
from trio.lowlevel import Abort, RunVar, Task, current_task, reschedule, wait_task_rescheduled

# The most that one read takes. It is small, so that parsing a hostile reply delays no other bot.
READ_BYTES = 16 << 10


class NotSent(Exception):
    """The socket did not accept all of a held request. `rest` is what remains to be sent."""

    def __init__(self, rest: bytes) -> None:
        self.rest = rest


class Departure(Struct):
    """The time on trio's clock at which one iteration's held requests were sent.

    It is 0 until they have been sent.
    """

    at: float = 0.0


class Poller(trio.abc.Instrument):
    """The epoll of one event loop, which trio calls just before and after it waits for I/O.

    It is a trio instrument, because a task would read each reply one iteration later, and the bot
    would be charged for that time.
    """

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
        """Hold the request that this task sends next until the end of this loop iteration."""
        self._holder = current_task()
        return self._departure

    def holds(self, fd: int) -> bool:
        """Return whether a request that the current task sends on `fd` is to be held."""
        return fd in self._watched and self._holder is current_task()

    def read(self, fd: int, sock: socket.socket, held: bytes = b"") -> Awaitable[bytes]:
        """Wait until the socket is readable, and return or raise what `recv` does.

        A `held` request is sent first, and `NotSent` is raised if only part of it goes. If the
        server has closed the connection or sent unrequested bytes, the request is not sent and no
        bytes are returned.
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
        """Stop watching a socket. This must be called before the socket is closed."""
        if self._watched.pop(fd, None):
            self._epoll.unregister(fd)

    def _readable(self) -> dict[int, int]:
        return dict(self._epoll.poll(0, len(self._watched) + 1))

    def before_io_wait(self, timeout: float) -> None:
        """Send the held requests."""
        if self._holder is None:
            return
        readable, held = self._readable(), self._held
        self._departure.at = trio.current_time()
        self._holder, self._held, self._departure = None, {}, Departure()
        for fd, request in held.items():
            if fd in readable:
                self._wake_now(fd, outcome.Value(b""))
                continue
            try:
                sent = self._watched[fd].send(request)
            except OSError:
                sent = 0  # the task gets the same error when it sends the rest
            if sent < len(request):
                self._wake_now(fd, outcome.Error(NotSent(request[sent:])))

    def _wake_now(self, fd: int, result: "outcome.Outcome[bytes]") -> None:
        reschedule(self._waiting.pop(fd), result)
        # The loop has already chosen how long to sleep, so interrupt that sleep.
        trio.lowlevel.current_trio_token().run_sync_soon(lambda: None)

    def after_io_wait(self, timeout: float) -> None:
        """Read each readable socket, and wake the task that waits for it."""
        for fd in self._readable():
            if task := self._waiting.pop(fd, None):
                reschedule(task, outcome.capture(self._watched[fd].recv, READ_BYTES))
            else:
                self.forget(fd)  # no task will read it, so it would wake the loop for ever


_POLLER = RunVar[Poller | None]("poller", None)


def poller() -> Poller | None:
    """Return this event loop's poller, or None on a system without epoll (all but Linux)."""
    if _POLLER.get() is None and hasattr(select, "epoll"):
        _POLLER.set(Poller())
    return _POLLER.get()
