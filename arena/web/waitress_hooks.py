"""Extends the waitress server with two things that it lacks.

A view can take over its request's socket, which is how the WebSocket of `arena connect` gets to the
relay, the process that serves such sockets. And a path can have its own limit on the size of a
body: waitress stores a whole body before any view sees it, and hangs up on a body that exceeds the
one limit it has for all paths, so that the sender may never see the refusal.
"""

import copy
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flask import request
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import WSGITask
from waitress.utilities import RequestEntityTooLarge

_TAKE_SOCKET = "arena.take_socket"
_MOST_DRAIN_S, _MOST_SILENT_S = 300.0, 20.0
_NOT_TAKEN = (
    "Nothing was stored. A large file is taken only at a team's current link, if the tournament "
    "takes uploads, and not too often. Go back, reload your team's page and try again."
)


class _Task(WSGITask):
    """A request whose view may take the socket, after which waitress writes nothing to it."""

    _is_taken = False

    def get_environment(self) -> Any:
        environ: Any = super().get_environment()
        environ[_TAKE_SOCKET] = self._take_socket
        return environ

    def _take_socket(self) -> socket.socket:
        self._is_taken = self.close_on_finish = True
        channel: Any = self.channel
        taken: socket.socket = channel.socket.dup()
        return taken

    def write(self, data: bytes) -> None:
        if not self._is_taken:
            super().write(data)


class HandoverChannel(HTTPChannel):
    """A waitress connection on which views can call `take_socket`."""

    task_class = _Task


def take_socket() -> socket.socket:
    """Return the current request's socket, for the caller to close. No response will be sent."""
    taken: socket.socket = request.environ[_TAKE_SOCKET]()
    return taken


class _Drain(wasyncore.dispatcher):
    """Discards what a client still sends after being answered, and then closes the connection.

    Closing a socket with unread data resets the connection, and the client loses the answer.
    """

    def __init__(self, connection: socket.socket, sockets: Any) -> None:
        self._started = self._last_read = time.monotonic()
        super().__init__(connection, sockets)

    def _is_overdue(self) -> bool:
        deadline = min(self._started + _MOST_DRAIN_S, self._last_read + _MOST_SILENT_S)
        return time.monotonic() > deadline

    def handle_read(self) -> None:
        self._last_read = time.monotonic()
        try:
            self.recv(1 << 18)  # `recv` closes the connection at the end of the data
        except OSError:
            self.close()

    # waitress's loop has no timers, but it calls `writable` at least once a second. So an overdue
    # connection claims to be writable, and `handle_write` then closes it.
    writable = _is_overdue

    def handle_write(self) -> None:
        self.close()

    handle_close = handle_expt = handle_write


def with_large_bodies(
    channel: type[HTTPChannel], most_bytes_for: Callable[[str], int | None]
) -> type[HTTPChannel]:
    """Return a kind of `channel` on which each path may have its own limit on bodies.

    `most_bytes_for` is asked about a path once the headers are in, if the body may be over the
    usual limit. A request that is over its path's own limit reaches the app without its body, so
    the app must refuse it by its Content-Length.
    """

    class Parser(HTTPRequestParser):
        """A request parser that applies the path's own limit on bodies."""

        path: str
        has_own_limit = is_body_unread = False

        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            usual: Any = self.adj
            is_large = self.chunked or self.content_length >= usual.max_request_body_size
            if is_large and (most_bytes := most_bytes_for(self.path)):
                self.adj, self.has_own_limit = copy.copy(usual), True
                self.adj.max_request_body_size = most_bytes + 1

        def received(self, data: bytes) -> int:
            consumed = super().received(data)
            if not isinstance(self.error, RequestEntityTooLarge):
                return consumed
            self.is_body_unread, self.expect_continue = True, False
            self.error = None if self.has_own_limit else RequestEntityTooLarge(_NOT_TAKEN)
            length = max(self.content_length, self.body_bytes_received)
            self.headers = {**self.headers, "CONTENT_LENGTH": str(length), "CONNECTION": "close"}
            return len(data)  # the rest is part of the body, and not a further request

    class Channel(channel):  # type: ignore[valid-type, misc]
        """A connection that discards an unread body before it closes."""

        parser_class = Parser
        _must_drain = False

        def service(self) -> None:
            self._must_drain |= self.requests[0].is_body_unread
            super().service()

        def handle_close(self) -> None:
            must_drain, self._must_drain = self._must_drain, False
            with suppress(OSError):
                if must_drain and self.connected:
                    self.socket.shutdown(socket.SHUT_WR)
                    _Drain(self.socket.dup(), self._map)
            super().handle_close()

    return Channel
