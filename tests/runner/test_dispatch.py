"""The dispatcher, driven by a simulation of how long games take."""

import heapq
import itertools
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.formats import new_format
from arena.formats.deals import Scheduled
from arena.formats.plan import Plan, VariantPlan
from arena.rules import PRESETS, custom_rules
from arena.runner.dispatch import Dispatcher, Worker
from arena.tournament.round import default_workers
from tests.support.strategies import seeded


def round_robin(bots, games, rules=PRESETS["classic"], *, paired=False, variants="v"):
    parts = dict.fromkeys(variants, VariantPlan(rules=rules, games=games, tables=None))
    deals = "paired" if paired else "independent"
    return new_format(Plan(name="", deals=deals, bots=tuple(sorted(bots)), variants=parts))


def dispatcher_for(concurrency, games, *, seats=2, workers=1, **options):
    rules = custom_rules("v", "short", players=seats)
    dispatcher = Dispatcher(round_robin(concurrency, games, rules, **options))
    dispatcher.reload()
    dispatcher.slots.workers += [Worker(f"worker {number}", "here") for number in range(workers)]
    for bot, slots in concurrency.items():
        dispatcher.arrive(bot, slots)
    return dispatcher


def simulate(dispatcher, latency, *, watch=lambda _: None, loss=0.0):
    """Returns each game with the time at which it finished."""
    dice, serial, now, running, finished = random.Random(1), itertools.count(), 0, [], []
    while True:
        for _ in range(2):
            for game in dispatcher.assignments():
                length = sum(latency[bot] for bot in game.slots) * dice.uniform(0.5, 1.5)
                heapq.heappush(running, (now + length, next(serial), game))
            dispatcher.note_latency(
                {bot: latency[bot] for *_, game in running for bot in game.slots}
            )
        if not running:
            return finished
        watch([game for _, _, game in running])
        now, _, game = heapq.heappop(running)
        if dice.random() < loss:
            dispatcher.put_back(game)
            dispatcher.mark_all_ready()
        else:
            dispatcher.finish(game)
            finished.append((now, game))


@seeded(60)
@given(
    st.lists(st.tuples(st.integers(1, 5), st.sampled_from([1, 2, 50])), min_size=4, max_size=6),
    st.integers(2, 4),
    st.integers(1, 3),
)
@pytest.mark.slow
def test_every_game_is_played_once_within_each_bots_concurrency(bots, seats, workers):
    concurrency = {f"bot {number}": slots for number, (slots, _) in enumerate(bots)}
    latency = {f"bot {number}": time for number, (_, time) in enumerate(bots)}

    def watch(running):
        for bot, slots in concurrency.items():
            own = [game for game in running if bot in game.slots]
            assert len(own) <= 2 * slots
            assert sum({game.worker: game.slots[bot] for game in own}.values()) <= slots

    dispatcher = dispatcher_for(concurrency, 6, seats=seats, workers=workers)
    finished = simulate(dispatcher, latency, watch=watch, loss=0.1)
    assert sorted((game.game.members, game.game.number) for _, game in finished) == [
        (members, number)
        for members in itertools.combinations(concurrency, seats)
        for number in range(6)
    ]


def test_tables_and_variants_advance_together():
    bots = dict.fromkeys("abcdefgh", 1)
    finished = simulate(dispatcher_for(bots, 20, variants="vw"), bots)
    halfway = Counter(game.game[:2] for _, game in finished[: len(finished) // 2])
    assert len(halfway) == 56
    assert 7 <= min(halfway.values()) <= max(halfway.values()) <= 13


@pytest.mark.parametrize("slow", ["a", "ab"])
def test_slow_bots_delay_only_their_own_games(slow):
    quick = dict.fromkeys("cdefg", 1)
    alone = simulate(dispatcher_for(quick, 20, variants="vw"), quick)[-1][0]
    dispatcher = dispatcher_for(quick | dict.fromkeys(slow, 8), 20, variants="vw")
    beside = simulate(dispatcher, quick | dict.fromkeys(slow, 1000))
    assert max(time for time, game in beside if set(slow).isdisjoint(game.slots)) < 3 * alone


def test_a_bot_that_turns_slow_in_mid_game_holds_up_no_other_table():
    dispatcher, finished = dispatcher_for(dict.fromkeys("abs", 2), 50), 0
    dispatcher.note_latency(dict.fromkeys("abs", 1))
    started = list(dispatcher.assignments())
    dispatcher.note_latency({"s": 800})
    while started := [game for game in started if "s" not in game.slots]:
        dispatcher.finish(started.pop())
        started, finished = [*started, *dispatcher.assignments()], finished + 1
    assert finished == 50


def test_a_begun_paired_deal_goes_first():
    bots = dict.fromkeys("abcdefghijklmnop", 1)
    finished = simulate(dispatcher_for(bots, 4, paired=True), bots)
    rotations = Counter((game.game[:2], game.game.number // 2) for _, game in finished[:100])
    assert list(rotations.values()).count(1) <= 10


def test_games_wait_for_a_bot_that_left_until_it_forfeits():
    bots = dict.fromkeys("abc", 1)
    dispatcher = dispatcher_for(bots, 10)
    dispatcher.leave("c")
    assert [game.game.members for _, game in simulate(dispatcher, bots)] == [("a", "b")] * 10
    dispatcher.leave("c", forfeits=True)
    rest = simulate(dispatcher, bots)
    assert len(rest) == 20
    assert not any("c" in game.slots for _, game in rest)


def test_a_bot_that_returns_gets_games_though_its_rivals_keep_each_other_busy():
    dispatcher = dispatcher_for(dict.fromkeys("abc", 1), 100)
    dispatcher.reload(Scheduled("v", ("a", "c"), number) for number in range(10))  # it is ahead
    dispatcher.leave("c")
    running = list(dispatcher.assignments())
    dispatcher.note_latency(dict.fromkeys("ab", 1))
    dispatcher.arrive("c", 1)
    for _ in range(5):
        running += dispatcher.assignments()
        dispatcher.finish(running.pop(0))
    assert any("c" in game.slots for game in [*running, *dispatcher.assignments()])


def test_the_fallback_plays_only_what_no_other_worker_can():
    bots = dict.fromkeys("abc", 2)
    dispatcher = dispatcher_for(bots, 10)
    dispatcher.slots.workers[0].unreachable.add("c")
    dispatcher.slots.workers.append(Worker("home", "here", fallback=True))
    finished = simulate(dispatcher, bots)
    assert len(finished) == 30
    assert all(game.worker.fallback == ("c" in game.slots) for _, game in finished)


def test_the_default_workers_suit_the_machine_and_the_job():
    def workers(games, cores):
        return default_workers(round_robin("ab", games), cores)

    assert [workers(100, 16), workers(100_000, 2), workers(100_000, 8), workers(1000, 16)] == [
        1,
        1,
        4,
        3,
    ]
