"""The referee's way to a connected bot: a loopback connection to the relay of `arena serve`.

The relay writes its port and two keys to a private file. The referee shows one key and the relay
the other, so no other user of the machine can stand in for either. Then they speak HTTP.
"""

import hmac
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import trio

from arena.bots.entrant import Relayed
from arena.bots.interface import Undelivered
from arena.files import explaining_write_errors, replace_file

_KEY_BYTES, _TEAM_BYTES = 32, 8
CONNECTED, AWAY = b"+", b"-"


class Access(msgspec.Struct, frozen=True):
    port: int
    referee_key: bytes
    relay_key: bytes

    @staticmethod
    def draw(port: int) -> "Access":
        return Access(port, secrets.token_bytes(_KEY_BYTES), secrets.token_bytes(_KEY_BYTES))

    def save(self, path: Path) -> None:
        with explaining_write_errors(path):
            # Only its owner can read a temporary file.
            with tempfile.NamedTemporaryFile(
                dir=path.parent, prefix=path.name, delete=False
            ) as new:
                new.write(msgspec.json.encode(self))
            replace_file(Path(new.name), path)

    async def team_wanted(self, stream: trio.SocketStream) -> int | None:
        """The relay's side. None if the caller is not the referee."""
        greeting = await _receive(stream, _KEY_BYTES + _TEAM_BYTES)
        is_referee = hmac.compare_digest(greeting[:_KEY_BYTES], self.referee_key)
        return int.from_bytes(greeting[_KEY_BYTES:]) if is_referee else None


async def open_relayed(relayed: Relayed) -> trio.SocketStream:
    """The file is read each time, because a server that restarts writes a new one."""
    try:
        access = msgspec.json.decode(Path(relayed.access_file).read_bytes(), type=Access)  # noqa: ASYNC240
    except (FileNotFoundError, msgspec.DecodeError):
        raise not_connected() from None
    sock = trio.socket.socket()
    try:
        with suppress(ConnectionError, trio.BrokenResourceError):
            await sock.connect(("127.0.0.1", access.port))
            stream = trio.SocketStream(sock)
            await stream.send_all(access.referee_key + relayed.team.to_bytes(_TEAM_BYTES))
            answer = await _receive(stream, _KEY_BYTES + len(CONNECTED))
            if hmac.compare_digest(answer, access.relay_key + CONNECTED):
                return stream
        raise not_connected()
    except BaseException:
        sock.close()
        raise


def not_connected() -> Undelivered:
    return Undelivered(
        "unreachable",
        "it is not connected: keep `arena connect` running on the team's computer, and "
        "`arena serve` on the organiser's",
    )


async def _receive(stream: trio.SocketStream, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := await stream.receive_some(size - len(data))):
        data += more
    return data
