"""Starts and stops the arena's child processes, and exchanges messages with them over pipes.

Every child runs one of the arena's modules, and exits when its standard input closes.
`parent_process.py` is the child's side. To call functions in a child, use `worker.py`.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec
import trio

from arena.system.errors import ArenaError
from arena.system.parent_process import SIZE_BYTES, framed, own_process_group, unframed

# Children run in this folder, so that a user's files cannot shadow the modules that they import.
PACKAGE_ROOT = Path(__file__).parents[2]

_END_S, _ABANDON_S = 10.0, 0.3
_Message = TypeVar("_Message")


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _launch_options(**overrides: Any) -> dict[str, Any]:
    return {
        "cwd": PACKAGE_ROOT,
        # NumPy's idle threads would spin on cores that the bots need.
        "env": {"OPENBLAS_NUM_THREADS": "1", **os.environ},
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        **own_process_group(),
        **overrides,
    }


async def start_process(module: str, *arguments: str, **options: Any) -> trio.Process:
    """Run one of the arena's modules as a child process. `options` are those of `Popen`."""
    command = [sys.executable, "-m", module, *arguments]
    process: trio.Process = await trio.lowlevel.open_process(command, **_launch_options(**options))
    return process


async def end(process: trio.Process, wait_s: float = _END_S) -> None:
    """Close a child's pipes so that it exits, and kill it if it has not within `wait_s`."""
    with trio.move_on_after(wait_s, shield=True):
        for stream in (process.stdin, process.stdout):
            if stream is not None:
                await stream.aclose()
        await process.wait()
        return
    process.kill()


class Child(Generic[_Message]):
    """The parent's end of the pipes to a child.

    `send` and `receive` raise `EOFError` if the child is gone.
    """

    def __init__(self, process: trio.Process, kind: Any) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._decoder: msgspec.msgpack.Decoder[_Message] = msgspec.msgpack.Decoder(kind)
        self._buffer = bytearray()

    @classmethod
    async def start(cls, module: str, kind: Any, *arguments: str) -> Self:
        """Run `module` as a child process, which sends messages of the type `kind`."""
        try:
            process = await start_process(module, *arguments)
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
        """Return the exit code of a child whose output has closed.

        The code is negative if a signal ended the child.
        """
        await end(self._process, _ABANDON_S)
        return self._process.returncode

    async def abandon(self) -> None:
        """Kill the child, and wait only briefly for it to exit.

        This is for a child at the lowest CPU priority, which can be slow even to die.
        """
        self._process.kill()
        await end(self._process, _ABANDON_S)

    async def aclose(self, *, at_once: bool = False) -> None:
        """End the child and wait for that. With `at_once`, kill it first."""
        if at_once:
            self._process.kill()
        await end(self._process)


class BlockingChild:
    """The parent's end of the pipes to a child, for a parent that uses threads and not trio."""

    def __init__(self, module: str, *arguments: str, **options: Any) -> None:
        """Run `module` as `start_process` does, or raise `OSError`."""
        command = [sys.executable, "-m", module, *arguments]
        self.process = subprocess.Popen(command, **_launch_options(**options))
        assert self.process.stdin is not None and self.process.stdout is not None
        self._input = self.process.stdin
        self.messages: Iterator[bytes] = unframed(self.process.stdout)  # not yet decoded

    def send(self, message: object) -> None:
        """Send a message. It is dropped if the child has ended."""
        with suppress(OSError, ValueError):
            self._input.write(framed(message))
            self._input.flush()

    def close(self) -> int:
        """Close the child's input, which makes it exit, and return its exit code."""
        with suppress(OSError):
            self._input.close()
        return self.process.wait()
