"""A TCP or TLS connection on a bare socket, which spends one wait on a request, not several."""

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
from arena.system.addresses import is_allowed
from arena.system.text import printable, shorten

REFUSED = "the connection was refused: check that the bot is running, and on that port"

_NEXT_ADDRESS_S = 0.5
_GOODBYE_S = 0.2
_FIRST_WINSOCK_ERROR = 10_000
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_OUR_SHORTAGES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL}


class Connection:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._fd = sock.fileno()
        self.reader = QuickReader()
        self._poller = poller()
        self._poll = select.poll() if hasattr(select, "poll") else None  # Windows has none
        if self._poll:
            self._poll.register(self._fd, select.POLLIN)

    async def reuse(self, request: bytes) -> bytes:
        """Like `receive`, but gives no bytes if the connection turns out to be of no more use."""
        try:
            if self._poller and self._poller.holds(self._fd):
                try:
                    return await self._poller.read(self._fd, self._socket, request)
                except NotSent as unsent:
                    return await self.receive(unsent.rest)
                except _NOT_YET:
                    return await self.receive()
            return await self.receive(request) if self._is_quiet() else b""
        except OSError:
            return b""  # a server may close an idle connection just as it is used again

    def _is_quiet(self) -> bool:
        """False if the server has closed it, or has sent something that nobody asked for."""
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
        """Sends, then waits for bytes. No bytes mean that the server closed the connection."""
        sock = self._socket
        while after_sending:
            try:
                after_sending = after_sending[sock.send(after_sending) :]
            except (BlockingIOError, ssl.SSLWantWriteError):
                await wait_writable(self._fd)
            except ssl.SSLWantReadError:
                await wait_readable(self._fd)
            except (BrokenPipeError, ConnectionResetError):
                break  # it may have answered before it hung up
        # One read takes a whole TLS record, so nothing is ever left waiting inside the TLS layer.
        try:
            if self._poller:
                return await self._poller.read(self._fd, sock)
            await wait_readable(self._fd)
        except _NOT_YET:
            pass
        while True:
            try:
                return sock.recv(READ_BYTES)
            except (BlockingIOError, ssl.SSLWantReadError):
                await wait_readable(self._fd)
            except ssl.SSLWantWriteError:
                await wait_writable(self._fd)

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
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
        """Waits until the server has let go too, so that it never counts a connection too many."""
        try:
            with suppress(OSError), trio.move_on_after(_GOODBYE_S):
                self._socket.shutdown(socket.SHUT_WR)
                await self.receive()
        finally:
            self.close()


class _SandboxConnection(Connection):
    """Tells the sandbox's warden while the bot is waited for. At other times it may be paused."""

    def __init__(self, sock: socket.socket, door: str) -> None:
        from arena.sandbox.socket_broker import Bell  # which loads on Linux only

        super().__init__(sock)
        self._bell = Bell(door)
        self._poller = None  # which would send without the bell

    async def receive(self, after_sending: bytes = b"") -> bytes:
        try:  # noqa: SIM105, as suppress() is slow for this path
            after_sending = after_sending[self._socket.send(after_sending) :]
        except OSError:
            pass  # `receive` meets it again
        self._bell.press()  # while the bot is already at work
        try:
            return await super().receive(after_sending)
        finally:
            self._bell.release()

    def close(self) -> None:
        super().close()
        self._bell.close()


async def connect(endpoint: Endpoint, on_tls: Callable[[], object] = lambda: None) -> Connection:
    try:
        if endpoint.door is not None:
            from arena.sandbox.socket_broker import dial

            sock = await dial(endpoint.door, endpoint.parsed.port or 80)
            return _SandboxConnection(sock, endpoint.door)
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
    port = endpoint.parsed.port or (443 if endpoint.is_https else 80)
    if endpoint.trusted:
        return await trio.open_tcp_stream(endpoint.host, port)
    # The name is looked up once, and only the checked addresses are dialled.
    found = await trio.socket.getaddrinfo(endpoint.host, port, type=socket.SOCK_STREAM)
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
            return await trio.open_tcp_stream(address, port)
    return await trio.open_tcp_stream(allowed[-1], port)


def explain_connect_error(error: BaseException, *, is_tls: bool = False) -> NoReply:
    """Say why no connection came about. `is_tls` says that a TLS handshake was part of that."""
    causes = list(_root_causes(error))
    if all(getattr(cause, "errno", None) in _OUR_SHORTAGES for cause in causes):
        return OutOfResources("unreachable", f"this machine cannot connect: {_text(causes[0])}")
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
        detail = f"the connection failed ({_text(cause)}): check the network and the firewall"
    # A host that is still waking may hang up in mid-handshake.
    is_lasting = isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError)
    return (Misconfigured if is_lasting else NoReply)("unreachable", detail)


def _root_causes(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _root_causes(each)
    elif getattr(error, "errno", None) is None and (cause := error.__cause__ or error.__context__):
        yield from _root_causes(cause)
    else:
        yield error


def _text(error: BaseException) -> str:
    """Describe an error by its number if it has one, because trio's message holds the address."""
    if not (number := getattr(error, "errno", None)):
        return printable(shorten(str(error), 100))
    if sys.platform == "win32" and number >= _FIRST_WINSOCK_ERROR:  # unknown to `os.strerror`
        return ctypes.FormatError(number).rstrip(".")
    return os.strerror(number)
