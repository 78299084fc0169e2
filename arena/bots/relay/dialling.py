"""Dials the site from a team's machine, through the proxy that the environment names, if any."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import h11
import httpx
import msgspec
import trio
from wsproto import WSConnection, events
from wsproto.connection import CLIENT, Connection
from wsproto.utilities import RemoteProtocolError

from arena.bots.http.connection import explain_connect_error
from arena.bots.http.endpoint import Endpoint
from arena.bots.relay import wire
from arena.system.errors import ArenaError

_DIAL_S = 15.0
_MOST_BODY_BYTES, _MOST_REQUEST_BYTES = 64 << 10, 16 << 20


class Unreached(Exception):
    """The site was not reached this time. The message says why."""


class Ended(Exception):
    """The site wants no more of this client."""

    def __init__(self, end: wire.End) -> None:
        super().__init__(end.detail)
        self.end = end


class _Response(NamedTuple):
    status: int
    body: bytes


class Site:
    """The club's site, as a team's client dials it.

    The private link's secret goes in a header, which proxies do not log.
    """

    def __init__(self, url: str, secret: str) -> None:
        self.secret, self._endpoint = secret, Endpoint(url=f"{url}/connect")
        self.name = self._endpoint.parsed.netloc.decode()
        self._path = self._endpoint.parsed.raw_path.decode()
        self._authorization = f"Bearer {secret}"

    async def entry(self) -> wire.Entry:
        """Ask whose private link this is."""
        headers = {"Host": self.name, "Authorization": self._authorization}
        async with self._dialling() as stream:
            response = await _ask(stream, "GET", self._path, headers)
            await trio.aclose_forcefully(stream)
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(response.body, type=wire.Entry)
        raise _refusal(response)

    async def link(self, client: str, *, resume: bool) -> wire.Link:
        """Open the WebSocket. With `resume`, the site refuses if another client has taken over."""
        request = events.Request(
            host=self.name,
            target=f"{self._path}?client={client}{'&resume=1' if resume else ''}",
            extra_headers=[(b"Authorization", self._authorization.encode())],
        )
        async with self._dialling() as stream:
            return wire.Link(stream, await _open_websocket(stream, request), _MOST_REQUEST_BYTES)

    @asynccontextmanager
    async def _dialling(self) -> AsyncIterator[trio.abc.Stream]:
        """The stream stays open only if all goes well."""
        site = self._endpoint
        first = _proxy_at(site.proxy) if site.proxy else site
        try:
            with trio.fail_after(_DIAL_S):
                plain = await trio.open_tcp_stream(first.host, _port(first))
                try:
                    stream = _secured(plain, first)
                    if site.proxy:
                        await _tunnel(stream, first, site)
                        stream = _secured(stream, site)
                    yield stream
                except BaseException:
                    plain.socket.close()
                    raise
        except trio.TooSlowError:
            raise Unreached(f"nothing answered within {_DIAL_S:g} s") from None
        except h11.RemoteProtocolError:
            raise Unreached("it hung up, or does not speak HTTP") from None
        except (OSError, UnicodeError, trio.BrokenResourceError) as error:
            cause = explain_connect_error(error).detail.partition(": ")[0]
            if "certificate" in cause:
                cause += ". To trust a private authority, name its file in SSL_CERT_FILE"
            raise Unreached(f"by way of the proxy, {cause}" if site.proxy else cause) from None


def _proxy_at(url: str) -> Endpoint:
    with suppress(httpx.InvalidURL, UnicodeError):
        if (proxy := Endpoint(url=url)).parsed.scheme in ("http", "https"):
            return proxy
    raise ArenaError("the proxy in your environment is no http:// or https:// URL. Correct it.")


def _port(endpoint: Endpoint) -> int:
    return endpoint.parsed.port or (443 if endpoint.is_https else 80)


def _secured(stream: trio.abc.Stream, endpoint: Endpoint) -> trio.abc.Stream:
    if not endpoint.is_https:
        return stream
    return trio.SSLStream(
        stream, endpoint.tls, server_hostname=endpoint.host, https_compatible=True
    )


async def _tunnel(stream: trio.abc.Stream, proxy: Endpoint, site: Endpoint) -> None:
    """Even to an http:// site, since a proxy that reads the request would drop its upgrade."""
    target = f"[{site.host}]:{_port(site)}" if ":" in site.host else f"{site.host}:{_port(site)}"
    headers = {"Host": target}
    if login := proxy.request(None).headers.get("Authorization"):
        headers["Proxy-Authorization"] = login
    if (status := (await _ask(stream, "CONNECT", target, headers)).status) >= 300:
        raise Unreached(
            f"the proxy refused a tunnel, with status {status}. It may want a login in its URL, "
            "or allow only port 443"
        )


async def _ask(
    stream: trio.abc.Stream, method: str, target: str, headers: dict[str, str]
) -> _Response:
    http, status, body = h11.Connection(h11.CLIENT), 0, b""
    request = h11.Request(method=method, target=target, headers=list(headers.items()))
    await stream.send_all(http.send(request) + http.send(h11.EndOfMessage()))
    while http.their_state is not h11.SWITCHED_PROTOCOL:
        event = http.next_event()
        if event is h11.NEED_DATA:
            http.receive_data(bytes(await stream.receive_some()))
        elif isinstance(event, h11.Response | h11.InformationalResponse):
            status = event.status_code
        elif isinstance(event, h11.Data) and len(body) < _MOST_BODY_BYTES:
            body += event.data
        else:
            return _Response(status, body)
    return _Response(status, b"")


async def _open_websocket(stream: trio.abc.Stream, request: events.Request) -> Connection:
    """Do the opening handshake. wsproto checks the response, `Sec-WebSocket-Accept` included."""
    websocket, status, body = WSConnection(CLIENT), 0, b""
    await stream.send_all(websocket.send(request))
    while data := await stream.receive_some():
        try:
            websocket.receive_data(bytes(data))
        except RemoteProtocolError as error:
            raise Unreached(f"its answer is no WebSocket handshake ({error})") from None
        for event in websocket.handshake.events():
            if isinstance(event, events.AcceptConnection):
                assert websocket.connection is not None
                return websocket.connection
            if isinstance(event, events.RejectConnection):
                status = event.status_code
            elif isinstance(event, events.RejectData):
                body += event.data
                if event.body_finished or len(body) > _MOST_BODY_BYTES:
                    raise _refusal(_Response(status, body))
    raise _refusal(_Response(status, body)) if status else Unreached("it hung up")


def _refusal(response: _Response) -> Exception:
    """Only the site itself can end a client. A proxy may say anything while the site restarts."""
    end, _ = wire.read_from_relay(response.body)
    if isinstance(end, wire.End):
        return Ended(end)
    return Unreached(f"status {response.status} came back, and not a tournament that takes teams")
