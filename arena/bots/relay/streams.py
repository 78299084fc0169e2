"""A TCP stream that waits only when it must. trio's spends a turn of the loop on every call."""

import socket

import trio
from trio.lowlevel import notify_closing, wait_readable, wait_writable

_READ_BYTES = 16 << 10


class BareStream(trio.abc.Stream):
    def __init__(self, stream: trio.SocketStream) -> None:
        """Takes the socket out of `stream`."""
        self._socket = socket.socket(fileno=stream.socket.detach())
        self._socket.setblocking(False)

    def send_now(self, data: bytes) -> bytes:
        """Returns what is left for `send_all`, which also reports any error."""
        try:
            return data[self._socket.send(data) :]
        except OSError:
            return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        left = memoryview(data)
        while left:
            try:
                left = left[self._socket.send(left) :]
            except BlockingIOError:
                await self.wait_send_all_might_not_block()
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await wait_writable(self._socket)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await wait_readable(self._socket)
            try:
                return self._socket.recv(max_bytes or _READ_BYTES)
            except BlockingIOError:
                continue
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def aclose(self) -> None:
        if self._socket.fileno() >= 0:
            notify_closing(self._socket)
            self._socket.close()
