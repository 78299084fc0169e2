"""Classifies IP addresses, and sets up a server: its port, its limit on open files, and waitress.

The address checks keep a URL that a stranger supplied away from private networks.
"""

import errno
import logging
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from wsgiref.types import WSGIApplication

from arena.system.errors import ArenaError
from arena.system.text import printable

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# These networks are not public, but older versions of Python say that parts of them are global.
_SPECIAL = [ip_network(each) for each in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23")]
_ENOUGH_FILES = 10_000
_MOST_CONNECTIONS = 500 if sys.platform == "win32" else 2000  # Windows can watch only 512


def _unwrapped(text: str) -> IPv4Address | IPv6Address:
    """Parse an address, without its zone. An IPv4-mapped address comes back as IPv4."""
    address = ip_address(text.partition("%")[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def is_allowed(text: str, networks: Iterable[str]) -> bool:
    """Return whether the address is public, or lies in one of `networks`."""
    address = _unwrapped(text)
    listed = any(address in ip_network(network, strict=False) for network in networks)
    return listed or _is_public(address)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # These carry an IPv4 address, which is where the packets end up.
        if address in _NAT64:
            return _is_public(IPv4Address(int(address) & 0xFFFF_FFFF))
        if address.sixtofour:
            return _is_public(address.sixtofour)
        if address not in _GLOBAL_UNICAST:
            return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special


def is_loopback(host: str) -> bool:
    """Return whether a URL's host names this machine itself."""
    host = host.lower().rstrip(".")
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # short forms, such as 127.1
    try:
        address = _unwrapped(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


@cache
def most_open_files() -> int:
    """Raise this process's limit on open files as far as is needed and allowed, and return it."""
    if sys.platform == "win32":
        return _ENOUGH_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _ENOUGH_FILES:
        with suppress(ValueError, OSError):
            wanted = min(hard, _ENOUGH_FILES) if hard > 0 else _ENOUGH_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return soft if soft > 0 else _ENOUGH_FILES


def wsgi_server(app: WSGIApplication, listener: socket.socket, **options: Any) -> Any:
    """Return a waitress server for `app`, which starts with `run()`. `options` are waitress's.

    Connections get at most half of the limit on open files, so that a request can still open a
    results database.
    """
    from waitress.server import create_server  # slow to import, and the referee serves nothing

    # More requests than threads is an ordinary load here, and no cause for a warning each time.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    return create_server(
        app,
        sockets=[listener],
        connection_limit=min(_MOST_CONNECTIONS, most_open_files() // 2),
        asyncore_use_poll=True,
        **options,
    )


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket, or raise an `ArenaError` that says why it cannot be opened."""
    if not 0 <= port <= 65535:
        raise ArenaError(f"the port must be from 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise ArenaError(
                f"port {port} is taken: stop the program that has it, or choose another port"
            ) from None
        cause = getattr(error, "strerror", None) or error
        raise ArenaError(printable(f"cannot listen on {host}, port {port}: {cause}")) from None


def url_of(listener: socket.socket, host: str) -> str:
    """Return the root URL of a server that listens on `listener`."""
    address = f"[{host}]" if ":" in host else host
    return f"http://{address}:{listener.getsockname()[1]}/"
