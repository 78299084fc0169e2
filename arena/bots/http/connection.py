"""Opens TCP and TLS connections to bots, and explains why one could not be opened.

A connection uses a bare non-blocking socket. A request then waits on the event loop once, where
trio's streams would wait several times.
"""

import ctypes
import errno
import os
import select
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

import trio
from trio.lowlevel import notify_closing, wait_readable, wait_writable

from arena.bots.http.endpoint import Endpoint
from arena.bots.http.readers import QuickReader
from arena.bots.http.relayed import open_relayed
from arena.bots.http.response import Misconfigured
from arena.bots.interface import NoReply, OutOfResources
from arena.bots.poller import READ_BYTES, NotSent, poller
from arena.system.network import is_allowed
from arena.system.text import printable, shorten

REFUSED = "the connection was refused: check that the bot is running, and on that port"

_NEXT_ADDRESS_S = 0.5
_CLOSE_TIMEOUT_S = 0.2
_FIRST_WINSOCK_ERROR = 10_000
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_LOCAL_RESOURCE_ERRORS = {
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOBUFS,
    errno.ENOMEM,
    errno.EADDRNOTAVAIL,
}


class Connection:
    """One connection to a bot, which carries one request at a time."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._fd = sock.fileno()
        self.reader = QuickReader()
        self._poller = poller()
        self._poll = select.poll() if hasattr(select, "poll") else None  # Windows has none
        if self._poll:
            self._poll.register(self._fd, select.POLLIN)

    async def reuse(self, request: bytes) -> bytes:
        """Send `request` on this idle connection, and return the first bytes of the response.

        Return no bytes if the connection can no longer be used, so that the caller opens another.
        """
        try:
            if self._poller and self._poller.holds(self._fd):
                try:
                    return await self._poller.read(self._fd, self._socket, request)
                except NotSent as unsent:
                    return await self.receive(unsent.rest)
                except _WOULD_BLOCK:
                    return await self.receive()
            return await self.receive(request) if self._is_reusable() else b""
        except OSError:
            return b""  # a server may close an idle connection just as it is used again

    def _is_reusable(self) -> bool:
        """Return False if the server has closed the connection or has sent unrequested bytes."""
        if self._poll and not self._poll.poll(0):  # far cheaper than a read that fails
            return True
        try:
            self._socket.recv(1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return True
        except OSError:
            pass
        return False

    async def receive(self, after_sending: bytes = b"") -> bytes:
        """Send `after_sending`, then return the next bytes, or b"" if the server has closed."""
        sock = self._socket
        while after_sending:
            try:
                after_sending = after_sending[sock.send(after_sending) :]
            except (BlockingIOError, ssl.SSLWantWriteError):
                await wait_writable(self._fd)
            except ssl.SSLWantReadError:
                await wait_readable(self._fd)
            except (BrokenPipeError, ConnectionResetError):
                break  # the server may have answered before it hung up
        # One read takes a whole TLS record, so nothing is ever left waiting inside the TLS layer.
        try:
            if self._poller:
                return await self._poller.read(self._fd, sock)
            await wait_readable(self._fd)
        except _WOULD_BLOCK:
            pass
        while True:
            try:
                return sock.recv(READ_BYTES)
            except (BlockingIOError, ssl.SSLWantReadError):
                await wait_readable(self._fd)
            except ssl.SSLWantWriteError:
                await wait_writable(self._fd)

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        """Perform the TLS handshake."""
        self._socket = secured = context.wrap_socket(
            self._socket, server_hostname=host.rstrip("."), do_handshake_on_connect=False
        )
        while True:
            try:
                return secured.do_handshake()
            except ssl.SSLWantReadError:
                await wait_readable(self._fd)
            except ssl.SSLWantWriteError:
                await wait_writable(self._fd)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            if self._poller:
                self._poller.forget(self._fd)
            notify_closing(self._fd)
            self._socket.close()

    async def aclose(self) -> None:
        """Close, and wait briefly for the server to close too.

        Otherwise a server that limits its connections might still count this one when the next
        arrives.
        """
        try:
            with suppress(OSError), trio.move_on_after(_CLOSE_TIMEOUT_S):
                self._socket.shutdown(socket.SHUT_WR)
                await self.receive()
        finally:
            self.close()


class _SandboxConnection(Connection):
    """A connection to a sandboxed bot, which signals to the sandbox monitor while it waits.

    The sandbox monitor is the process that enforces the sandbox's limits. It may pause a bot that
    uses the CPU while nobody waits for a response.
    """

    def __init__(self, sock: socket.socket, broker_folder: str) -> None:
        from arena.sandbox.socket_broker import ActivitySignal  # it can be imported only on Linux

        super().__init__(sock)
        self._activity = ActivitySignal(broker_folder)
        self._poller = None  # the poller would send requests without the activity signal

    async def receive(self, after_sending: bytes = b"") -> bytes:
        try:  # noqa: SIM105, as suppress() is slow for this path
            after_sending = after_sending[self._socket.send(after_sending) :]
        except OSError:
            pass  # the base class's `receive` gets the same error, and handles it
        self._activity.begin()  # after sending, so that the bot can already start work
        try:
            return await super().receive(after_sending)
        finally:
            self._activity.end()

    def close(self) -> None:
        super().close()
        self._activity.close()


async def connect(endpoint: Endpoint, on_tls: Callable[[], object] = lambda: None) -> Connection:
    """Open a connection, or raise `NoReply`. `on_tls` is called as the TLS handshake begins."""
    try:
        if endpoint.broker_folder is not None:
            from arena.sandbox.socket_broker import connect_to_bot

            sock = await connect_to_bot(endpoint.broker_folder, endpoint.port)
            return _SandboxConnection(sock, endpoint.broker_folder)
        stream = await _open_stream(endpoint)
        sock = socket.socket(fileno=stream.socket.detach())
        sock.setblocking(False)
        connection = Connection(sock)
        try:
            if endpoint.is_https:
                on_tls()
                await connection.start_tls(endpoint.tls, endpoint.host)
        except BaseException:
            connection.close()
            raise
    except (OSError, UnicodeError) as error:
        raise explain_connect_error(error, is_tls=endpoint.is_https) from None
    return connection


async def _open_stream(endpoint: Endpoint) -> trio.SocketStream:
    if endpoint.relayed:
        return await open_relayed(endpoint.relayed)
    if endpoint.trusted:
        return await trio.open_tcp_stream(endpoint.host, endpoint.port)
    # Look the name up once and connect only to the checked addresses, so that a second lookup
    # cannot lead somewhere else.
    found = await trio.socket.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_STREAM)
    addresses = [str(each[4][0]) for each in found]
    allowed = [each for each in addresses if is_allowed(each, endpoint.allow_networks)]
    if not allowed:
        raise Misconfigured(
            "unreachable",
            "the URL leads to an address that is not public: host the bot publicly, or ask the "
            "organiser to add your network to allow_networks",
        )
    for address in allowed[:-1]:
        with suppress(OSError), trio.move_on_after(_NEXT_ADDRESS_S):
            return await trio.open_tcp_stream(address, endpoint.port)
    return await trio.open_tcp_stream(allowed[-1], endpoint.port)


def explain_connect_error(error: BaseException, *, is_tls: bool = False) -> NoReply:
    """Return the fault for a failed connection attempt. `is_tls` says whether it used TLS."""
    causes = list(_root_causes(error))
    if all(getattr(cause, "errno", None) in _LOCAL_RESOURCE_ERRORS for cause in causes):
        return OutOfResources(
            "unreachable", f"this machine cannot connect: {_describe_error(causes[0])}"
        )
    cause = next((each for each in causes if isinstance(each, ConnectionRefusedError)), causes[0])
    if isinstance(cause, ConnectionRefusedError):
        detail = REFUSED
    elif isinstance(cause, socket.gaierror | UnicodeError):
        detail = "the host name was not found: check its spelling, and that any tunnel is open"
    elif isinstance(cause, ssl.SSLCertVerificationError):
        detail = (
            f"the TLS certificate was refused ({printable(cause.verify_message)}): use a valid "
            "one, or have the organiser name its authority in ca_file"
        )
    elif isinstance(cause, ssl.SSLError):
        detail = f"TLS failed ({cause.reason}): if the bot speaks plain HTTP, use http://"
    elif isinstance(cause, ConnectionResetError | BrokenPipeError):
        detail = (
            "the server hung up as TLS began: if the bot speaks plain HTTP, use http://"
            if is_tls
            else "the connection broke off: check that the server is up, and the network"
        )
    else:
        detail = (
            f"the connection failed ({_describe_error(cause)}): check the network and the firewall"
        )
    # A hosting service that is still starting the bot may hang up in mid-handshake.
    is_permanent = isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError)
    return (Misconfigured if is_permanent else NoReply)("unreachable", detail)


def _root_causes(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _root_causes(each)
    elif getattr(error, "errno", None) is None and (cause := error.__cause__ or error.__context__):
        yield from _root_causes(cause)
    else:
        yield error


def _describe_error(error: BaseException) -> str:
    """Describe an error by its number if it has one, because trio's message holds the address."""
    if not (number := getattr(error, "errno", None)):
        return printable(shorten(str(error), 100))
    if sys.platform == "win32" and number >= _FIRST_WINSOCK_ERROR:  # unknown to `os.strerror`
        return ctypes.FormatError(number).rstrip(".")
    return os.strerror(number)
