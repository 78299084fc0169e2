import pytest

from arena.rules import WILD, Discard, IllegalMove, Pass, Play
from arena.rules.describe import describe_move
from tests.rules.positions import from_discard, from_hand, from_stock, make, position


def refusal(game, move):
    with pytest.raises(IllegalMove) as caught:
        game.apply(move)
    return str(caught.value)


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        (from_hand(7, 2), "a 7 cannot go on building pile 2, which needs a 4"),
        (from_hand(8, 1), "an 8 cannot go on building pile 1, which needs an 11"),
        (from_hand(1, 0), "a 1 is not in your hand, which is [4, 7, 8]"),
        (Discard(WILD, 0), "a wild is not in your hand, which is [4, 7, 8]"),
        (from_hand(4, 4), "there is no building pile 4: they are numbered 0 to 3"),
        (Discard(4, -1), "there is no discard pile -1: they are numbered 0 to 3"),
        (from_discard(9, 5, 0), "there is no discard pile 9: they are numbered 0 to 3"),
        (from_stock(1, 0), "the top of your stock is a 9, not a 1"),
        (from_discard(0, 1, 0), "the top of your discard pile 0 is a 5, not a 1"),
        (from_discard(1, 1, 0), "your discard pile 1 is empty"),
        (Pass(), "you can pass only with an empty hand: discard a card instead"),
        (Play("hand", 4, 2, 0), "from_pile goes with plays from a discard pile"),
        (Play("discard", 5, 0), "from_pile goes with plays from a discard pile"),
        (None, "None is no Play, Discard or Pass"),
    ],
)
def test_an_illegal_move_is_told_why(move, reason):
    game = position(hand=[4, 7, 8], discards=[[1, 5]], building=[0, 10, 3])
    assert refusal(game, move).startswith(reason)


@pytest.mark.parametrize(("move", "hand"), [(Discard(8, 0), [8]), (Pass(), [])])
def test_must_play_names_a_play(move, hand):
    game = position("junior-2", hand=hand, discards=[[3]], building=[0, 2])
    assert refusal(game, move) == (
        "this variant makes you play while you can, and a 3 can go on building pile 1"
    )


def test_stock_first_names_the_stock_play():
    game = position(stock=[9, 3], hand=[1], building=[0, 2], stock_first=True)
    assert refusal(game, from_hand(1, 0)) == (
        "this variant makes you play your stock card first, and a 3 can go on building pile 1"
    )


def test_a_play_after_a_discard_is_told_that_the_plays_are_over():
    game = make(position("junior-2", hand=[1, 8], must_play=False), Discard(8, 0))
    assert "after your first discard" in refusal(game, from_hand(1, 0))


def test_a_huge_number_does_not_make_a_huge_message():
    assert len(refusal(position(hand=[1]), from_hand(1, 10**4000))) < 100


def test_moves_in_words():
    moves = [from_stock(3, 0), from_discard(2, WILD, 1), Discard(11, 3), Pass()]
    assert [describe_move(move) for move in moves] == [
        "plays a 3 from the stock onto building pile 0",
        "plays a wild from discard pile 2 onto building pile 1",
        "discards an 11 onto discard pile 3",
        "passes",
    ]
