"""Tells a bot that has ended from a monitor that has failed.

A monitor is the arena's process that runs a launched bot: a keeper, or a warden in the sandbox.
While it works, it answers pings on a loopback port that its status file names. Before it ends its
bot for a reason of its own, it leaves a mark beside that file. So a monitor that gives neither an
answer nor a mark has failed. Looking at its process would not do, because a killed monitor can
still be listed as running after its bot has died with it.
"""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_PING_S = 5.0


class Liveness:
    """The monitor's side. With no status file, it tells nobody anything."""

    def __init__(self, status_file: Path | None) -> None:
        self._status_file = status_file
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)

    def answer_pings(self, process_group: int, is_healthy: Callable[[], bool]) -> None:
        """Answer from now on, whenever `is_healthy`. `process_group` is that of the bot."""
        if (file := self._status_file) is None:
            return
        with suppress(OSError):  # a full disk must not stop the bot
            file.write_text(json.dumps([self._listener.getsockname()[1], process_group]))

        def answer() -> None:
            while True:
                with suppress(OSError), self._listener.accept()[0] as caller:
                    if is_healthy():
                        caller.sendall(file.name.encode())

        threading.Thread(target=answer, daemon=True).start()

    def conclude(self) -> None:
        """Record that the bot has ended by itself, has broken a limit, or is no longer wanted."""
        if self._status_file is not None:
            with suppress(OSError):
                _mark(self._status_file).touch()


def has_concluded(status_file: Path) -> bool:
    """Return whether the monitor saw its bot to a proper end."""
    return _mark(status_file).exists()


def process_group_of(status_file: Path) -> int | None:
    """Return the process group of the monitor's bot, if that was started."""
    with suppress(OSError, ValueError):
        return int(json.loads(status_file.read_bytes())[1])
    return None


async def has_failed(status_file: Path) -> bool:
    """Return whether the monitor was killed, has crashed or hangs."""
    import trio  # the monitors do without

    if has_concluded(status_file):
        return False
    with trio.move_on_after(_PING_S), suppress(OSError, ValueError, trio.BrokenResourceError):
        port = json.loads(status_file.read_bytes())[0]  # noqa: ASYNC240
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            # Another program may have taken the port of a monitor that is gone.
            if await stream.receive_some() == status_file.name.encode():
                return False
    return not has_concluded(status_file)


def _mark(status_file: Path) -> Path:
    return status_file.with_suffix(".concluded")
