"""An httpx transport that owns one connection, and has a short cut for posting moves."""

from collections.abc import Awaitable, Callable

import httpx
import trio

from arena.bots.http.connection import Connection, connect
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.readers import QuickReader, Reader
from arena.bots.http.response import ERROR_BODY_WAIT_S, Response, broke_off

# An ordinary reply is far shorter, and comes in few pieces.
_QUICK_BYTES = 16 << 10


class SlotTransport(httpx.AsyncBaseTransport):
    """Serves one endpoint, one request at a time."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._idle: Connection | None = None
        self.status_seen: int | None = None  # by `handle_async_request`, even if the body failed
        self.on_parsed: Callable[[float], object] = lambda _: None
        example = endpoint.request(b"")
        del example.headers["Content-Length"]
        self._post_head = _head(example).replace(b"%", b"%%") + b"Content-Length: %d\r\n\r\n%b"

    @property
    def is_connected(self) -> bool:
        return self._idle is not None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self.status_seen = None
        reply = await self._exchange(_head(request) + b"\r\n" + await request.aread(), quick=False)
        return httpx.Response(
            reply.status, headers=list(reply.headers), stream=httpx.ByteStream(reply.body)
        )

    def post(self, body: bytes) -> Awaitable[Response]:
        """Like a POST through `handle_async_request`, less building a Request and a Response."""
        return self._exchange(self._post_head % (len(body), body), quick=True)

    async def _exchange(self, request: bytes, *, quick: bool) -> Response:
        connection, self._idle = self._idle, None
        try:
            data = b""
            if connection is not None and connection.is_quiet():
                try:  # noqa: SIM105, as suppress() is slow for this path
                    data = await connection.receive(request)
                except OSError:
                    pass  # a server may close an idle connection just as it is used again
            if not data:
                if connection is not None:
                    connection.close()
                connection = await connect(self._endpoint)
                data = await _first_bytes(connection, request)
            assert connection is not None
            if quick and (body := connection.reader.feed(data)) is not None:
                reply, keep_alive = Response(200, body), connection.reader.keep_alive
            else:
                reply, keep_alive = await self._read_on(connection, data, quick=quick)
            if keep_alive:
                connection, self._idle = None, connection
            return reply
        finally:
            if connection is not None:
                connection.close()

    async def _read_on(
        self, connection: Connection, data: bytes, *, quick: bool
    ) -> tuple[Response, bool]:
        """The rest of a reply that starts with `data`, and whether the connection can be kept."""
        reader, last = Reader(), data
        try:
            try:
                while quick and last and len(data) < _QUICK_BYTES and not connection.reader.gave_up:
                    data += (last := await connection.receive())
                    if (body := connection.reader.feed(last)) is not None:
                        return Response(200, body), connection.reader.keep_alive
            except OSError:
                reader.feed(data)
                raise
            connection.reader = QuickReader()
            reply = reader.feed(data)
            with trio.CancelScope() as patience:
                while reply is None:
                    if reader.refused:
                        limit = trio.current_time() + ERROR_BODY_WAIT_S
                        patience.deadline = min(patience.deadline, limit)
                    reply = reader.feed(await connection.receive())
        except OSError:
            reply = None
        finally:
            self.status_seen = reader.status
            self.on_parsed(reader.cpu_s)
        return reply or reader.broken(), reader.keep_alive

    async def aclose(self) -> None:
        connection, self._idle = self._idle, None
        if connection is not None:
            await connection.aclose()


def _head(request: httpx.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    return b"\r\n".join([*lines, *map(b": ".join, request.headers.raw), b""])


async def _first_bytes(connection: Connection, request: bytes) -> bytes:
    try:
        if data := await connection.receive(request):
            return data
    except OSError:
        pass
    raise broke_off()
