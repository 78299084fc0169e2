"""Rate limits as hosts have them, on trio's MockClock."""

import email.utils
import itertools
import math
import time

import httpx
import pytest
import trio

from arena.bots.entrant import Limits
from arena.bots.http.bot import HttpBot
from arena.bots.http.response import Response
from arena.referee.pacing import MOST_WAITS
from arena.referee.referee import refereeing
from arena.rules import PRESETS
from tests.support.refereed import ready_bot

GAMES = 12


@pytest.fixture(autouse=True)
def _rare_ticks(monkeypatch):
    """The stall watch finds nothing on a mock clock, so it need not tick 50 times a second."""
    monkeypatch.setattr("arena.referee.clock._TICK_S", 0.5)
    monkeypatch.setattr("arena.referee.clock._NEAR_S", 1.0)


class FixedWindow:
    def __init__(self, most):
        self.most, self._window, self._count = most, 0, 0

    def retry_after(self, now):
        if now // 60 > self._window:
            self._window, self._count = now // 60, 0
        self._count += 1
        return 60 - now % 60 if self._count > self.most else None


class SlidingWindow:
    def __init__(self, most):
        self.most, self._times = most, []

    def retry_after(self, now):
        if len(self._times) >= self.most and self._times[-self.most] > now - 60:
            return self._times[-self.most] + 60 - now
        return self._times.append(now)


class TokenBucket:
    def __init__(self, most):
        self.most, self._tokens, self._at = most, most, 0

    def retry_after(self, now):
        self._tokens, self._at = (
            min(self.most, self._tokens + (now - self._at) * self.most / 60),
            now,
        )
        if self._tokens < 1:
            return 60 / self.most
        self._tokens -= 1
        return None


async def play_behind(limit, *, says=math.ceil, **keys):
    waits, records, times = [], [], []

    class Host(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            times.append(trio.current_time())
            wait = limit.retry_after(trio.current_time())
            await trio.sleep(0.01)
            headers = {"Retry-After": str(says(wait))} if wait and says else {}
            body = httpx.ByteStream(b'{"move": 0}')
            return httpx.Response(429 if wait else 200, headers=headers, stream=body)

    async def one(number):
        records.append(await referee.play("id", PRESETS["short"], b"%d" % number, [player] * 2))

    async with refereeing(Limits(), on_wait=waits.append) as referee:
        bot = HttpBot(ready_bot("http://a/", concurrency=4, **keys), lambda _: Host())
        player = referee.player(bot)
        async with trio.open_nursery() as nursery:
            for number in range(GAMES):
                nursery.start_soon(one, number)
    return waits, [fault for record in records for fault in record.result.faults], times


@pytest.mark.parametrize("says", [math.ceil, None, lambda _: 1], ids=["truly", "nothing", "1"])
@pytest.mark.parametrize("most", [200, 700])
@pytest.mark.parametrize("kind", [FixedWindow, SlidingWindow, TokenBucket])
@pytest.mark.slow
async def test_the_referee_finds_a_pace_under_the_limit(autojump_clock, kind, most, says):
    waits, faults, times = await play_behind(kind(most), says=says)
    assert faults == []
    paces = [wait.pace.per_minute for wait in waits]
    assert 0 < len(paces) <= MOST_WAITS
    assert all(later < earlier for earlier, later in itertools.pairwise(paces))
    assert times[-1] < 3 * 60 * len(times) / most


async def test_a_stated_rate_needs_no_wait(autojump_clock):
    waits, faults, times = await play_behind(SlidingWindow(700), requests_per_minute=690)
    assert (waits, faults) == ([], [])
    assert times[-1] == pytest.approx(60 * len(times) / 690, rel=0.02)


async def test_a_launched_bot_gets_no_wait(autojump_clock):
    waits, faults, _ = await play_behind(FixedWindow(10), launched=True)
    assert (waits, {fault.kind for fault in faults}) == ([], {"http_status"})


async def test_a_monthly_quota_is_not_waited_for(autojump_clock):
    quota = FixedWindow(0)
    quota.retry_after = lambda _: 86_400
    waits, faults, _ = await play_behind(quota)
    assert (waits, len(faults) >= 3 * GAMES) == ([], True)


def test_retry_after_is_seconds_or_a_date():
    def read(value):
        return Response(429, b"", [(b"Retry-After", value)]).retry_after_s

    date = email.utils.formatdate(time.time() + 3600, usegmt=True).encode()
    assert read(date) == pytest.approx(3600, abs=300)
    assert [read(value) for value in (b"7", b"1.5", b"", b"nan", b"-1", b"\xff")] == [
        7,
        1.5,
        *[None] * 4,
    ]
