"""The messages between the relay and a team's client, and the WebSocket that carries them.

A message is one line of JSON, and then a body. docs/guides/connecting.md describes each of them.
"""

# MERGED:
# A TCP stream that waits only when it must. trio's spends a turn of the loop on every call.

import math
import socket
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal, NoReturn, TypeAlias

import msgspec
import trio
from msgspec import Meta, Struct
from trio.lowlevel import notify_closing, wait_readable, wait_writable
from wsproto import events
from wsproto.connection import Connection, ConnectionState

from arena.bots.http.response import MAX_BYTES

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


PING_S = 0.5  # the relay pings a link that has been silent for so long
_MOST_UNSENT_BYTES = 8 << 20
_GOODBYE_S, _FLUSH_POLL_S = 2.0, 0.01
_REPLY_LINE_BYTES = 1024
MOST_REPLY_BYTES = 2 * MAX_BYTES
MOST_UNTOLD = 1000  # how much news the relay keeps until a client is known to have it


class Entry(Struct):
    """The site's answer to a client that only asks whose link it has."""

    team: str
    token: str
    withdrawn: bool = False


class Welcome(Struct, tag="welcome"):
    pass


class Request(Struct, tag="request"):
    id: str
    method: Literal["GET", "POST"]


class Cancel(Struct, tag="cancel"):
    id: str


class GameNews(Struct, tag="game"):
    game: str
    variant: str
    result: str
    rivals: list[str]


class FaultNews(Struct, tag="fault"):
    game: str
    step: int
    kind: str
    detail: str


class End(Struct, tag="end"):
    """The client must not dial again. A refused connection has this as its body too."""

    reason: str
    detail: str


class Reply(Struct, tag="reply"):
    id: str
    status: Annotated[int, Meta(ge=200, le=599)]


REPLACED = End("replaced", "Another client has connected for this team, and has replaced this one.")
ToClient: TypeAlias = Welcome | Request | Cancel | GameNews | FaultNews | End
_encode = msgspec.json.Encoder().encode
_to_client: msgspec.json.Decoder[ToClient] = msgspec.json.Decoder(ToClient)
_reply = msgspec.json.Decoder(Reply)


class LinkLost(Exception):
    """The message says how."""


def packed(message: ToClient | Reply, body: bytes = b"") -> bytes:
    return b"%b\n%b" % (_encode(message), body)


def read_from_relay(data: bytes) -> tuple[ToClient | None, bytes]:
    """None for a message that only a later version knows."""
    line, _, body = data.partition(b"\n")
    try:
        return _to_client.decode(line), body
    except msgspec.DecodeError:
        return None, body


def read_from_client(data: bytes) -> tuple[Reply, bytes]:
    line, _, body = data.partition(b"\n")
    try:
        return _reply.decode(line[:_REPLY_LINE_BYTES]), body
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise LinkLost(f"a message is no reply: {error}") from None


class Link:
    """An open WebSocket. Sending never waits, so that a slow peer holds up nobody else."""

    def __init__(self, stream: trio.abc.Stream, socket: Connection, most_bytes: int) -> None:
        self.heard_at = trio.current_time()
        self.frames_allowed = math.inf  # each one that arrives counts this down
        self.on_pong: Callable[[bytes], object] = lambda payload: None
        self._bare = BareStream(stream) if isinstance(stream, trio.SocketStream) else None
        self._stream, self._socket, self._most_bytes = self._bare or stream, socket, most_bytes
        self._unsent, self._idle_sender = bytearray(), trio.lowlevel.ParkingLot()
        self._scope, self._why_lost = trio.CancelScope(), "it was closed"

    @property
    def is_open(self) -> bool:
        return self._socket.state is ConnectionState.OPEN and not self._scope.cancel_called

    @property
    def _owes_close(self) -> bool:
        is_closing = self._socket.state is ConnectionState.REMOTE_CLOSING
        return is_closing and not self._scope.cancel_called

    def send(self, message: bytes) -> None:
        self._send(events.BytesMessage(message))

    def ping(self, payload: bytes = b"") -> None:
        self._send(events.Ping(payload))

    def close(self, code: int = 1000, reason: str = "") -> None:
        """Send a Close frame, and give it and what was sent before a moment to arrive."""
        self._send(events.CloseConnection(code, reason))
        self._scope.deadline = min(self._scope.deadline, trio.current_time() + _GOODBYE_S)

    def drop(self, why: str) -> None:
        if not self._scope.cancel_called:
            self._why_lost = why
            self._scope.cancel()

    async def run(self, on_message: Callable[[bytes], Awaitable[None]]) -> str:
        """Returns how the link was lost, once it is."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._until_lost, self._keep_sending)
                    await self._until_lost(lambda: self._keep_receiving(on_message))
        finally:
            self._scope.cancel()
            await trio.aclose_forcefully(self._stream)
        return self._why_lost

    def _send(self, event: events.Event) -> None:
        is_answer = isinstance(event, events.CloseConnection) and self._owes_close
        if not (self.is_open or is_answer):
            return
        data = self._socket.send(event)
        if self._bare and self._idle_sender:  # so there is nothing that it could overtake
            data = self._bare.send_now(data)
        if data:
            self._unsent += data
            self._idle_sender.unpark()
            if len(self._unsent) > _MOST_UNSENT_BYTES:
                self.drop("the other end does not read")

    async def _until_lost(self, work: Callable[[], Awaitable[NoReturn]]) -> None:
        try:
            await work()
        except trio.BrokenResourceError:
            self.drop("the connection broke")
        except LinkLost as lost:
            self.drop(str(lost))

    async def _keep_sending(self) -> NoReturn:
        while True:
            if not self._unsent:
                await self._idle_sender.park()
            data, self._unsent = self._unsent, bytearray()
            await self._stream.send_all(data)

    async def _keep_receiving(self, on_message: Callable[[bytes], Awaitable[None]]) -> NoReturn:
        message = b""
        while True:
            for event in self._socket.events():
                self.frames_allowed -= 1
                if self.frames_allowed < 0:
                    raise LinkLost("it sends far more than it is asked for")
                if isinstance(event, events.Message):
                    message += event.data.encode() if isinstance(event.data, str) else event.data
                    if len(message) > self._most_bytes:
                        raise LinkLost("a message is too long")
                    if event.message_finished:
                        await on_message(message)
                        message = b""
                elif isinstance(event, events.Ping):
                    self._send(event.response())
                elif isinstance(event, events.Pong):
                    self.on_pong(bytes(event.payload))
                elif isinstance(event, events.CloseConnection):
                    await self._answer_close(event)
                    raise LinkLost("the other end closed it")
            if not (data := await self._stream.receive_some(_READ_BYTES)):
                raise LinkLost("the other end hung up")
            self.heard_at = trio.current_time()
            self._socket.receive_data(bytes(data))

    async def _answer_close(self, event: events.CloseConnection) -> None:
        """Answer a Close frame with our own, as RFC 6455 requires, and wait until it has left.

        wsproto also reports a malformed frame as a Close, with the code that we must send.
        """
        self.close(event.code)
        while not self._idle_sender:  # noqa: ASYNC110, `close` has set a deadline
            await trio.sleep(_FLUSH_POLL_S)
