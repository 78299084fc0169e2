"""A child process's side of its pipes: messages to and from its parent over stdin and stdout.

A message is MessagePack, preceded by its length. The parent's side is in `child_process.py`.
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import IO, Any, Generic, TypeVar

import msgspec

_Message = TypeVar("_Message")
SIZE_BYTES = 4


def own_process_group() -> dict[str, Any]:
    """Return `Popen` options that keep the terminal's Ctrl-C from reaching a new process."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def take_input() -> IO[bytes]:
    """Return standard input on a new descriptor, and point descriptor 0 at the null device.

    On Windows, a read that waits on descriptor 0 blocks other threads from loading libraries.
    """
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def framed(message: object) -> bytes:
    """Encode a message, with its length in front."""
    content = msgspec.msgpack.encode(message)
    return len(content).to_bytes(SIZE_BYTES) + content


def unframed(pipe: IO[bytes]) -> Iterator[bytes]:
    """Yield each whole message, still encoded, until the pipe closes."""
    with pipe:
        while size := int.from_bytes(pipe.read(SIZE_BYTES)):
            if len(content := pipe.read(size)) == size:  # a kill can cut the last one short
                yield content


class Parent(Generic[_Message]):
    """A child's blocking connection to its parent, which sends messages of the type `kind`.

    The child exits as soon as its input closes, so it cannot outlive a killed parent. Whatever the
    child prints goes to standard error, where it cannot corrupt a message.
    """

    def __init__(self, kind: Any) -> None:
        self._decoder: msgspec.msgpack.Decoder[_Message] = msgspec.msgpack.Decoder(kind)
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._output, sys.stdout = sys.stdout.buffer, sys.stderr
        threading.Thread(target=self._listen, args=[take_input()], daemon=True).start()

    def _listen(self, pipe: IO[bytes]) -> None:
        for content in unframed(pipe):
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
