"""Starts the relay, and hands it sockets. In a process of its own, it never waits for a page."""

import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec import Struct

from arena.bots.http.relayed import Access
from arena.system.child_process import PACKAGE_ROOT
from arena.system.errors import ArenaError
from arena.system.parent_process import apart, framed, unframed


class Adopt(Struct, tag=True):
    """A team's new link, which takes the place of any other."""

    team: int
    client: str
    acceptance: bytes  # the response that ends the WebSocket's handshake
    shared: bytes  # the socket, on Windows. Elsewhere it comes over a Unix socket.


class Tell(Struct, tag=True):
    team: int
    client: str
    message: bytes
    is_last: bool = False


Order: TypeAlias = Adopt | Tell


class Started(Struct):
    """The relay's first message."""

    access: Access
    pid: int  # `Popen.pid` is that of a launcher if Python runs in a venv on Windows


class Presence(Struct):
    """Tells the site that a team's link has come up or gone down."""

    team: int
    is_connected: bool


class RelayProcess:
    """The site's end, for one thread at a time. The relay ends when this process does."""

    def __init__(self, access_file: Path) -> None:
        self.access_file = access_file
        self.connected: set[int] = set()
        self._sockets, theirs = socket.socketpair()
        inherited = () if sys.platform == "win32" else (theirs.fileno(),)
        try:
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-m", "arena.bots.relay.server", *map(str, inherited)],
                    cwd=PACKAGE_ROOT,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    pass_fds=inherited,
                    **apart(),
                )
            assert self._process.stdin is not None and self._process.stdout is not None
            self._input, messages = self._process.stdin, unframed(self._process.stdout)
            started = msgspec.msgpack.decode(next(messages), type=Started)
        except (OSError, StopIteration) as error:
            raise ArenaError(f"this machine cannot start the relay: {error}") from error
        self._pid = started.pid
        try:
            started.access.save(access_file)
        except ArenaError:
            self.close()
            raise
        threading.Thread(target=self._follow, args=[messages], daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def adopt(self, team: int, client: str, sock: socket.socket, acceptance: bytes) -> None:
        with suppress(OSError):  # if the relay has just died, the client dials again
            if sys.platform == "win32":
                shared = sock.share(self._pid)
            else:
                shared = b""
                socket.send_fds(self._sockets, [b"."], [sock.fileno()])
            self.send(Adopt(team, client, acceptance, shared))

    def send(self, order: Order) -> None:
        with suppress(OSError):
            self._input.write(framed(order))
            self._input.flush()

    def close(self) -> None:
        with suppress(OSError):
            self._input.close()
        self._sockets.close()
        self._process.wait()

    def _follow(self, messages: Iterator[bytes]) -> None:
        for message in messages:
            presence = msgspec.msgpack.decode(message, type=Presence)
            (self.connected.add if presence.is_connected else self.connected.discard)(presence.team)
        self.connected.clear()
