"""Whatever bytes come, in whatever pieces, the outcome is a move or a fault."""

import itertools

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from arena.bots.http import transport
from arena.bots.http.bot import choice_in
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.readers import QuickReader
from arena.bots.interface import BotFault, NoReply
from tests.support.raw_bot import http
from tests.support.strategies import seeded

WHOLE = [
    http(),
    http({"moves": [{"action": "pass"}]}, headers=b"Date: today\r\nConnection: keep-alive\r\n"),
    b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n{"mov\r\n5\r\ne":0}\r\n0\r\n\r\n',
    b'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\n\n{"move": 0}',
]
WORDS = [
    *(b"HTTP/1.1 ", b"200 OK", b"101 Go", b"304", b"\r\n", b"\n", b": ", b"0", b"-1", b"9" * 5000),
    *(b"Content-Length: ", b"Transfer-Encoding: chunked\r\n", b"Content-Encoding: br\r\n"),
    *(b"Upgrade: h2c\r\nConnection: upgrade\r\n", b"Location: \xff\x1b\r\n", b'{"move": 0}'),
]
noise = st.lists(st.sampled_from(WORDS) | st.binary(max_size=8), max_size=12).map(b"".join)


@st.composite
def damaged(draw):
    whole = draw(st.sampled_from(WHOLE))
    start = draw(st.integers(0, len(whole)))
    return whole[:start] + draw(noise) + whole[start + draw(st.integers(0, 12)) :]


cuts = st.lists(st.integers(0, 120), max_size=8)


class Scripted:
    """A connection that delivers its pieces, and then closes."""

    def __init__(self, data, places):
        edges = itertools.pairwise([0, *sorted(places), len(data)])
        self._pieces = filter(None, [data[start:end] for start, end in edges])
        self.reader = QuickReader()

    async def receive(self, after_sending=b""):
        return next(self._pieces, b"")

    def close(self):
        pass


def outcome(data, places):
    async def connect(*_):
        return Scripted(data, places)

    async def ask():
        try:
            return choice_in(await transport.SlotTransport(Endpoint(url="http://bot/")).post(b"{}"))
        except (BotFault, NoReply) as fault:
            assert fault.detail.isprintable() and len(fault.detail) < 400
            return fault.kind

    real, transport.connect = transport.connect, connect
    try:
        return trio.run(ask)
    finally:
        transport.connect = real


@seeded(600)
@given(st.binary() | noise | damaged(), cuts)
@pytest.mark.slow
def test_any_bytes_give_a_move_or_a_fault(data, places):
    result = outcome(data, places)
    assert isinstance(result, int | tuple) or result in ("unreachable", "http_status", "bad_reply")


@seeded(200)
@given(st.sampled_from(WHOLE), cuts)
def test_a_good_reply_is_good_wherever_it_is_split(data, places):
    assert not isinstance(whole := outcome(data, []), str)
    assert outcome(data, places) == whole


def read_quickly(reader, pieces):
    for piece in pieces:
        if (body := reader.feed(piece)) is not None or reader.gave_up:
            return body, reader.gave_up, body is not None and reader.keep_alive
    return None


@seeded(200)
@given(st.sampled_from(WHOLE[:3]), st.just(0) | st.integers(15, 60), st.data())
def test_a_response_is_read_the_same_whatever_came_before(first, cut, data):
    size = len(first.partition(b"\r\n\r\n")[2])
    lookalike = st.binary(min_size=size - 1, max_size=size + 1).map(first[:-size].__add__)
    second = data.draw(st.sampled_from([*WHOLE, first[cut:]]) | lookalike | damaged())
    used = QuickReader()
    assert read_quickly(used, filter(None, [first[:cut], first[cut:]]))[0]
    assert read_quickly(used, [second]) == read_quickly(QuickReader(), [second])


def test_a_reply_that_stops_anywhere_short_is_unreachable():
    for whole in WHOLE[:3]:
        assert {outcome(whole[:end], []) for end in range(len(whole))} == {"unreachable"}
