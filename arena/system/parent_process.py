"""Messages to and from the process that started this one, over standard input and output."""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import msgspec

_Message = TypeVar("_Message")
SIZE_BYTES = 4


def apart() -> dict[str, Any]:
    """Options that keep a new process from getting the terminal's Ctrl-C."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def step_back() -> None:
    """From now on, this process gets only the time that no other wants."""
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS)
        return
    os.nice(19)
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        # Linux may share the cores out by session first, and this process has one of its own.
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text("19")


def take_input() -> IO[bytes]:
    """Standard input, moved aside: on Windows, a read that waits on it blocks loading libraries."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def framed(message: object) -> bytes:
    content = msgspec.msgpack.encode(message)
    return len(content).to_bytes(SIZE_BYTES) + content


def unframed(pipe: IO[bytes]) -> Iterator[bytes]:
    with pipe:
        while size := int.from_bytes(pipe.read(SIZE_BYTES)):
            yield pipe.read(size)


class Parent(Generic[_Message]):
    """The child's end, which blocks. The child exits the moment that its parent is gone."""

    def __init__(self, kind: Any) -> None:
        self._decoder: msgspec.msgpack.Decoder[_Message] = msgspec.msgpack.Decoder(kind)
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._output, sys.stdout = sys.stdout.buffer, sys.stderr
        threading.Thread(target=self._listen, args=[take_input()], daemon=True).start()

    def _listen(self, pipe: IO[bytes]) -> None:
        while size := int.from_bytes(pipe.read(SIZE_BYTES)):
            if len(content := pipe.read(size)) == size:
                self._inbox.put(content)
        os._exit(0)

    def send(self, message: object) -> None:
        try:
            self._output.write(framed(message))
            self._output.flush()
        except OSError:
            os._exit(0)

    def receive(self) -> _Message:
        return self._decoder.decode(self._inbox.get())
