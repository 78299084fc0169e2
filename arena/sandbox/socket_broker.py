"""Lets the referee connect directly to a bot that runs in a network namespace of its own.

The sandbox monitor is the process that starts the sandbox, and may pause the bot while nobody waits
for a reply. It shares with the referee a private folder that holds two things. The socket broker is
a Unix socket, through which the sandbox monitor hands each caller a new TCP socket that belongs to
the bot's network. The activity signal is a named pipe, which tells the monitor when the bot is
being waited for and so must not be paused.
"""

import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

_BROKER_FILE, _ACTIVITY_FILE = "sock", "fifo"  # short, as a Unix socket's path has a low limit
_LOCK, _UNLOCK, _ANY_LOCK = (
    struct.pack("hhqqi4x", kind, 0, 0, 0, 0)
    for kind in (fcntl.F_RDLCK, fcntl.F_UNLCK, fcntl.F_WRLCK)
)


class ActivitySignal:
    """One end of the named pipe that shows whether anyone is waiting for the bot.

    A caller writes a byte as it starts to wait, and holds a lock on the pipe until it is done. The
    kernel frees the lock even if the caller is killed.
    """

    def __init__(self, folder: str) -> None:
        self._fd = os.open(f"{folder}/{_ACTIVITY_FILE}", os.O_RDWR | os.O_NONBLOCK)

    def fileno(self) -> int:
        return self._fd

    def begin(self) -> None:
        """Signal that this caller starts to wait for the bot."""
        fcntl.fcntl(self._fd, fcntl.F_OFD_SETLK, _LOCK)
        try:  # noqa: SIM105, as suppress() is slow for this path
            os.write(self._fd, b".")
        except BlockingIOError:
            pass

    def end(self) -> None:
        """Signal that this caller has stopped waiting."""
        if self._fd >= 0:
            fcntl.fcntl(self._fd, fcntl.F_OFD_SETLK, _UNLOCK)

    def was_active(self) -> bool:
        """Return whether anyone has waited for the bot since the last call."""
        with suppress(BlockingIOError):
            return bool(os.read(self._fd, 1 << 16))
        return fcntl.fcntl(self._fd, fcntl.F_OFD_GETLK, _ANY_LOCK)[:2] != _UNLOCK[:2]

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)


def open_broker(folder: str) -> socket.socket:
    """Create the broker's socket and the activity signal in `folder`, and return the socket."""
    for name in (_BROKER_FILE, _ACTIVITY_FILE):
        Path(folder, name).unlink(missing_ok=True)
    os.mkfifo(f"{folder}/{_ACTIVITY_FILE}", 0o600)
    broker = socket.socket(socket.AF_UNIX)
    broker.bind(f"{folder}/{_BROKER_FILE}")
    broker.listen(socket.SOMAXCONN)
    return broker


def hand_out_sockets(broker: socket.socket) -> None:
    """Send each caller a new TCP socket, for ever. This must run in the bot's network."""
    while True:
        with suppress(OSError), broker.accept()[0] as caller, socket.socket() as fresh:
            socket.send_fds(caller, [b"."], [fresh.fileno()])


async def connect_to_bot(folder: str, port: int) -> socket.socket:
    """Return a non-blocking socket that is connected to `port` in the bot's network."""
    import trio  # imported late, as the sandbox monitor does not need it

    try:
        with socket.socket(socket.AF_UNIX) as broker:
            broker.setblocking(False)
            broker.connect(f"{folder}/{_BROKER_FILE}")
            await trio.lowlevel.wait_readable(broker)
            message, handles, _, _ = socket.recv_fds(broker, 1, 1)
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
