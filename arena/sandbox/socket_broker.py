"""How the referee reaches a bot that has a network of its own, with no relay between them.

A folder holds two things. The door is a Unix socket, which hands each caller a fresh TCP socket of
the bot's network. The bell is a named pipe: a caller writes to it as it starts to wait for the bot,
and holds a lock on it until it is done. The lock ends with its holder, however that ends.
"""

import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

_LOCK, _UNLOCK, _ANY_LOCK = (
    struct.pack("hhqqi4x", kind, 0, 0, 0, 0)
    for kind in (fcntl.F_RDLCK, fcntl.F_UNLCK, fcntl.F_WRLCK)
)


class Bell:
    def __init__(self, folder: str) -> None:
        self._fd = os.open(f"{folder}/bell", os.O_RDWR | os.O_NONBLOCK)

    def fileno(self) -> int:
        return self._fd

    def press(self) -> None:
        fcntl.fcntl(self._fd, fcntl.F_OFD_SETLK, _LOCK)
        try:  # noqa: SIM105, as suppress() is slow for this path
            os.write(self._fd, b".")
        except BlockingIOError:
            pass

    def release(self) -> None:
        if self._fd >= 0:
            fcntl.fcntl(self._fd, fcntl.F_OFD_SETLK, _UNLOCK)

    def has_rung(self) -> bool:
        """Whether anyone has waited for the bot since this was last asked."""
        with suppress(BlockingIOError):
            return bool(os.read(self._fd, 1 << 16))
        return fcntl.fcntl(self._fd, fcntl.F_OFD_GETLK, _ANY_LOCK)[:2] != _UNLOCK[:2]

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)


def open_door(folder: str) -> socket.socket:
    for name in ("door", "bell"):
        Path(folder, name).unlink(missing_ok=True)
    os.mkfifo(f"{folder}/bell", 0o600)
    door = socket.socket(socket.AF_UNIX)
    door.bind(f"{folder}/door")
    door.listen(socket.SOMAXCONN)
    return door


def hand_out_sockets(door: socket.socket) -> None:
    """For a thread that is in the bot's network."""
    while True:
        with suppress(OSError), door.accept()[0] as caller, socket.socket() as fresh:
            socket.send_fds(caller, [b"."], [fresh.fileno()])


async def dial(folder: str, port: int) -> socket.socket:
    """A socket that is connected to the bot, and does not block."""
    import trio  # the warden does without

    try:
        with socket.socket(socket.AF_UNIX) as door:
            door.setblocking(False)
            door.connect(f"{folder}/door")
            await trio.lowlevel.wait_readable(door)
            message, handles, _, _ = socket.recv_fds(door, 1, 1)
    except (FileNotFoundError, ConnectionResetError):
        message = b""
    if not message:
        raise OSError(errno.ECONNREFUSED, "the sandbox is not up")
    if not handles:
        raise OSError(errno.EMFILE, "no file can be opened")
    os.set_inheritable(handles[0], False)
    with trio.socket.socket(fileno=handles[0]) as fresh:
        fresh.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        await fresh.connect(("127.0.0.1", port))
        connected = socket.socket(fileno=fresh.detach())
    connected.setblocking(False)
    return connected
