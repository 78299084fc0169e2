"""The messages between the relay and a team's client, and the WebSocket that carries them.

The relay is the site's process that carries the referee's requests to `arena connect`, the client.
The WebSocket between the two is called a link.

A message is one line of JSON, and then a body. docs/reference/connect-protocol.md describes each
message.
"""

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
PING_S = 0.5  # the relay pings a link that has been silent for this long
_MOST_UNSENT_BYTES = 8 << 20
_CLOSE_TIMEOUT_S, _FLUSH_POLL_S = 2.0, 0.01
_REPLY_LINE_BYTES = 1024
MOST_REPLY_BYTES = 2 * MAX_BYTES
MAX_UNCONFIRMED = 1000  # the most messages that the relay keeps until a client confirms them


class Entry(Struct):
    """The site's answer to a client that asks which team a secret team-page URL belongs to."""

    team: str
    token: str
    withdrawn: bool = False


class Welcome(Struct, tag="welcome"):
    """The relay's first message on a new WebSocket."""


class Request(Struct, tag="request"):
    """An HTTP request of the referee's, for the client to put to its bot."""

    id: str
    method: Literal["GET", "POST"]


class Cancel(Struct, tag="cancel"):
    """Tells the client that the referee no longer waits for a request."""

    id: str


class GameReport(Struct, tag="game"):
    """Tells the team the result of one of its games."""

    game: str
    variant: str
    result: str
    rivals: list[str]


class FaultReport(Struct, tag="fault"):
    """Tells the team of a fault that its bot made."""

    game: str
    step: int
    kind: str
    detail: str


class End(Struct, tag="end"):
    """Tells the client to stop for good. It is also the body of a refused handshake."""

    reason: str
    detail: str


class Reply(Struct, tag="reply"):
    """The bot's HTTP response to a request, which the client sends back."""

    id: str
    status: Annotated[int, Meta(ge=200, le=599)]


REPLACED = End("replaced", "Another client has connected for this team, and has replaced this one.")
ToClient: TypeAlias = Welcome | Request | Cancel | GameReport | FaultReport | End
_encode = msgspec.json.Encoder().encode
_to_client: msgspec.json.Decoder[ToClient] = msgspec.json.Decoder(ToClient)
_reply = msgspec.json.Decoder(Reply)


class LinkLost(Exception):
    """The WebSocket can no longer be used. The message says why."""


def packed(message: ToClient | Reply, body: bytes = b"") -> bytes:
    """Encode a message and its body."""
    return b"%b\n%b" % (_encode(message), body)


def read_from_relay(data: bytes) -> tuple[ToClient | None, bytes]:
    """Return a message and its body. The message is None if this version does not know it."""
    line, _, body = data.partition(b"\n")
    try:
        return _to_client.decode(line), body
    except msgspec.DecodeError:
        return None, body


def read_from_client(data: bytes) -> tuple[Reply, bytes]:
    """Return a reply and its body, or raise `LinkLost` for anything else."""
    line, _, body = data.partition(b"\n")
    try:
        return _reply.decode(line[:_REPLY_LINE_BYTES]), body
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise LinkLost(f"a message is no reply: {error}") from None


class BareStream(trio.abc.Stream):
    """A TCP stream that yields to the event loop less often than trio's stream does.

    trio's stream yields on every call.
    """

    def __init__(self, stream: trio.SocketStream) -> None:
        """Take over the socket of `stream`, which can then no longer be used."""
        self._socket = socket.socket(fileno=stream.socket.detach())
        self._socket.setblocking(False)

    def send_now(self, data: bytes) -> bytes:
        """Send without waiting. Return the rest for `send_all`, which also reports any error."""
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


class Link:
    """An open WebSocket. Sending never waits, so that a slow peer holds up nobody else."""

    def __init__(self, stream: trio.abc.Stream, socket: Connection, most_bytes: int) -> None:
        self.heard_at = trio.current_time()
        self.frames_allowed = math.inf  # each frame that arrives counts this down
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
        """Send a Close frame, and allow a moment for that frame and earlier messages to arrive."""
        self._send(events.CloseConnection(code, reason))
        self._scope.deadline = min(self._scope.deadline, trio.current_time() + _CLOSE_TIMEOUT_S)

    def drop(self, why: str) -> None:
        """End the link at once, with no Close frame. `run` then returns `why`."""
        if not self._scope.cancel_called:
            self._why_lost = why
            self._scope.cancel()

    async def run(self, on_message: Callable[[bytes], Awaitable[None]]) -> str:
        """Pass each message to `on_message` until the link is lost, and return the reason."""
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
        if self._bare and self._idle_sender:  # nothing is queued, so this cannot jump the queue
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
        """Answer a Close frame with our own, as RFC 6455 requires, and wait until ours is sent.

        wsproto also reports a malformed frame as a Close, with the code that we must send.
        """
        self.close(event.code)
        while not self._idle_sender:  # noqa: ASYNC110, `close` has set a deadline
            await trio.sleep(_FLUSH_POLL_S)
