import importlib

import msgspec
import pytest

from arena.rules import PRESETS, custom_rules
from arena.sdk import play_game
from arena.sdk.bot import checked
from benchmarks.strength import Match, play
from sample_bots import MODULES, master
from tests.support.views import positions, varied_rules


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow] if name == "master" else []) for name in MODULES
    ]
)
def bot(request):
    return importlib.import_module(MODULES[request.param])


def make_plan(choice, game):
    """Stricter than the referee: no move may be left over when the turn ends."""
    turn = game.turns
    for move in checked(choice):
        assert game.turns == turn
        game.apply(move)


@pytest.mark.parametrize("preset", PRESETS)
def test_it_plays_a_whole_game_of_every_preset(bot, preset):
    is_costly = bot is master and preset in ("classic", "short")
    rules = custom_rules(preset, preset, stock=5) if is_costly else preset
    assert play_game([bot.choose] * 2, rules, seed=preset).ending in ("stock_empty", "blocked")


@pytest.mark.slow
def test_its_plans_are_legal_in_random_variants(bot):
    for rules in varied_rules(60):
        for game, view in positions(rules, every=11):
            make_plan(bot.choose(view), game)


def test_its_plans_are_legal_when_a_seat_is_out(bot):
    rules = custom_rules("three", "short", players=3, max_turns=12)
    for game, view in positions(rules, absent=[1]):
        make_plan(bot.choose(view), game)


def test_a_position_gives_one_move_in_any_game_and_over_http(bot):
    client = bot.app.test_client()
    for _, view in positions(PRESETS["short"], every=9):
        request = msgspec.to_builtins(view)
        plan = msgspec.to_builtins(list(checked(bot.choose(view))))
        assert msgspec.to_builtins(view) == request
        reply = client.post("/", json=request | {"game": "another", "bank_ms": 0}).json
        assert reply.get("moves", [reply.get("move")]) == plan


@pytest.mark.parametrize(
    ("stronger", "weaker", "games"),
    [("greedy", "random", 40), ("planner", "greedy", 14), ("champion", "planner", 8)],
)
@pytest.mark.slow
def test_each_beats_the_one_before(stronger, weaker, games):
    assert play(Match(stronger, weaker, "classic", 2, games), "test").score > 0.7
