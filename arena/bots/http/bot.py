"""One slot's way to a bot: a transport with at most one connection, and no cookies or redirects."""

from collections.abc import Awaitable, Callable

import httpx
import trio

from arena.bots.http.connection import explain_connect_error
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.response import (
    ERROR_BODY_WAIT_S,
    MAX_BYTES,
    ExchangeFailed,
    Response,
    broke_off,
    too_many_headers,
)
from arena.bots.http.transport import SlotTransport
from arena.text import printable, shorten

TransportFactory = Callable[[Endpoint], httpx.AsyncBaseTransport]


def stock_transport(endpoint: Endpoint) -> httpx.AsyncBaseTransport:
    try:
        return httpx.AsyncHTTPTransport(
            verify=endpoint.tls, proxy=endpoint.proxy, limits=httpx.Limits(max_connections=1)
        )
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        problem = printable(shorten(str(error), 150))
        raise ExchangeFailed("unreachable", f"the referee's proxy is unusable: {problem}") from None


def best_transport(endpoint: Endpoint) -> httpx.AsyncBaseTransport:
    return stock_transport(endpoint) if endpoint.proxy else SlotTransport(endpoint)


class HttpSession:
    def __init__(
        self,
        endpoint: Endpoint,
        make_transport: TransportFactory = best_transport,
        on_parsed: Callable[[float], object] = lambda _: None,
    ) -> None:
        """`on_parsed` hears of the CPU seconds that each unusual reply took."""
        self.endpoint = endpoint
        self._transport = transport = make_transport(endpoint)
        self._may_resend = False
        self._status_seen: int | None = None
        self.post: Callable[[bytes], Awaitable[Response]] = self.send
        if isinstance(transport, SlotTransport):
            self.post, transport.on_parsed = transport.post, on_parsed
        if endpoint.is_https:
            endpoint.tls  # noqa: B018, as it must be made before any clock runs

    @property
    def status_seen(self) -> int | None:
        """The status that the last `send` got, even if its body never came whole."""
        if isinstance(self._transport, SlotTransport):
            return self._transport.status_seen
        return self._status_seen

    async def send(self, body: bytes | None) -> Response:
        """A POST of `body`, or a GET. Raises `ExchangeFailed` if no whole reply comes."""
        may_resend, self._may_resend, self._status_seen = self._may_resend, False, None
        try:
            response = await self._transport.handle_async_request(self.endpoint.request(body))
        except ExchangeFailed:
            raise
        except (httpx.TransportError, OSError) as error:
            failure = _explained(error)
            if may_resend and failure.kind == "unreachable":
                return await self.send(body)
            raise failure from None
        self._status_seen = response.status_code
        try:
            reply = await _read(response)
        finally:
            await response.aclose()
        kept = response.http_version == "HTTP/1.1" and reply.header(b"connection") != b"close"
        self._may_resend = kept and not isinstance(self._transport, SlotTransport)
        return reply

    async def aclose(self) -> None:
        """Closes the connection. The line can still be used: it opens another."""
        await self._transport.aclose()


async def _read(response: httpx.Response) -> Response:
    reply = Response(response.status_code, b"", response.headers.raw)
    if sum(len(name) + len(value) + 4 for name, value in reply.headers) > MAX_BYTES:
        raise too_many_headers()
    refused = reply.is_refused
    try:
        with trio.move_on_after(ERROR_BODY_WAIT_S if refused else float("inf")):
            async for piece in response.aiter_raw():
                reply.body += piece
                if len(reply.body) > MAX_BYTES:
                    break
    except (httpx.TransportError, OSError) as error:
        if not refused:
            raise _explained(error, b"HTTP/1.1 200 OK\r\n\r\n" + reply.body) from None
    return reply


def _explained(error: Exception, received: bytes = b"") -> ExchangeFailed:
    if isinstance(error, httpx.LocalProtocolError):
        raise error  # a bug of ours
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        return explain_connect_error(error)
    cut_short = any(words in str(error) for words in ("disconnected", "closed connection"))
    if isinstance(error, httpx.RemoteProtocolError) and not cut_short:
        problem = printable(shorten(str(error), 100))
        return ExchangeFailed("bad_reply", f"the reply is not HTTP: {problem}", received)
    return broke_off(received)
