"""Reaches a bot that runs behind `arena connect`, through the relay process of `arena serve`.

The relay carries the referee's requests to such bots. It listens on loopback, and its port and two
keys are written to a private file, the access file. The referee sends one key and a team's number,
and the relay answers with the other key, so no other user of the machine can impersonate the
referee or the relay. The relay then sends the state of the team's link (its WebSocket), and from
there on the connection carries HTTP.
"""

import hmac
import secrets
import struct
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import trio

from arena.bots.entrant import Relayed
from arena.bots.interface import Route, Undelivered
from arena.system.files import explaining_write_errors, replace_file

_KEY_BYTES, _TEAM_BYTES = 32, 8
# Whether the team's link is up, and for how many seconds it has been up without a break.
LINK_STATE = struct.Struct("!?d")
_INSPECT_S = 5.0


class Access(msgspec.Struct, frozen=True):
    """The contents of the access file: the relay's port, and the key that each side presents."""

    port: int
    referee_key: bytes
    relay_key: bytes

    @staticmethod
    def draw(port: int) -> "Access":
        """Return access to `port` with new random keys."""
        return Access(port, secrets.token_bytes(_KEY_BYTES), secrets.token_bytes(_KEY_BYTES))

    def save(self, path: Path) -> None:
        """Write the access file, so that only its owner can read it."""
        with explaining_write_errors(path):
            # Only its owner can read a temporary file.
            with tempfile.NamedTemporaryFile(
                dir=path.parent, prefix=path.name, delete=False
            ) as new:
                new.write(msgspec.json.encode(self))
            replace_file(Path(new.name), path)

    async def team_wanted(self, stream: trio.SocketStream) -> int | None:
        """Read a caller's handshake, and return the team it asks for, or None for a wrong key."""
        handshake = await _receive(stream, _KEY_BYTES + _TEAM_BYTES)
        is_referee = hmac.compare_digest(handshake[:_KEY_BYTES], self.referee_key)
        return int.from_bytes(handshake[_KEY_BYTES:]) if is_referee else None


async def open_relayed(relayed: Relayed) -> trio.SocketStream:
    """Return a connection that leads to the team's bot, or raise `Undelivered`."""
    if (opened := await _connect_to_relay(relayed)) is not None:
        stream, is_connected, _ = opened
        if is_connected:
            return stream
        stream.socket.close()
    raise not_connected()


async def inspect_relay(relayed: Relayed) -> Route:
    """Ask the relay whether it works, and how the team's link stands."""
    with trio.move_on_after(_INSPECT_S), suppress(OSError):
        if (opened := await _connect_to_relay(relayed)) is not None:
            stream, _, link_up_s = opened
            stream.socket.close()
            return Route(link_up_s=link_up_s)
    return Route("`arena serve` or its relay has stopped", may_recover=True)


async def _connect_to_relay(relayed: Relayed) -> tuple[trio.SocketStream, bool, float] | None:
    """Return a connection to the relay with its `LINK_STATE`, or None if no relay answers.

    The access file is read each time, because a server that restarts writes a new one.
    """
    try:
        access = msgspec.json.decode(Path(relayed.access_file).read_bytes(), type=Access)  # noqa: ASYNC240
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    with ExitStack() as cleanup, suppress(ConnectionError, trio.BrokenResourceError, struct.error):
        sock = cleanup.enter_context(trio.socket.socket())
        await sock.connect(("127.0.0.1", access.port))
        stream = trio.SocketStream(sock)
        await stream.send_all(access.referee_key + relayed.team.to_bytes(_TEAM_BYTES))
        if hmac.compare_digest(await _receive(stream, _KEY_BYTES), access.relay_key):
            is_connected, link_up_s = LINK_STATE.unpack(await _receive(stream, LINK_STATE.size))
            cleanup.pop_all()
            return stream, is_connected, link_up_s
    return None


def not_connected() -> Undelivered:
    """Return the fault for a request to a team whose link is down."""
    return Undelivered(
        "unreachable",
        "it is not connected: keep `arena connect` running on the team's computer, and "
        "`arena serve` on the organiser's",
    )


async def _receive(stream: trio.SocketStream, size: int) -> bytes:
    """Read `size` bytes, or fewer if the stream ends first."""
    data = b""
    while len(data) < size and (more := await stream.receive_some(size - len(data))):
        data += more
    return data
