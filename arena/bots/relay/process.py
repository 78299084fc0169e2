"""Starts the relay process from the site, and hands it the sockets of teams that connect.

The relay carries the referee's requests to bots behind `arena connect`. It is a separate process,
so that no bot's clock waits while the site renders a page.
"""

import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec import Struct

from arena.bots.http.relayed import Access
from arena.system.child_process import BlockingChild
from arena.system.errors import ArenaError

_MODULE = "arena.bots.relay.server"


class Adopt(Struct, tag=True):
    """Gives the relay a team's new WebSocket (its link), which replaces any earlier link."""

    team: int
    client: str
    acceptance: bytes  # the response that ends the WebSocket's handshake
    # On Windows, the client's socket as `socket.share` encodes it. Elsewhere this is empty, and the
    # socket is passed over a Unix socket.
    shared: bytes


class Notify(Struct, tag=True):
    """Has the relay send a message to a team's client, and with `is_last` close its link."""

    team: int
    client: str
    payload: bytes
    is_last: bool = False


SiteMessage: TypeAlias = Adopt | Notify


class Started(Struct):
    """The relay's first message to the site, which says how the referee can reach the relay."""

    access: Access
    pid: int  # `Popen.pid` is that of a launcher if Python runs in a venv on Windows


class Presence(Struct):
    """Tells the site that a team's link has come up or gone down."""

    team: int
    is_connected: bool


class RelayProcess:
    """The site's handle on the relay, for one thread at a time. The relay ends with the site."""

    def __init__(self, access_file: Path) -> None:
        """Start the relay, and write to `access_file` how the referee can reach it."""
        self.access_file = access_file
        self.connected: set[int] = set()
        self._sockets, theirs = socket.socketpair()
        inherited = () if sys.platform == "win32" else (theirs.fileno(),)
        try:
            with theirs:
                self._child = BlockingChild(_MODULE, *map(str, inherited), pass_fds=inherited)
            started = msgspec.msgpack.decode(next(self._child.messages), type=Started)
        except (OSError, StopIteration) as error:
            raise ArenaError(f"this machine cannot start the relay: {error}") from error
        self._pid = started.pid
        try:
            started.access.save(access_file)
        except ArenaError:
            self.close()
            raise
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._child.process.poll() is None

    def adopt(self, team: int, client: str, sock: socket.socket, acceptance: bytes) -> None:
        """Pass a client's socket to the relay, which sends `acceptance` on it."""
        with suppress(OSError):  # if the relay has just died, the client reconnects
            if sys.platform == "win32":
                shared = sock.share(self._pid)
            else:
                shared = b""
                socket.send_fds(self._sockets, [b"."], [sock.fileno()])
            self.send(Adopt(team, client, acceptance, shared))

    def send(self, message: SiteMessage) -> None:
        self._child.send(message)

    def close(self) -> None:
        self._sockets.close()
        self._child.close()

    def _follow(self) -> None:
        for message in self._child.messages:
            presence = msgspec.msgpack.decode(message, type=Presence)
            (self.connected.add if presence.is_connected else self.connected.discard)(presence.team)
        self.connected.clear()
