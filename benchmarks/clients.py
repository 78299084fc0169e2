"""The baselines that the referee's cost is compared with.

Each public function returns the CPU seconds of one request or move.
"""

import contextlib
import importlib.util
import io
import time
from collections.abc import Awaitable, Callable, Sequence

import httptools
import httpx
import msgspec
import trio

from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game
from benchmarks.rig import children_cpu, posts_received


def _typical_request() -> bytes:
    """Return the request of median size in a game like those that the referee plays."""
    transcript = Transcript(Game(PRESETS["classic"], b"benchmark"), "0123456789abcdef")
    requests = []
    while legal := transcript.game.legal_moves():
        if len(legal) > 1:
            requests.append(msgspec.json.encode(transcript.move_request(1000, 3000)))
        transcript.apply(legal[0])
    return sorted(requests, key=len)[len(requests) // 2]


REQUEST = _typical_request()
_Post = Callable[[], Awaitable[object]]


async def _cpu_per_post(connections: Sequence[_Post], requests: int) -> float:
    async def keep_posting(post: _Post) -> None:
        for _ in range(requests // len(connections)):
            await post()

    for post in connections:  # connecting is not counted
        await post()
    start = time.process_time()
    async with trio.open_nursery() as nursery:
        for post in connections:
            nursery.start_soon(keep_posting, post)
    return (time.process_time() - start) / (requests // len(connections) * len(connections))


async def stock_httpx(urls: Sequence[str], concurrency: int) -> float:
    """Measure stock httpx with one client for each connection, which is its cheapest use."""

    def poster(client: httpx.AsyncClient, url: str) -> _Post:
        return lambda: client.post(
            url, content=REQUEST, headers={"Content-Type": "application/json"}
        )

    async with contextlib.AsyncExitStack() as stack:
        connections = [
            poster(
                await stack.enter_async_context(httpx.AsyncClient(trust_env=False, verify=False)),
                url,
            )
            for url in [*urls] * concurrency
        ]
        return await _cpu_per_post(connections, 6400)


class _BareConnection:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._socket, self._parser = stream.socket, httptools.HttpResponseParser(self)
        head = b"POST / HTTP/1.1\r\nHost: bot\r\nContent-Length: %d\r\n\r\n" % len(REQUEST)
        self._request, self._waiting = head + REQUEST, False

    def on_message_complete(self) -> None:
        self._waiting = False

    async def post(self) -> None:
        self._waiting = True
        await self._socket.send(self._request)
        while self._waiting:
            self._parser.feed_data(await self._socket.recv(4096))


async def bare_socket(urls: Sequence[str], concurrency: int) -> float:
    """Measure a trio socket and httptools, with no deadline, limit or game."""
    async with contextlib.AsyncExitStack() as stack:
        connections = []
        for url in [*urls] * concurrency:
            stream = await trio.open_tcp_stream("127.0.0.1", httpx.URL(url).port or 80)
            connections.append(_BareConnection(await stack.enter_async_context(stream)).post)
        return await _cpu_per_post(connections, 32_000)


def engine() -> float:
    """Measure listing the legal moves and making one, including a share of the deal."""
    moves, start = 0, time.process_time()
    for number in range(300):
        game = Game(PRESETS["classic"], b"%d" % number)
        while legal := game.legal_moves():
            game.apply(legal[0])
        moves += game.step
    return (time.process_time() - start) / moves


def kaggle_environments(urls: Sequence[str]) -> float | None:
    """Measure its rock-paper-scissors game between URL agents, or return None if not installed."""
    if importlib.util.find_spec("kaggle_environments") is None:
        return None
    with contextlib.redirect_stdout(io.StringIO()):  # it lists the games that it cannot load
        from kaggle_environments import make
    game = make("rps", configuration={"episodeSteps": 150})
    posts, start = posts_received(urls), time.process_time() + children_cpu()
    game.run(list(urls))
    if game.pool is not None:  # its processes count once they have ended
        game.pool.close()
        game.pool.join()
    return (time.process_time() + children_cpu() - start) / (posts_received(urls) - posts)
