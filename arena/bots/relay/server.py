"""The relay process, which carries the referee's requests to bots behind `arena connect`.

It takes HTTP requests on loopback, and passes each over the team's link, which is a WebSocket that
the team's client opened.

A request counts as delivered once it is sent over a link, since a client could deny having got it.
From then on the referee's connection stays open, and the bot's clock runs, whatever the link does.
If the link is down before then, the relay closes the referee's connection, which tells the referee
to wait with the clock stopped.
"""

import gc
import itertools
import os
import secrets
import socket
import sys
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple, NoReturn

import httptools
import trio
from wsproto.connection import SERVER, Connection

from arena.bots.http.relayed import LINK_STATE, Access
from arena.bots.relay import wire
from arena.bots.relay.process import Adopt, Notify, Presence, SiteMessage, Started
from arena.bots.relay.wire import BareStream
from arena.system.network import most_open_files
from arena.system.parent_process import Parent

# A link that has been silent for this long gets no more requests. This is less than the referee
# waits for a late reply, so a link that dies unnoticed costs its bot at most one strike (a fault
# that counts towards forfeiting) in a game.
_QUIET_S = 2.5
_BREAK_S = 3 * wire.PING_S  # a link that works is never silent for this long
_DEAD_S, _HANDSHAKE_S = 30.0, 10.0
# Each client has an allowance of frames, which requests and pings top up, so that no client can
# take the relay's time from the others.
_FRAMES_PER_REQUEST, _FRAMES_PER_PING, _MOST_FRAMES = 100, 10, 500
_RESPONSE = b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%b"


class _Pending(NamedTuple):
    """A request that awaits its reply, and the referee's connection to send the reply on."""

    message: bytes
    referee: BareStream


class _Team:
    """A team's link, and the messages that must be sent again if the link is replaced."""

    def __init__(self) -> None:
        self.client = ""
        self.link: wire.Link | None = None
        self._broken_at = trio.current_time()  # when the link was last seen down or silent
        self.pending: dict[str, _Pending] = {}
        # The messages that the client has not confirmed. Each is followed by a ping, whose pong
        # confirms it, and is keyed by that ping's payload.
        self._unconfirmed: dict[bytes, bytes] = {}

    @property
    def is_connected(self) -> bool:
        link = self.link
        return link is not None and link.is_open and trio.current_time() < link.heard_at + _QUIET_S

    def note_any_break(self) -> None:
        """Record the time if the link is down or has been silent for too long."""
        now, link = trio.current_time(), self.link
        if link is None or not link.is_open or now > link.heard_at + _BREAK_S:
            self._broken_at = now

    def link_state(self) -> bytes:
        """Return whether the link is up and for how long it has been, packed for the referee."""
        self.note_any_break()
        return LINK_STATE.pack(self.is_connected, trio.current_time() - self._broken_at)

    def notify(self, message: bytes) -> None:
        """Send `message`, and keep it until a later ping is answered: a link can die silently."""
        self._unconfirmed[receipt := secrets.token_bytes(8)] = message
        if len(self._unconfirmed) > wire.MAX_UNCONFIRMED:
            del self._unconfirmed[next(iter(self._unconfirmed))]
        self._send_unconfirmed(receipt)

    def _send_unconfirmed(self, receipt: bytes) -> None:
        if self.link is not None:
            self.link.frames_allowed += 1
            self.link.send(self._unconfirmed[receipt])
            self.link.ping(receipt)

    def deliver(self, message: bytes) -> None:
        """Send a request, and let the client send frames in reply."""
        assert self.link is not None
        most = _MOST_FRAMES + len(self.pending)
        self.link.frames_allowed = min(most, self.link.frames_allowed + _FRAMES_PER_REQUEST)
        self.link.send(message)

    def take_link(self, link: wire.Link, client: str) -> None:
        """Replace the team's link, and send again all that is unanswered or unconfirmed."""
        if self.link is not None:
            if client != self.client:
                self.link.send(wire.packed(wire.REPLACED))
            self.link.close()
        self.link, self.client, link.frames_allowed = link, client, _MOST_FRAMES
        self._broken_at = trio.current_time()
        link.on_pong = lambda receipt: self._unconfirmed.pop(receipt, None)
        link.send(wire.packed(wire.Welcome()))
        for each in self.pending.values():
            self.deliver(each.message)
        for receipt in self._unconfirmed:
            self._send_unconfirmed(receipt)

    async def pass_on_reply(self, message: bytes) -> None:
        reply, body = wire.read_from_client(message)
        pending = self.pending.pop(reply.id, None)
        response = _RESPONSE % (reply.status, len(body), body)
        if pending and (rest := pending.referee.send_now(response)):
            # A reply that got here counts, even if its link is lost just now.
            lost = suppress(trio.BrokenResourceError, trio.ClosedResourceError)
            with lost, trio.CancelScope(shield=True):
                await pending.referee.send_all(rest)


class _RequestReader:
    """Parses the HTTP requests on one of the referee's connections, which come one at a time."""

    def __init__(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._body, self._is_whole = b"", False

    def feed(self, data: bytes) -> tuple[Literal["GET", "POST"], bytes] | None:
        self._parser.feed_data(data)
        if not self._is_whole:
            return None
        body, self._body, self._is_whole = self._body, b"", False
        return "GET" if self._parser.get_method() == b"GET" else "POST", body

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._is_whole = True


class _Relay:
    """Serves the referee's connections, the teams' links and the site's messages."""

    def __init__(self, parent: Parent[SiteMessage], access: Access, nursery: trio.Nursery) -> None:
        self._parent, self._access, self._nursery = parent, access, nursery
        self._teams: dict[int, _Team] = defaultdict(_Team)
        self._reported: set[int] = set()
        # A client remembers its replies by id, even across a restart of the server, so each relay's
        # ids get a random prefix.
        prefix = secrets.token_hex(4)
        self._ids = (f"{prefix}-{number}" for number in itertools.count())

    def handle(self, message: SiteMessage, sock: socket.socket | None) -> None:
        team = self._teams[message.team]
        if isinstance(message, Adopt):
            assert sock is not None
            self._nursery.start_soon(self._serve_client, team, message, sock)
        elif not message.is_last:
            team.notify(message.payload)
        elif team.link is not None and team.client == message.client:
            team.link.send(message.payload)
            team.link.close()

    async def _serve_client(self, team: _Team, message: Adopt, sock: socket.socket) -> None:
        with sock, suppress(OSError):
            # The handshake's response is sent at once, so that links take over in the order in
            # which the site accepted them.
            sock.setblocking(False)
            sock.sendall(message.acceptance)
            stream = trio.SocketStream(trio.socket.from_stdlib_socket(sock))
            link = wire.Link(stream, Connection(SERVER), wire.MOST_REPLY_BYTES)
            team.take_link(link, message.client)
            self._report_presence()
            await link.run(team.pass_on_reply)
            if team.link is link:
                team.link = None
            self._report_presence()

    async def serve_referee(self, stream: trio.SocketStream) -> None:
        with suppress(trio.BrokenResourceError):
            number = None
            with trio.move_on_after(_HANDSHAKE_S):
                number = await self._access.team_wanted(stream)
            if number is not None:
                team = self._teams[number]
                await stream.send_all(self._access.relay_key + team.link_state())
                async with BareStream(stream) as referee:
                    await self._pass_on_requests(team, referee)

    async def _pass_on_requests(self, team: _Team, referee: BareStream) -> None:
        reader, request_id = _RequestReader(), ""
        try:
            while data := await referee.receive_some():
                if request := reader.feed(data):
                    if not team.is_connected:
                        return
                    (method, body), request_id = request, next(self._ids)
                    message = wire.packed(wire.Request(request_id, method), body)
                    team.pending[request_id] = _Pending(message, referee)
                    team.deliver(message)
        finally:
            if team.pending.pop(request_id, None):
                team.notify(wire.packed(wire.Cancel(request_id)))

    async def watch_links(self) -> NoReturn:
        """Ping quiet links, drop dead ones, and tell the site who is connected."""
        while True:
            await trio.sleep(wire.PING_S)
            now = trio.current_time()
            for team in self._teams.values():
                team.note_any_break()
            for link in filter(None, (team.link for team in self._teams.values())):
                if link.frames_allowed < _MOST_FRAMES:
                    link.frames_allowed += _FRAMES_PER_PING
                if now > link.heard_at + _DEAD_S:
                    link.drop("it fell silent")
                elif now > link.heard_at + wire.PING_S:
                    link.ping()
            self._report_presence()

    def _report_presence(self) -> None:
        connected = {number for number, team in self._teams.items() if team.is_connected}
        for number in connected ^ self._reported:
            self._parent.send(Presence(number, number in connected))
        self._reported = connected


def _receive_from_site(
    parent: Parent[SiteMessage], relay: _Relay, loop: trio.lowlevel.TrioToken
) -> NoReturn:
    while True:
        message = parent.receive()
        sock = None if isinstance(message, Notify) else _handed_socket(message)
        loop.run_sync_soon(relay.handle, message, sock)


def _handed_socket(message: Adopt) -> socket.socket:
    if sys.platform == "win32":
        return socket.fromshare(message.shared)
    with socket.fromfd(int(sys.argv[1]), socket.AF_UNIX, socket.SOCK_STREAM) as sockets:
        return socket.socket(fileno=socket.recv_fds(sockets, 1, 1)[1][0])


async def _main() -> None:
    most_open_files()
    parent: Parent[SiteMessage] = Parent(SiteMessage)
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    access = Access.draw(listeners[0].socket.getsockname()[1])
    parent.send(Started(access, os.getpid()))
    async with trio.open_nursery() as nursery:
        relay, loop = _Relay(parent, access, nursery), trio.lowlevel.current_trio_token()
        in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True)
        nursery.start_soon(in_thread, _receive_from_site, parent, relay, loop)
        nursery.start_soon(relay.watch_links)
        await trio.serve_listeners(relay.serve_referee, listeners)


if __name__ == "__main__":
    gc.freeze()
    trio.run(_main)
