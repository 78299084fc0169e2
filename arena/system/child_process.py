"""Starting and ending processes of our own, and messages over their standard input and output."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec
import trio

from arena.system.errors import ArenaError
from arena.system.parent_process import SIZE_BYTES, apart, framed

# As the working folder of our own Python processes, it keeps users' files from hiding modules.
PACKAGE_ROOT = Path(__file__).parents[2]

_END_S, _ABANDON_S = 10.0, 0.3
_Message = TypeVar("_Message")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


async def end(process: trio.Process, wait_s: float = _END_S) -> None:
    """Ends one of our own processes, all of which stop when their input closes."""
    with trio.move_on_after(wait_s, shield=True):
        for stream in (process.stdin, process.stdout):
            if stream is not None:
                await stream.aclose()
        await process.wait()
        return
    process.kill()


class Child(Generic[_Message]):
    """The parent's end. Once the child is gone, sending and receiving raise `EOFError`."""

    def __init__(self, process: trio.Process, kind: Any) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._decoder: msgspec.msgpack.Decoder[_Message] = msgspec.msgpack.Decoder(kind)
        self._buffer = bytearray()

    @classmethod
    async def start(cls, module: str, kind: Any) -> Self:
        """Runs `module`, whose messages have the type `kind`."""
        try:
            process = await trio.lowlevel.open_process(
                [sys.executable, "-m", module],
                cwd=PACKAGE_ROOT,
                # NumPy's idle threads would spin on cores that the bots need.
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                **apart(),
            )
        except OSError as error:
            raise ArenaError(f"this machine cannot start another process: {error}") from error
        return cls(process, kind)

    async def send(self, message: object) -> None:
        try:
            await self._input.send_all(framed(message))
        except trio.BrokenResourceError:
            raise EOFError from None

    async def receive(self) -> _Message:
        size = int.from_bytes(await self._read(SIZE_BYTES))
        return self._decoder.decode(await self._read(size))

    async def _read(self, size: int) -> bytearray:
        while len(self._buffer) < size:
            if not (data := await self._output.receive_some()):
                raise EOFError
            self._buffer += data
        data = self._buffer[:size]
        del self._buffer[:size]
        return data

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    async def exit_code(self) -> int | None:
        """Return the exit code of a child whose output has closed. It is negative for a signal."""
        await end(self._process, _ABANDON_S)
        return self._process.returncode

    async def abandon(self) -> None:
        """Kills it, and hardly waits: at the lowest priority, even dying can take long."""
        self._process.kill()
        await end(self._process, _ABANDON_S)

    async def aclose(self, *, at_once: bool = False) -> None:
        if at_once:
            self._process.kill()
        await end(self._process)
