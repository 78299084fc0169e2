"""Requests that are held until the end of the event loop's turn, on real sockets."""

import select
import socket

import pytest
import trio
import trio.testing

from arena.bots.http.bot import HttpBot
from arena.bots.http.connection import Connection
from arena.bots.poller import poller
from arena.referee.referee import refereeing
from tests.support.refereed import PATIENT, ready_bot

pytestmark = pytest.mark.skipif(not hasattr(select, "epoll"), reason="only Linux has a poller")


@pytest.fixture
async def ends():
    """A connection that has had one reply, and the server's end of it."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    connection = Connection(ours)
    with theirs:
        theirs.setblocking(False)
        theirs.send(b"first")
        assert await connection.receive() == b"first"
        yield connection, theirs
        connection.close()


@pytest.mark.parametrize("size", [10, 4 << 20])
async def test_a_held_request_arrives_whole_once_the_turn_is_over(ends, nursery, size):
    (connection, server), received = ends, bytearray()
    request = bytes(range(256)) * (size // 256) + b"end"

    async def answer():
        while len(received) < len(request):
            await trio.lowlevel.wait_readable(server)
            received.extend(server.recv(1 << 20))
        server.send(b"reply")

    nursery.start_soon(answer)
    departure, held_at = poller().hold(), trio.current_time()
    assert await connection.reuse(request) == b"reply"
    assert received == request and held_at < departure.at


@pytest.mark.parametrize("held", [True, False])
async def test_nothing_is_sent_after_bytes_that_nobody_asked_for(ends, held):
    connection, server = ends
    if held:
        poller().hold()
    server.send(b"HTTP/1.1 408 Idle\r\n\r\n")
    assert await connection.reuse(b"request") == b""
    with pytest.raises(BlockingIOError):
        server.recv(100)


async def test_a_held_request_that_is_cancelled_never_leaves(ends):
    connection, server = ends
    with trio.CancelScope() as scope:
        scope.cancel()
        poller().hold()
        await connection.reuse(b"request")
    await trio.lowlevel.checkpoint()
    assert scope.cancelled_caught
    with pytest.raises(BlockingIOError):
        server.recv(100)


async def test_an_idle_connection_that_is_closed_lets_the_loop_rest(ends):
    connection, server = ends
    server.close()
    await trio.testing.wait_all_tasks_blocked()
    assert await connection.reuse(b"request") == b""


@pytest.mark.parametrize("has_epoll", [True, False])
async def test_a_crowds_own_work_is_on_no_clock(has_epoll, serve_bot, mock_clock, monkeypatch):
    """Time passes only while a game works, just before its request."""
    if not has_epoll:
        monkeypatch.delattr(select, "epoll")
    crowd, seconds = 24, []

    async def ask(player, work_s):
        mock_clock.jump(work_s)
        answer = await player.ask(b'{"type": "game_over"}', 30)
        assert answer.outcome.choice == 0
        seconds.append(answer.seconds)

    async with refereeing(PATIENT) as referee:
        player = referee.player(HttpBot(ready_bot(serve_bot().url, concurrency=crowd)))
        for work_s in (0, 0.001):  # the first round opens the connections
            seconds.clear()
            async with trio.open_nursery() as games:
                for _ in range(crowd):
                    games.start_soon(ask, player, work_s)
        await player.aclose()
    assert seconds.count(0) == crowd - 8  # the first few are no crowd yet
