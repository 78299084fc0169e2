"""The rule of blame and its limits, on trio's MockClock."""

import math

import pytest
import trio
from msgspec.structs import replace

from arena.bots.entrant import Limits
from arena.bots.interface import MOST_ARENA_FAILURES, ArenaFailure, Reply, Route, Undelivered
from arena.bots.waking import Absent
from arena.protocol.messages import Hello
from arena.referee.blame import FailureLimit, excuses_lost_worker
from arena.referee.referee import refereeing
from tests.support.refereed import ready_bot


class Connected:
    """A connected bot whose relay is down until one time, and its link until another."""

    name, hello, concurrency, requests_per_minute = "Otters", Hello(), 1, math.inf
    shares_cores, not_before = False, 0.0
    relay_at = link_at = 0.0

    def drop(self, *, relay_s=0, link_s=0):
        self.relay_at = trio.current_time() + relay_s
        self.link_at = self.relay_at + link_s

    async def ask(self, request):
        if trio.current_time() < self.link_at:
            raise Undelivered("unreachable", "not connected")
        return Reply(0)

    async def inspect_route(self):
        is_down = trio.current_time() < self.relay_at
        return Route("the relay has stopped", may_recover=True) if is_down else Route()


async def test_a_teams_drop_is_rationed_and_the_servers_is_not(autojump_clock, monkeypatch):
    monkeypatch.setattr("arena.referee.clock._TICK_S", 1.0)
    bot, waits = Connected(), []
    async with refereeing(Limits(), on_wait=waits.append) as referee:

        async def ask():  # with a new player each time, as after a waking
            return (await referee.player(bot).ask(b"", 4.0)).outcome

        bot.drop(link_s=50)
        assert await ask() == Reply(0)
        bot.drop(link_s=50)
        assert "the link to the site was down" in (await ask()).detail
        bot.drop(relay_s=20, link_s=2)
        assert await ask() == Reply(0)
        bot.drop(relay_s=3600)
        with pytest.raises(ArenaFailure, match="no fault of Otters"):
            await ask()
    assert [round(wait.seconds) for wait in waits] == [50, 10, 22, 30]


def test_a_bot_that_cannot_have_caused_the_failures_is_absent_and_never_charged():
    sandboxed = replace(
        ready_bot("http://bot/", launched=True, broker_folder="work"), monitor="status"
    )
    limit = FailureLimit(lambda _: None)
    for _ in range(MOST_ARENA_FAILURES):
        limit.note("bot", "its monitor was killed")
        limit.note("bot", "the same failure, in another game")
        assert limit.apply(sandboxed) == sandboxed
    limit.note("bot", "its monitor was killed")
    with pytest.raises(Absent, match="no fault of the bot"):
        limit.apply(sandboxed)
    assert limit.apply(sandboxed) == sandboxed  # when it is called again


def test_a_function_cannot_hide_its_crashes_behind_a_signal():
    assert excuses_lost_worker(-15, in_function=True, excused=MOST_ARENA_FAILURES - 1)
    assert not excuses_lost_worker(-15, in_function=True, excused=MOST_ARENA_FAILURES)
    assert not excuses_lost_worker(-11, in_function=True, excused=0)
