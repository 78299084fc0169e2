"""The client of `arena connect`, which runs on a team's machine.

It keeps a WebSocket (its link) open to the site, through any proxy that the environment names, and
forwards each request that comes over the link to the team's bot. The relay is the site's process at
the other end of the link. The team's "private link" is another thing: the secret URL of its page on
the site.

To wake the bot is to start it if need be, and to send it requests until it answers. Its hello is
its reply to a GET, which gives its version and its concurrency.
"""

import random
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

import h11
import httpx
import msgspec
import trio
from msgspec.structs import replace
from wsproto import WSConnection, events
from wsproto.connection import CLIENT, Connection
from wsproto.utilities import RemoteProtocolError

from arena.bots.entrant import DEFAULT_LIMITS, Launched
from arena.bots.http.bot import ReadyBot
from arena.bots.http.connection import explain_connect_error
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.response import MAX_BYTES, Response
from arena.bots.http.transport import HttpSession
from arena.bots.interface import NoReply
from arena.bots.relay import wire
from arena.bots.supervisor import BotSupervisor
from arena.protocol.messages import Hello
from arena.rules import PRESETS
from arena.system.errors import ArenaError
from arena.system.text import shorten

_CONNECT_TIMEOUT_S = 15.0
_MOST_BODY_BYTES, _MOST_REQUEST_BYTES = 64 << 10, 16 << 20
_SILENT_S = 3.0  # the relay pings a silent link twice a second
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0
_REMEMBERED_REPLIES = 256
_BAD_GATEWAY = 502
# The most characters kept of the version that a bot declares. The site's pages cut a version at 60
# characters, and the hash that is appended must still show.
_DECLARED_LENGTH = 40


class Unreached(Exception):
    """The site was not reached this time. The message says why."""


class Ended(Exception):
    """The site has told this client to stop for good."""

    def __init__(self, end: wire.End) -> None:
        super().__init__(end.detail)
        self.end = end


class Site:
    """The club's site, as a team's client reaches it.

    The secret from the team's private link is sent in a header, because proxies do not log headers.
    """

    def __init__(self, url: str, secret: str) -> None:
        self.secret, self._endpoint = secret, Endpoint(url=f"{url}/connect")
        self.name = self._endpoint.parsed.netloc.decode()
        self._path = self._endpoint.parsed.raw_path.decode()
        self._authorization = f"Bearer {secret}"

    async def entry(self) -> wire.Entry:
        """Ask the site which team the private link belongs to."""
        headers = {"Host": self.name, "Authorization": self._authorization}
        async with self._connecting() as stream:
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
        async with self._connecting() as stream:
            return wire.Link(stream, await _open_websocket(stream, request), _MOST_REQUEST_BYTES)

    @asynccontextmanager
    async def _connecting(self) -> AsyncIterator[trio.abc.Stream]:
        """Yield a stream to the site, and close it if the block fails. Raise `Unreached`."""
        site = self._endpoint
        first = _proxy_at(site.proxy) if site.proxy else site
        try:
            with trio.fail_after(_CONNECT_TIMEOUT_S):
                plain = await trio.open_tcp_stream(first.host, first.port)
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
            raise Unreached(f"nothing answered within {_CONNECT_TIMEOUT_S:g} s") from None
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


def _secured(stream: trio.abc.Stream, endpoint: Endpoint) -> trio.abc.Stream:
    if not endpoint.is_https:
        return stream
    return trio.SSLStream(
        stream, endpoint.tls, server_hostname=endpoint.host, https_compatible=True
    )


async def _tunnel(stream: trio.abc.Stream, proxy: Endpoint, site: Endpoint) -> None:
    """Open a CONNECT tunnel, even to an http:// site: a proxy would drop a WebSocket upgrade."""
    target = f"[{site.host}]:{site.port}" if ":" in site.host else f"{site.host}:{site.port}"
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
) -> Response:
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
            return Response(status, body)
    return Response(status, b"")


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
                    raise _refusal(Response(status, body))
    raise _refusal(Response(status, body)) if status else Unreached("it hung up")


def _refusal(response: Response) -> Exception:
    """Return `Ended` if the site itself refused, and `Unreached` for any other answer.

    Such an answer may be a proxy's error page.
    """
    end, _ = wire.read_from_relay(response.body)
    if isinstance(end, wire.End):
        return Ended(end)
    return Unreached(f"status {response.status} came back, and not a tournament that takes teams")


class LocalBot:
    """The team's bot, which is started again if it crashes or hangs."""

    ready: ReadyBot

    def __init__(self, supervisor: BotSupervisor, say: Callable[[str], object]) -> None:
        self._supervisor, self._say = supervisor, say
        self._idle: list[HttpSession] = []
        self._busy, self._waking = 0, trio.Lock()

    async def wake(self, on_failure: Callable[[str], object] = lambda _: None) -> None:
        """Wake the bot, or raise `Absent`. A bot that works is not restarted, even if edited."""
        if not self._waking.locked():
            async with self._waking:
                self._supervisor.content.note_busy()
                while self._idle:
                    await self._idle.pop().aclose()
                self.ready = await self._supervisor.wake(
                    PRESETS["classic"], DEFAULT_LIMITS, on_failure, restart_if_edited=False
                )
                self._note_if_idle()

    @property
    def hello(self) -> Hello | None:
        """The hello to send in place of the bot's own, or None if the bot's own will do.

        The bot's own hello will not do if bot.toml overrides the bot's limits, or if the version is
        a hash of the bot's code.
        """
        ready, entrant = self.ready, self._supervisor.entrant
        is_versioned = isinstance(entrant, Launched) and entrant.version_is_content
        if not (is_versioned or entrant.concurrency or entrant.requests_per_minute):
            return None
        version, declared = ready.hello.version, self._supervisor.declared_version
        if declared and declared != version:
            version = f"{shorten(declared, _DECLARED_LENGTH)}+{version}"
        rate = entrant.requests_per_minute or ready.hello.requests_per_minute
        return replace(
            ready.hello, version=version, concurrency=ready.concurrency, requests_per_minute=rate
        )

    def _note_if_idle(self) -> None:
        if not self._busy:
            self._supervisor.content.note_idle()

    async def ask(self, method: str, body: bytes) -> Response:
        """Forward a request to the bot. If the bot does not answer, return status 502."""
        if self._waking.locked():
            async with self._waking:
                pass
        ready = self.ready
        if method == "GET" and (hello := self.hello) is not None:
            return Response(200, msgspec.json.encode(hello))
        self._supervisor.content.note_busy()
        session = self._idle.pop() if self._idle else HttpSession(ready.endpoint)
        self._busy += 1
        try:
            return await (session.post(body) if method == "POST" else session.send(None))
        except NoReply as failure:
            if method == "POST":
                self._say(f"Your bot did not answer: {failure.detail}.")
            return Response(_BAD_GATEWAY, failure.detail.encode())
        finally:
            self._busy -= 1
            if not self._waking.locked():
                self._note_if_idle()
            # One connection too many could shut the other connections out of a bot that serves one
            # connection at a time.
            has_room = len(self._idle) + self._busy < ready.concurrency
            if has_room and self.ready is ready and not self._waking.locked():
                self._idle.append(session)
            else:
                await session.abort()


class Client:
    """Keeps the link to the site open, and has the bot answer the requests that arrive on it."""

    def __init__(
        self,
        site: Site,
        bot: LocalBot,
        on_report: Callable[[wire.Welcome | wire.GameReport | wire.FaultReport], object],
        say: Callable[[str], object],
    ) -> None:
        self._site, self._bot, self._on_report, self._say = site, bot, on_report, say
        self._id = secrets.token_hex(8)
        self._link: wire.Link | None = None
        self._end: wire.End | None = None
        self._idle_tasks = trio.lowlevel.ParkingLot()
        # These outlast a link, so that a request that is sent again is not worked on twice.
        self._waiting: dict[str, tuple[wire.Request, bytes]] = {}
        self._working: dict[str, trio.CancelScope] = {}
        self._replies: dict[str, bytes] = {}
        self._reports: deque[bytes] = deque(maxlen=wire.MAX_UNCONFIRMED)  # to skip repeats

    async def run(self) -> wire.End:
        """Serve requests, reconnecting as needed, until the site says to stop. Return why."""
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._drop_silent_links)
            while self._end is None:
                try:
                    self._link = await self._connect()
                except Ended as ended:
                    self._end = ended.end
                else:
                    why = await self._link.run(self._handle)
                    if self._end is None:
                        self._say(f"The link was lost: {why}. Reconnecting.")
            self._nursery.cancel_scope.cancel()
        assert self._end is not None
        return self._end

    async def _connect(self) -> wire.Link:
        pause, reported = _FIRST_PAUSE_S, ""
        while True:
            try:
                return await self._site.link(self._id, resume=self._link is not None)
            except Unreached as failure:
                if str(failure) != reported:
                    self._say(f"Cannot reach {self._site.name}: {failure}. Still trying.")
                reported = str(failure)
            # The pause is random, so that a roomful of clients do not all retry at once.
            await trio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    async def _drop_silent_links(self) -> NoReturn:
        while True:
            link = self._link
            if link is None or not link.is_open:
                await trio.sleep(wire.PING_S)
            elif trio.current_time() < link.heard_at + _SILENT_S:
                await trio.sleep_until(link.heard_at + _SILENT_S)
            else:
                link.drop("the site fell silent")

    async def _handle(self, data: bytes) -> None:
        assert self._link is not None
        message, body = wire.read_from_relay(data)
        if isinstance(message, wire.Request):
            if message.id in self._replies:
                self._link.send(self._replies[message.id])
            elif message.id not in self._working:
                self._waiting[message.id] = message, body
                if not self._idle_tasks.unpark():
                    self._nursery.start_soon(self._keep_answering)
        elif isinstance(message, wire.Cancel):
            self._waiting.pop(message.id, None)
            if message.id in self._working:
                self._working[message.id].cancel()
        elif isinstance(message, wire.End):
            self._end = message
            self._link.close()
        elif isinstance(message, wire.Welcome):
            self._on_report(message)
        elif message is not None and data not in self._reports:
            self._reports.append(data)
            self._on_report(message)

    async def _keep_answering(self) -> None:
        """Answer requests until one is cancelled.

        Tasks are reused, because a new task for each request would cost a fifth more CPU time.
        """
        with trio.CancelScope() as working:
            while True:
                while not self._waiting:
                    await self._idle_tasks.park()
                request, body = self._waiting.pop(next(iter(self._waiting)))
                self._working[request.id] = working
                try:
                    self._reply(request, await self._bot.ask(request.method, body))
                finally:
                    del self._working[request.id]
                # The cancellation came too late for this request, and must not hit the next one.
                if working.cancel_called:
                    return
        if request.method == "POST" and self._bot.ready.launched:
            await self._bot.wake()  # restarts the bot if it hangs, as `arena run` would

    def _reply(self, request: wire.Request, response: Response) -> None:
        status = response.status if 200 <= response.status <= 599 else _BAD_GATEWAY
        reply = wire.packed(wire.Reply(request.id, status), response.body[: MAX_BYTES + 1])
        assert self._link is not None
        self._link.send(reply)
        self._replies[request.id] = reply
        if len(self._replies) > _REMEMBERED_REPLIES:
            del self._replies[next(iter(self._replies))]
