import pytest

from arena.rules import PRESETS, Discard, Ending, Game, IllegalMove, Play, RulesError
from arena.sdk import play_game, play_out
from tests.support.views import staged


def first(view):
    return 0


def views_of_a_game(seed):
    views = []
    play_game([lambda view: views.append(view) or 0] * 2, "short", seed=seed)
    return views


def test_the_seed_decides_the_game():
    assert views_of_a_game(1) == views_of_a_game(1) != views_of_a_game(2)


def test_bots_are_asked_as_the_referee_would_ask():
    views = views_of_a_game(1)
    assert all(len(view.legal_moves) > 1 for view in views)
    own = [view for view in views if view.seat == 1]
    assert sum(len(view.history) for view in own) == own[-1].step


def test_play_out_makes_the_same_moves_as_the_engine():
    game, twin = Game(PRESETS["junior-2"], b"key"), Game(PRESETS["junior-2"], b"key")
    while twin.outcome is None:
        twin.apply(twin.legal_moves()[0])
    assert play_out(game, [first, lambda view: view.legal_moves[0]]) == twin.outcome
    assert (game.step, game.stocks) == (twin.step, twin.stocks)


def test_what_is_left_of_a_plan_is_ignored_when_the_turn_or_the_game_ends():
    game = staged(hand=[1, 5, 6], stock=[9], needs=[1, 1, 1, 1], rival_stock=[2])
    plans = [Play("hand", 1, 0), Discard(5, 0), Discard(6, 0)], [Play("stock", 2, 0)] * 2
    outcome = play_out(game, [lambda view: plans[view.seat]] * 2)
    assert (outcome.ending, outcome.winners, game.step) == (Ending.STOCK_EMPTY, (1,), 3)


@pytest.mark.parametrize(
    ("choice", "error"), [(-1, IllegalMove), (Discard(1, 9), IllegalMove), (None, TypeError)]
)
def test_a_bots_mistake_is_raised_with_its_seat(choice, error):
    with pytest.raises(error) as caught:
        play_game([first, lambda view: choice], seed=0)
    assert "seat 1" in caught.value.__notes__[0]


def test_a_wrong_table_is_refused():
    with pytest.raises(RulesError, match='Did you mean "classic"'):
        play_game([first, first], "clasic", seed=0)
    with pytest.raises(ValueError, match="has 2 seats"):
        play_game([first] * 3, seed=0)
