"""Looks host names up so that one whose lookups hang holds up no other."""

import socket
from collections import defaultdict
from functools import partial
from typing import Any

import trio

_THREADS_PER_HOST = 8


class LookupsApart(trio.abc.HostnameResolver):
    """trio's own lookups share one pool of threads, with each other and with the store."""

    def __init__(self) -> None:
        self._threads: dict[object, trio.CapacityLimiter] = defaultdict(
            partial(trio.CapacityLimiter, _THREADS_PER_HOST)
        )

    async def getaddrinfo(self, host: bytes | None, *query: Any, **options: Any) -> Any:
        lookup = partial(socket.getaddrinfo, host, *query, **options)
        threads = self._threads[host]
        return await trio.to_thread.run_sync(lookup, limiter=threads, abandon_on_cancel=True)

    async def getnameinfo(self, sockaddr: Any, flags: int) -> tuple[str, str]:
        return await trio.to_thread.run_sync(socket.getnameinfo, sockaddr, flags)
