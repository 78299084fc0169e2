"""Classifies IP addresses, to keep a URL that a stranger supplied away from private networks."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Older versions of Python call parts of these global.
_SPECIAL = [ip_network(each) for each in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23")]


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
