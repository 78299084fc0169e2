"""Messages to and from a process that this one starts, over its standard input and output."""

import os
import subprocess
import sys
from typing import Any, Generic, Self, TypeVar

import msgspec
import trio

from arena.bots.keeper import apart
from arena.bots.launch import PACKAGE_ROOT, end
from arena.errors import ArenaError
from arena.parent_process import SIZE_BYTES, framed

_Message = TypeVar("_Message")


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

    async def aclose(self, *, at_once: bool = False) -> None:
        if at_once:
            self._process.kill()
        await end(self._process)
