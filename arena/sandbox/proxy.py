"""The HTTP proxy that is a sandboxed build's only route to the network.

It connects only to public addresses, and to networks that the organiser has allowed.
"""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import h11
import trio

from arena.system.network import is_allowed

_MOST_CONNECTIONS = 128
_CONNECT_S = 10.0
_OWN_HEADERS = (b"connection", b"proxy-connection", b"proxy-authorization")


def serve(listener: int, allow_networks: Sequence[str], say: Callable[[str], object]) -> None:
    """Serve for ever on the socket descriptor `listener`. `say` logs each failed connection."""
    trio.run(_accept, listener, allow_networks, say)


async def _accept(
    listener: int, allow_networks: Sequence[str], say: Callable[[str], object]
) -> None:
    server = trio.SocketListener(trio.socket.socket(fileno=listener))
    free_slots = trio.Semaphore(_MOST_CONNECTIONS)

    async def serve_one(client: trio.SocketStream) -> None:
        async with client:
            with suppress(OSError, ValueError, h11.ProtocolError, trio.BrokenResourceError):
                await _relay(client, allow_networks, say)
        free_slots.release()

    async with trio.open_nursery() as nursery:
        while True:
            await free_slots.acquire()
            nursery.start_soon(serve_one, await server.accept())


async def _relay(
    client: trio.SocketStream, allow_networks: Sequence[str], say: Callable[[str], object]
) -> None:
    parser = h11.Connection(h11.SERVER)
    while (request := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await client.receive_some())
    if not isinstance(request, h11.Request):
        return
    is_tunnel = request.method == b"CONNECT"
    url = urlsplit("//" * is_tunnel + request.target.decode())
    try:
        server = await _open(url.hostname or "", url.port or 80, allow_networks)
    except OSError as error:
        say(f"[the build cannot reach {url.hostname}: {error}]")
        await client.send_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        return
    async with server:
        if is_tunnel:
            await client.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            # The next request may be for another host, so this connection serves only one.
            target = (url.path or "/") + (f"?{url.query}" if url.query else "")
            lines = [b"%b %b HTTP/1.1" % (request.method, target.encode()), b"Connection: close"]
            lines += [b": ".join(each) for each in request.headers if each[0] not in _OWN_HEADERS]
            await server.send_all(b"\r\n".join([*lines, b"", b""]))
        await server.send_all(parser.trailing_data[0])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_pump, client, server)
            await _pump(server, client)
            nursery.cancel_scope.cancel()


async def _open(host: str, port: int, allow_networks: Sequence[str]) -> trio.SocketStream:
    # Look the name up once and connect only to the checked addresses, so that a second lookup
    # cannot lead somewhere else.
    found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    allowed = [str(each[4][0]) for each in found if is_allowed(str(each[4][0]), allow_networks)]
    for address in allowed:
        with suppress(OSError), trio.move_on_after(_CONNECT_S):
            return await trio.open_tcp_stream(address, port)
    raise OSError("it does not answer" if allowed else "its address is not public")


async def _pump(source: trio.SocketStream, sink: trio.SocketStream) -> None:
    with suppress(trio.BrokenResourceError):
        async for data in source:
            await sink.send_all(data)
        await sink.send_eof()
