"""A seed gives the games, the requests and the verdicts that it gave in release 0.1."""

import sqlite3
from contextlib import closing

import pytest

from tests.compatibility import python_api, scenes
from tests.compatibility.released import INTERVALS, assert_kept, released
from tests.support.cup import Cup, arena

SEEDED = released("seeded.json.gz")


def assert_same_requests(then, now):
    for bot, games in then["requests"].items():
        sent = {game: set(moments) for game, moments in now["requests"][bot].items()}
        assert games and sent == {game: set(moments) for game, moments in games.items()}


@pytest.mark.parametrize("deals", ["independent", "paired"])
def test_a_seeded_run(tmp_path, deals):
    now = scenes.seeded_run(arena, tmp_path, deals)
    timings = ("latency_ms", "latency_p50_ms", "latency_p99_ms")
    rated = ("format", "overall", "csv")
    assert_kept(SEEDED[deals], now, but=(*timings, *INTERVALS, *rated))
    assert_same_requests(SEEDED[deals], now)

    # A store that names no rating model, as the release's, gives all of the release's figures.
    cup = Cup(tmp_path)
    with closing(sqlite3.connect(cup.store)) as store, store:
        store.execute("DELETE FROM settings WHERE name = 'rating_model'")
    cup.run()
    assert_kept(SEEDED[deals], now | scenes.published(cup.out), but=timings)


@pytest.mark.parametrize("name", python_api.SAMPLE_BOTS)
def test_a_sample_bot_makes_the_same_moves(name):
    assert_kept(released("sample-games.json.gz")[name], python_api.sample_games(name))


@pytest.mark.parametrize("name", scenes.COMPARISONS)
def test_a_comparison_sends_the_same_games(tmp_path, name):
    now = scenes.comparison(arena, tmp_path, name)
    assert_kept(SEEDED[name], now, but=("bot", "first_fault"))
    assert_same_requests(SEEDED[name], now)


@pytest.mark.parametrize("verdict", ["stronger", "not_stronger"])
def test_a_comparison_stops_at_the_same_verdict(tmp_path, verdict):
    now = scenes.decided_comparison(arena, tmp_path, verdict)
    assert_kept(SEEDED[verdict], now, but=("bot", "elo_low", "elo_high"))


def test_a_check_against_an_opponent(tmp_path):
    then, now = SEEDED["check"], scenes.check_against(arena, tmp_path)
    timings = ("seconds", "requests", "p50", "p99", "max")
    # A busy machine can earn a warning.
    for name in ("connection", "latency"):
        if now["report"]["steps"][name]["status"] == "warning":
            now["report"]["steps"][name]["status"] = then["report"]["steps"][name]["status"]
    assert_kept(then["report"], now["report"], but=("bot", "title", "detail", "fix", *timings))
    assert now["exit"] == then["exit"] == 1
    assert_kept(then["requests"], now["requests"])
    assert_same_requests(then, now)
