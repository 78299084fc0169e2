"""The clock, on trio's MockClock: no test here waits for real."""

import json
import math
from collections import Counter

import httpx
import pytest
import trio

from arena.bots.entrant import Limits
from arena.bots.http.bot import HttpBot
from arena.bots.interface import NoReply, OutOfResources
from arena.referee.admission import Admission, Capacity
from arena.referee.clock import StallWatch
from arena.referee.record import percentile_ms
from arena.referee.referee import refereeing
from arena.system.errors import ArenaError
from tests.support.refereed import BRIEF, play, ready_bot

LIMITS = Limits(move_ms=1000, bank_ms=3000)


class Thinker(httpx.AsyncBaseTransport):
    """One busy server. Each act is the seconds that a request takes, or a coroutine function."""

    def __init__(self, *acts, then=0):
        self.requests, self._acts, self._then, self._busy_until = [], list(acts), then, 0

    async def handle_async_request(self, request):
        self.requests.append(json.loads(request.content))
        act = self._acts.pop(0) if self._acts else self._then
        if callable(act):
            await act()
        else:
            self._busy_until = max(self._busy_until, trio.current_time()) + act
            await trio.sleep_until(self._busy_until)
        return httpx.Response(200, stream=httpx.ByteStream(b'{"move": 0}'))


async def play_thinker(thinker, limits=LIMITS, **options):
    def transport(endpoint):
        return thinker if endpoint.host == "thinker" else Thinker()

    bot = ready_bot("http://thinker/", **options)
    return await play(bot, "http://prompt/", limits=limits, transport=transport)


def kinds(record):
    return [fault.kind for fault in record.result.faults]


async def test_time_beyond_move_ms_comes_out_of_the_bank(autojump_clock):
    thinker = Thinker(0.999, 1.5, 3.4, 1.0)
    assert kinds(await play_thinker(thinker)) == []
    assert [each["bank_ms"] for each in thinker.requests[:5]] == [3000, 3000, 2500, 100, 100]
    assert {each["move_ms"] for each in thinker.requests} == {1000}


async def test_a_timeout_empties_the_bank_and_is_explained(autojump_clock):
    thinker = Thinker(4.01, 1.01, 0.99)
    assert kinds(await play_thinker(thinker)) == ["timeout", "timeout"]
    first, second, third, fourth = thinker.requests[:4]
    assert second["bank_ms"] == 0
    assert second["last_fault"] == {
        "kind": "timeout",
        "detail": "the reply took 4010 ms, and had 4000 ms (move_ms plus the bank): answer sooner",
        "step": first["step"],
        "elapsed_ms": 4000,
    }
    assert (third["last_fault"]["elapsed_ms"], fourth["last_fault"]) == (1000, None)


async def test_one_slow_move_is_one_strike(autojump_clock):
    assert kinds(await play_thinker(Thinker(7.5))) == ["timeout"]


async def test_a_hung_bot_is_waited_for_only_once(autojump_clock):
    record = await play_thinker(Thinker(then=math.inf))
    assert (kinds(record), record.result.ending) == (["timeout"] * 3, "forfeit")
    assert trio.current_time() == pytest.approx(4 + 4 + 1 + 1)


async def test_game_over_is_awaited_for_move_ms_and_is_never_a_fault(autojump_clock):
    thinker = Thinker()

    async def hang_at_the_end():
        await trio.sleep(math.inf if thinker.requests[-1]["type"] == "game_over" else 0)

    thinker._then = hang_at_the_end
    assert kinds(await play_thinker(thinker, game_over=True)) == []
    assert trio.current_time() == pytest.approx(1)


async def test_a_reply_that_our_stall_held_up_costs_nothing(autojump_clock):
    async def stall():
        autojump_clock.jump(5)

    thinker = Thinker(stall)
    record = await play_thinker(thinker)
    assert (kinds(record), record.excused) == ([], 1)
    assert thinker.requests[1]["bank_ms"] == 3000


async def test_after_an_hours_stall_the_bot_is_asked_again(autojump_clock):
    async def stall():
        autojump_clock.jump(3600)
        await trio.sleep(0.1)

    thinker = Thinker(stall)
    record = await play_thinker(thinker)
    assert (kinds(record), record.excused) == ([], 1)
    assert thinker.requests[0] == thinker.requests[1]


async def test_a_short_stall_does_not_excuse_a_hang(autojump_clock):
    async def stall_and_hang():
        autojump_clock.jump(0.5)
        await trio.sleep_forever()

    assert kinds(await play_thinker(Thinker(stall_and_hang))) == ["timeout"]


async def test_connections_that_broke_while_the_laptop_slept(autojump_clock, monkeypatch):
    slept = []
    watch = StallWatch.__init__

    def with_wall_clock(self, move_ms):
        watch(self, move_ms, lambda: trio.current_time() + sum(slept))

    async def no_network():
        slept.append(0 if slept else 3600)
        raise NoReply("unreachable", "no network")

    monkeypatch.setattr(StallWatch, "__init__", with_wall_clock)
    record = await play_thinker(Thinker(*[no_network] * 5))
    assert (kinds(record), record.excused) == ([], 1)


async def test_our_own_shortage_is_never_a_fault(autojump_clock):
    async def no_sockets():
        raise OutOfResources("unreachable", "this machine cannot connect: Too many open files")

    assert kinds(await play_thinker(Thinker(no_sockets, no_sockets))) == []
    with pytest.RaisesGroup(pytest.RaisesExc(ArenaError, match="Too many open files")):
        await play_thinker(Thinker(then=no_sockets))


async def test_a_bug_of_ours_is_raised_and_not_blamed(autojump_clock):
    async def bug():
        raise KeyError("ours")

    with pytest.RaisesGroup(KeyError):
        await play_thinker(Thinker(bug))


async def crowd(bots, games, seconds, limits=LIMITS):
    """Plays many games at once. Returns the records, and the most in flight by bot and in all."""
    now, peak, records = Counter(), Counter(), []

    class Server(httpx.AsyncBaseTransport):
        def __init__(self, endpoint):
            self._keys = [endpoint.host, "all"]

        async def handle_async_request(self, request):
            nonlocal peak
            now.update(self._keys)
            peak |= now
            await trio.sleep(seconds)
            now.subtract(self._keys)
            return httpx.Response(200, stream=httpx.ByteStream(b'{"move": 0}'))

    async def one(player):
        records.append(await referee.play("id", BRIEF, b"key", [player, player]))

    async with refereeing(limits, cores=4) as referee:
        players = [referee.player(HttpBot(bot, Server)) for bot in bots]
        async with trio.open_nursery() as nursery:
            for player in players * games:
                nursery.start_soon(one, player)
    return records, peak


async def test_queueing_for_a_slot_is_off_the_clock(autojump_clock):
    records, peak = await crowd([ready_bot("http://a/", concurrency=2)], 12, 0.9)
    assert peak["a"] == 2
    assert not any(record.result.faults for record in records)
    assert percentile_ms(records[-1].latency[0], 0.99) == pytest.approx(900, rel=0.02)


async def test_slots_go_in_order_and_a_cancelled_wait_takes_none(autojump_clock):
    admission, served = Admission(Capacity(1000, cores=2), 1, shares_cores=False), []

    async def ask(number):
        await trio.sleep(number / 10)
        with trio.move_on_after(0.5 if number == 1 else 60):
            admitted = await admission.enter()
            served.append((number, round(trio.current_time())))
            await trio.sleep(1)
            admission.leave(admitted)

    async with trio.open_nursery() as nursery:
        for number in range(4):
            nursery.start_soon(ask, number)
    assert served == [(0, 0), (2, 1), (3, 2)]


async def test_no_more_is_in_flight_than_can_be_timed(autojump_clock):
    bots = [ready_bot(f"http://{name}/", concurrency=64) for name in "abc"]
    _, peak = await crowd(bots, 20, 0.01, Limits(move_ms=30))
    assert peak["all"] == 20
    assert (await crowd(bots[:1], 20, 0.01, Limits(move_ms=30)))[1]["all"] == 10


async def test_launched_bots_that_think_get_a_core_each(autojump_clock):
    bots = [ready_bot(f"http://{name}/", concurrency=8, launched=True) for name in "abc"]
    assert (await crowd(bots, 8, 0.2))[1] == {"all": 4, "a": 2, "b": 2, "c": 2}
    assert (await crowd(bots, 8, 0.001))[1]["all"] > 4


async def test_a_timeout_in_a_crowd_is_that_requests_alone(autojump_clock):
    slow = Thinker(trio.sleep_forever)

    async def one(transport):
        player = referee.player(HttpBot(ready_bot("http://a/"), lambda _: transport))
        records.append(await referee.play("id", BRIEF, b"key", [player, player]))

    async def think():
        await trio.sleep(0.3)

    records = []
    async with refereeing(LIMITS) as referee, trio.open_nursery() as nursery:
        for transport in [slow, *(Thinker(then=think) for _ in range(20))]:
            nursery.start_soon(one, transport)
    assert sorted(map(kinds, records)) == [[]] * 20 + [["timeout"]]
    assert percentile_ms(
        next(r for r in records if not kinds(r)).latency[0], 0.99
    ) == pytest.approx(300, rel=0.02)


async def test_a_sleep_that_the_steady_clock_counts_is_a_sleep_too(autojump_clock):
    async def sleep_as_on_windows():
        autojump_clock.jump(3600)

    async def no_network():
        raise NoReply("unreachable", "no network")

    record = await play_thinker(Thinker(sleep_as_on_windows, *[no_network] * 5))
    assert kinds(record) == []
