import numpy as np
import pytest

from arena.engine.champion import NETWORKS, Network
from arena.engine.champion_features import BITS, Circle, read_piles
from arena.engine.search import endings, explore, moves_to
from arena.rules import PRESETS, WILD, Discard, Play, custom_rules
from arena.sdk import Stop, Turn
from arena.sdk.bot import checked
from sample_bots import champion, planner
from tests.support.views import positions, staged, varied_rules, view_of


def after_its_plan(game):
    for move in checked(champion.choose(view_of(game))):
        game.apply(move)
    return game


@pytest.mark.parametrize("rules", varied_rules(25), ids=lambda rules: rules.name)
def test_its_model_of_the_rules_agrees_with_the_engine(rules):
    for _, view in positions(rules, every=3 if rules.cards < 20 else 13):
        revealing, resting = explore(view, 30)
        ends = [end for each in resting[-2:] for end in endings(each, rules.style == "discard-all")]
        for position in revealing[-5:] + ends[-5:]:
            turn = Turn(view)
            for move in moves_to(position, view):
                turn = turn.after(move)
            assert (turn.hand, turn.discards, tuple(sorted(turn.needs))) == position[:3]
            assert turn.stop == position.stop or position.stop == Stop.CARDS_DRAWN


def test_it_finds_every_way_to_the_stock_that_the_planner_finds():
    found = 0
    for _, view in positions(PRESETS["classic"], every=4):
        if any(turn.stop == Stop.STOCK_PLAYED for turn in planner.positions(Turn(view))):
            revealing, _ = explore(view, champion.EFFORT.positions)
            assert any(each.stop == Stop.STOCK_PLAYED for each in revealing)
            found += 1
    assert found > 5


def test_it_wins_by_a_long_run_of_wilds_and_buried_cards():
    discards = [[9, 6, 3], [10, 7], [8], [2]]
    game = staged(hand=[WILD] * 4 + [9], stock=[12], needs=[1, 1, 1, 1], discards=discards)
    assert after_its_plan(game).outcome.winners == (0,)


def test_it_builds_past_the_card_that_would_win_the_next_seat_the_game():
    game = staged(hand=[WILD, 6, 9, 9, 10], stock=[11, 11], needs=[1, 1, 1, 5], rival_stock=[5])
    assert len(after_its_plan(game).building[3]) >= 5


def test_it_keeps_a_card_that_would_feed_the_next_seat_and_keeps_its_wild():
    game = staged(hand=[WILD, 4, 9, 9, 10], stock=[2] * 9 + [12], needs=[1, 1, 1, 4],
                  rival_stock=[3] * 9 + [5])  # fmt: skip
    plan = champion.choose(view_of(game))
    assert Play("hand", 4, 3) not in plan or Play("hand", WILD, 3) in plan
    assert not any(isinstance(move, Discard) and move.card == WILD for move in plan)


@pytest.mark.parametrize(
    ("pile", "start", "cards"),
    [
        ((7, 6, 4), 3, [4, 6, 7]),
        ((7, 6, 4), 5, [4]),  # the 6 and the 7 are wanted before the 4 comes round
        ((5, 4, 4), 3, [4]),
        ((1, WILD, 12), 11, [12, 1]),
        ((), 1, []),
    ],
)
def test_a_run_digs_only_through_cards_that_come_in_order(pile, start, cards):
    run = read_piles([[pile]], Circle(12)).runs[0, start - 1]
    assert [(start + step - 1) % 12 + 1 for step in np.flatnonzero(BITS[run])] == cards


@pytest.mark.parametrize(
    "settings",
    [
        {"hand": 24, "discard_piles": 12, "building_piles": 12, "top": 40, "copies": 20},
        {"hand": 24, "discard_piles": 12, "style": "discard-all", "must_play": True},
        {"hand": 400, "copies": 60, "wilds": 200},
        {"discard_piles": 300, "building_piles": 1000, "copies": 80},
        {"top": 990, "copies": 1, "wilds": 10},
    ],
    ids=["largest searched", "whole hand", "huge hand", "many piles", "long piles"],
)
def test_it_plays_outsized_variants(settings):
    rules = custom_rules("outsized", "classic", max_turns=3, **settings)
    for game, view in positions(rules, every=40):
        assert after_its_plan(game).step > view.step


def test_a_value_does_not_depend_on_the_order_of_the_sums():
    network = NETWORKS["discard-one"]
    first, *others = network.layers
    dice = np.random.default_rng(0)
    rows, order = dice.random((50, len(first) - 1)), dice.permutation(len(first) - 1)
    shuffled = Network([first[[*order, -1]], *others])
    assert network(rows).tolist() == shuffled(rows[:, order]).tolist()


def test_its_plan_stops_when_a_finished_pile_refills_an_empty_hand():
    game = staged(hand=[], stock=[7, 7], needs=[12, 3, 3, 3], discards=[[12]])
    game.stocks[1][:0], game.draw_pile = game.draw_pile, []
    revealing, _ = explore(view_of(game), 10)
    assert [moves_to(each, view_of(game)) for each in revealing] == [[Play("discard", 12, 0, 0)]]
