import random

import pytest

from arena.rules import WILD, Discard, IllegalMove, Play
from arena.sdk import Stop, Turn, deal, unseen_cards
from tests.support.views import positions, staged, varied_rules, view_of

each_variant = pytest.mark.parametrize("rules", varied_rules(25), ids=lambda rules: rules.name)


def hidden_cards(game):
    hands = [hand for seat, hand in enumerate(game.hands) if seat != game.seat]
    piles = [game.draw_pile, *hands, *(stock[:-1] for stock in game.stocks)]
    return sorted(card for pile in piles for card in pile)


def shown(turn):
    return turn.hand, turn.needs, turn.discards, turn.legal_moves, turn.stop, turn.key


@each_variant
def test_a_deal_fits_the_view_and_hides_the_same_cards(rules):
    for game, view in positions(rules, every=3):
        guess = deal(view, seed=view.step)
        assert view_of(guess) == view
        assert hidden_cards(guess) == hidden_cards(game) == unseen_cards(view)


def test_the_seed_decides_the_deal():
    view = view_of(staged(hand=[3, 4], stock=[9, 9], needs=[1, 1, 1, 1]))
    assert deal(view, 1).draw_pile == deal(view, 1).draw_pile != deal(view, 2).draw_pile


@each_variant
def test_a_turn_follows_the_real_game_until_it_stops(rules):
    dice = random.Random(0)
    for game, view in positions(rules, every=5):
        turn = Turn(view)
        while not turn.stop:
            assert turn.legal_moves == game.legal_moves()
            assert list(turn.hand) == game.hands[view.seat]
            move = dice.choice(turn.legal_moves[:3])
            turn = turn.after(move)
            game.apply(move)
            assert list(turn.needs) == [len(pile) + 1 for pile in game.building]
            assert [*map(list, turn.discards)] == game.discards[view.seat]


@each_variant
def test_a_turn_shows_nothing_of_how_the_hidden_cards_were_guessed(rules, monkeypatch):
    dice = random.Random(0)
    monkeypatch.setattr("arena.sdk.turn.deal", lambda view, seed: deal(view, dice.getrandbits(32)))
    for _, view in positions(rules, every=5):
        one, other = Turn(view), Turn(view)
        while not one.stop:
            move = dice.choice(one.legal_moves[:3])
            one, other = one.after(move), other.after(move)
            assert shown(one) == shown(other)


@pytest.mark.parametrize(
    ("move", "stop"),
    [
        (Play("stock", 1, 0), Stop.STOCK_PLAYED),
        (Play("hand", WILD, 0), Stop.CARDS_DRAWN),
        (Discard(WILD, 0), Stop.TURN_OVER),
    ],
)
def test_a_plan_stops_where_something_unknown_comes(move, stop):
    start = Turn(view_of(staged(hand=[WILD], stock=[9, 1], needs=[1, 1, 1, 1])))
    before = shown(start)
    turn = start.after(move)
    assert (turn.stop, turn.moves, turn.legal_moves) == (stop, (move,), ())
    assert shown(start) == before
    with pytest.raises(IllegalMove, match="has to stop here"):
        turn.after(move)


def test_an_illegal_trial_move_says_why():
    turn = Turn(view_of(staged(hand=[7], stock=[9], needs=[1, 1, 4, 1])))
    with pytest.raises(IllegalMove, match="a 7 cannot go on building pile 2, which needs a 4"):
        turn.after(Play("hand", 7, 2))


def test_plans_that_lead_to_one_position_share_a_key():
    start = Turn(view_of(staged(hand=[1, 4, 9], stock=[9], needs=[1, 1, 4, 6])))
    one, four = Play("hand", 1, 0), Play("hand", 4, 2)
    assert start.after(one).after(four).key == start.after(four).after(Play("hand", 1, 1)).key
    assert start.after(one).key != start.after(four).key
