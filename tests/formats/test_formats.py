"""What holds for every format, and what is each one's own."""

import random

import pytest
from msgspec.structs import replace

from arena.formats import new_format
from arena.formats.deals import Scheduled
from arena.formats.match import Match
from arena.formats.plan import Plan, VariantPlan
from arena.rules import PRESETS, custom_rules
from arena.stats.sequential import SequentialTest

VARIANTS = [PRESETS["short"], custom_rules("three", "short", players=3)]


def plan_of(bots, deals="independent"):
    parts = {rules.name: VariantPlan(rules=rules, games=6, tables=None) for rules in VARIANTS}
    return Plan(name="", deals=deals, bots=tuple(bots), variants=parts)


FORMATS = {
    "round robin": lambda: new_format(plan_of("abcd")),
    "paired round robin": lambda: new_format(plan_of("abcd", "paired")),
    "match": lambda: Match(("a", "b"), VARIANTS, 300),
    "sequential test": lambda: Match(("a", "b"), VARIANTS, 5000, SequentialTest(0, 50)),
}


def games_of(series):
    return [Scheduled(*each[:2], number) for each in series for number in each.numbers]


def play_out(format, order):
    """Plays the due games in a random order, and "a" wins most of its own."""
    due, results = games_of(format.due()), {}
    while not format.is_finished:
        game = due.pop(order.randrange(len(due)))
        assert format.includes(game)
        deal = format.deal("seed", game, 0)
        seats, luck = deal.seats, random.Random(deal.game).random()
        results[game] = (seats.index("a") if "a" in seats and luck < 0.7 else len(seats) - 1,)
        due += games_of(format.record(game, results[game]))
        assert format.is_finished or sorted(due) == sorted(games_of(format.due()))
    assert not list(format.due())
    return {game: winners for game, winners in results.items() if format.includes(game)}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_the_order_of_finishing_changes_nothing(name):
    first, second = (play_out(FORMATS[name](), random.Random(seed)) for seed in (1, 2))
    assert first == second


@pytest.mark.parametrize("name", FORMATS)
def test_games_share_cards_exactly_where_the_format_says(name):
    format = FORMATS[name]()
    keys = {game: format.deal("seed", game, 0).key for game in games_of(format.due())}
    for game, key in keys.items():
        sharing = [game._replace(number=number) for number in format.sharing_cards(game)]
        assert sharing == [other for other in keys if keys[other] == key]
        assert format.deal("seed", game, 0).seats == format.deal("other", game, 1).seats


def test_a_sequential_test_stops_early_and_ranks_the_winner_first():
    match = FORMATS["sequential test"]()
    assert len(play_out(match, random.Random(1))) == 2 * match.pairs_counted < 1000
    assert match.rank({}) == {"a": 1, "b": 2}


def test_a_round_robin_keeps_its_results_while_bots_come_and_go():
    format = new_format(plan_of("abc"))
    play_out(format, random.Random(1))
    format.change_plan(replace(format.plan, bots=tuple("abd")))
    assert (format.games_played, format.is_finished) == (6, False)
    assert all("d" in game.members for game in games_of(format.due()))
    format.change_plan(plan_of("abc"))
    assert format.is_finished


def test_equal_ratings_share_a_rank_and_bots_with_no_games_the_last():
    ranks = new_format(plan_of("abcde")).rank({"c": 1600, "b": 1500, "a": 1500})
    assert list(ranks.items()) == [("c", 1), ("a", 2), ("b", 2), ("d", 4), ("e", 4)]
