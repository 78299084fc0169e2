"""Sends HTTP requests to a bot, over our own fast transport or, behind a proxy, over httpx's."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Literal

import httpx
import trio

from arena.bots.http.connection import Connection, connect, explain_connect_error
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.readers import QuickReader, Reader
from arena.bots.http.relayed import not_connected
from arena.bots.http.response import (
    ERROR_BODY_WAIT_S,
    MAX_BYTES,
    Response,
    broke_off,
    too_many_headers,
)
from arena.bots.interface import NoReply
from arena.system.text import printable, shorten

# The fast parser gives up after this many bytes. An ordinary response is far shorter.
_QUICK_BYTES = 16 << 10
# What a request is waiting for.
Stage = Literal["connection", "tls", "reply"]


class SlotTransport(httpx.AsyncBaseTransport):
    """A fast httpx transport that keeps one connection, and sends one request at a time.

    It is one "slot" of a bot's concurrency, which is the most requests that the bot gets at once.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._idle: Connection | None = None
        # The last status that `handle_async_request` saw, even if reading the body then failed.
        self.status_seen: int | None = None
        self.stage: Stage = "reply"
        self.on_parsed: Callable[[float], object] = lambda _: None
        self._post_head = _post_template(endpoint)

    @property
    def is_connected(self) -> bool:
        return self._idle is not None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self.status_seen = None
        response = await self._exchange(
            _head(request) + b"\r\n" + await request.aread(), quick=False
        )
        return httpx.Response(
            response.status, headers=list(response.headers), stream=httpx.ByteStream(response.body)
        )

    def post(self, body: bytes) -> Awaitable[Response]:
        """Post `body`, without the cost of building httpx's Request and Response objects."""
        return self._exchange(self._post_head % (len(body), body), quick=True)

    async def _exchange(self, request: bytes, *, quick: bool) -> Response:
        """Send a request on the kept connection or a new one. `quick` tries the fast parser."""
        connection, self._idle = self._idle, None
        try:
            data = await connection.reuse(request) if connection else b""
            if not data:
                if connection is not None:
                    connection.close()
                self.stage = "connection"
                connection = await connect(self._endpoint, self._note_tls)
                self.stage = "reply"
                data = await _first_bytes(connection, request, self._endpoint)
            assert connection is not None
            if quick and (body := connection.reader.feed(data)) is not None:
                response, keep_alive = Response(200, body), connection.reader.keep_alive
            else:
                response, keep_alive = await self._read_rest(connection, data, quick=quick)
            if keep_alive:
                connection, self._idle = None, connection
            return response
        finally:
            if connection is not None:
                connection.close()

    def _note_tls(self) -> None:
        self.stage = "tls"

    async def _read_rest(
        self, connection: Connection, data: bytes, *, quick: bool
    ) -> tuple[Response, bool]:
        """Return the response that starts with `data`, and whether to keep the connection."""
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
            response = reader.feed(data)
            with trio.CancelScope() as body_timeout:
                while response is None:
                    if reader.refused:
                        limit = trio.current_time() + ERROR_BODY_WAIT_S
                        body_timeout.deadline = min(body_timeout.deadline, limit)
                    response = reader.feed(await connection.receive())
        except OSError:
            response = None
        finally:
            self.status_seen = reader.status
            self.on_parsed(reader.cpu_s)
        return response or reader.broken(), reader.keep_alive

    def close(self) -> None:
        connection, self._idle = self._idle, None
        if connection is not None:
            connection.close()

    async def aclose(self) -> None:
        connection, self._idle = self._idle, None
        if connection is not None:
            await connection.aclose()


def _head(request: httpx.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    return b"\r\n".join([*lines, *map(b": ".join, request.headers.raw), b""])


@lru_cache(maxsize=1024)
def _post_template(endpoint: Endpoint) -> bytes:
    """Return a POST to `endpoint` with placeholders for the body's length and the body."""
    example = endpoint.request(b"")
    del example.headers["Content-Length"]
    return _head(example).replace(b"%", b"%%") + b"Content-Length: %d\r\n\r\n%b"


async def _first_bytes(connection: Connection, request: bytes, endpoint: Endpoint) -> bytes:
    try:
        if data := await connection.receive(request):
            return data
    except OSError:
        pass
    raise not_connected() if endpoint.relayed else broke_off()


TransportFactory = Callable[[Endpoint], httpx.AsyncBaseTransport]


def stock_transport(endpoint: Endpoint) -> httpx.AsyncBaseTransport:
    """Return httpx's own transport, limited to one connection."""
    try:
        return httpx.AsyncHTTPTransport(
            verify=endpoint.tls, proxy=endpoint.proxy, limits=httpx.Limits(max_connections=1)
        )
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        problem = printable(shorten(str(error), 150))
        raise NoReply("unreachable", f"the referee's proxy is unusable: {problem}") from None


def best_transport(endpoint: Endpoint) -> httpx.AsyncBaseTransport:
    """Return the fast transport, unless the endpoint is behind a proxy."""
    return stock_transport(endpoint) if endpoint.proxy else SlotTransport(endpoint)


class HttpSession:
    """A series of requests to one endpoint, sent one at a time over one connection."""

    def __init__(
        self,
        endpoint: Endpoint,
        make_transport: TransportFactory = best_transport,
        on_parsed: Callable[[float], object] = lambda _: None,
    ) -> None:
        """`on_parsed` is called with the CPU seconds that each unusual response took to parse.

        A response is unusual if the fast parser could not read it.
        """
        self.endpoint = endpoint
        self._transport = transport = make_transport(endpoint)
        self._may_resend = False
        self._status_seen: int | None = None
        self.post: Callable[[bytes], Awaitable[Response]] = self.send
        if isinstance(transport, SlotTransport):
            self.post, transport.on_parsed = transport.post, on_parsed

    @property
    def status_seen(self) -> int | None:
        """The status that the last `send` got, even if its body never came whole."""
        if isinstance(self._transport, SlotTransport):
            return self._transport.status_seen
        return self._status_seen

    @property
    def stage(self) -> Stage:
        """What the last `send` was last waiting for. Behind a proxy this is always "reply"."""
        return self._transport.stage if isinstance(self._transport, SlotTransport) else "reply"

    async def send(self, body: bytes | None) -> Response:
        """Post `body`, or send a GET if it is None.

        Raise `NoReply` if no complete response arrives.

        If a kept connection turns out to be closed, the request is sent once more on a new one.
        """
        may_resend, self._may_resend, self._status_seen = self._may_resend, False, None
        try:
            raw = await self._transport.handle_async_request(self.endpoint.request(body))
        except (httpx.TransportError, OSError) as error:
            failure = _fault_for(error, is_tls=self.endpoint.is_https)
            if may_resend and failure.kind == "unreachable":
                return await self.send(body)
            raise failure from None
        self._status_seen = raw.status_code
        try:
            response = await _read(raw)
        finally:
            await raw.aclose()
        kept = raw.http_version == "HTTP/1.1" and response.header(b"connection") != b"close"
        self._may_resend = kept and not isinstance(self._transport, SlotTransport)
        return response

    async def aclose(self) -> None:
        """Close the connection. A later request opens another."""
        await self._transport.aclose()

    async def abort(self) -> None:
        """Close the connection without waiting for the server.

        Such a wait would count against the bot's time.
        """
        if isinstance(self._transport, SlotTransport):
            self._transport.close()
        await self._transport.aclose()


async def _read(raw: httpx.Response) -> Response:
    """Read the body of httpx's response, up to a little past `MAX_BYTES`."""
    response = Response(raw.status_code, b"", raw.headers.raw)
    if sum(len(name) + len(value) + 4 for name, value in response.headers) > MAX_BYTES:
        raise too_many_headers()
    refused = response.is_refused
    try:
        with trio.move_on_after(ERROR_BODY_WAIT_S if refused else float("inf")):
            async for piece in raw.aiter_raw():
                response.body += piece
                if len(response.body) > MAX_BYTES:
                    break
    except (httpx.TransportError, OSError) as error:
        if not refused:
            raise _fault_for(error, b"HTTP/1.1 200 OK\r\n\r\n" + response.body) from None
    return response


def _fault_for(error: Exception, received: bytes = b"", *, is_tls: bool = False) -> NoReply:
    """Translate an error of httpx into a bot's fault."""
    if isinstance(error, httpx.LocalProtocolError):
        raise error  # a bug of ours
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        return explain_connect_error(error, is_tls=is_tls)
    cut_short = any(words in str(error) for words in ("disconnected", "closed connection"))
    if isinstance(error, httpx.RemoteProtocolError) and not cut_short:
        problem = printable(shorten(str(error), 100))
        return NoReply("bad_reply", f"the reply is not HTTP: {problem}", received)
    return broke_off(received)
