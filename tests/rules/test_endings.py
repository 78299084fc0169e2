import pytest

from arena.rules import PRESETS, Discard, Ending, Game, IllegalMove, Outcome, Pass, custom_rules
from tests.rules.positions import from_discard, from_hand, from_stock, make, position


def test_the_endings_have_their_wire_names():
    assert list(Ending) == ["stock_empty", "forfeit", "blocked", "turn_limit"]


def test_the_last_stock_card_wins_25_points_and_5_for_each_card_left():
    game = position(players=3, stock=[1], other_stocks=[[9] * 4, [9] * 7], draw=[5] * 9)
    assert make(game, from_stock(1, 0)).outcome == Outcome(Ending.STOCK_EMPTY, (0,), 25 + 5 * 11)


def test_nothing_can_happen_after_the_end():
    game = make(position(stock=[1], hand=[2]), from_stock(1, 0))
    assert game.legal_moves() == ()
    for act in (lambda: game.apply(from_hand(2, 0)), game.forfeit):
        with pytest.raises(IllegalMove, match="the game is over"):
            act()


class TestForfeits:
    def test_the_last_seat_in_wins_even_with_the_larger_stock(self):
        game = position(stock=[9], other_stocks=[[9] * 8])
        game.forfeit()
        assert game.outcome == Outcome(Ending.FORFEIT, (1,), 30)

    def test_a_seat_that_is_out_is_skipped_and_its_cards_stay(self):
        game = position(players=3, hand=[5, 6], discards=[[7]], draw=[8] * 30)
        game.forfeit()
        assert (game.seat, game.out, game.turns) == (1, [True, False, False], 1)
        assert [make(game, Discard(8, 0)).seat for _ in range(4)] == [2, 1, 2, 1]
        assert (game.hands[0], game.discards[0][0], game.stocks[0]) == ([5, 6], [7], [9, 9])

    def test_a_seat_that_is_out_cannot_win_but_its_stock_counts_for_points(self):
        game = position(players=3, stock=[9], other_stocks=[[9] * 3, [9] * 2])
        game.forfeit()
        assert make(game, Pass(), Pass()).outcome == Outcome(Ending.BLOCKED, (2,), 25 + 5 * 4)

    def test_a_forfeit_in_mid_discard_leaves_the_next_seat_free_to_play(self):
        game = make(position("junior-2", players=3, hand=[7, 8], draw=[1]), Discard(7, 0))
        game.forfeit()
        assert from_hand(1, 0) in game.legal_moves()

    def test_absent_seats_are_out_from_the_start(self):
        game = Game(custom_rules("three", "short", players=3), b"key", absent=[0])
        assert (game.seat, game.hands[0], game.outcome) == (1, [], None)
        assert Game(PRESETS["short"], b"key", absent=[0]).outcome.winners == (1,)
        assert Game(PRESETS["short"], b"key", absent=[0, 1]).outcome.winners == ()


class TestBlocked:
    def test_a_round_in_which_no_card_moves_goes_to_the_smallest_stock(self):
        game = make(position(players=3, stock=[9] * 4, other_stocks=[[9], [9] * 2]), Pass(), Pass())
        assert game.outcome is None
        assert make(game, Pass()).outcome == Outcome(Ending.BLOCKED, (1,), 25 + 5 * 6)

    def test_equal_stocks_share_the_game_and_earn_no_points(self):
        game = position(players=3, stock=[9], other_stocks=[[9, 9], [9]])
        assert make(game, *[Pass()] * 3).outcome == Outcome(Ending.BLOCKED, (0, 2), 0)

    def test_declining_a_play_is_no_movement(self):
        assert make(position(discards=[[1]]), Pass(), Pass()).outcome.ending == Ending.BLOCKED

    @pytest.mark.parametrize(
        ("start", "moves"),
        [
            ({"hand": [8]}, [Discard(8, 0)]),
            ({"discards": [[1]]}, [from_discard(0, 1, 0), Pass()]),
            ({"discards": [[1]], "other_hand": [8]}, [Pass(), Discard(8, 0)]),
            ({"preset": "junior-1", "draw": [8]}, [Pass(), Pass()]),
        ],
        ids=["discarded", "played", "after an idle turn", "dealt"],
    )
    def test_a_card_that_moves_starts_the_count_again(self, start, moves):
        game = make(position(**start), *moves, Pass())
        assert game.outcome is None
        assert make(game, Pass()).outcome.ending == Ending.BLOCKED


class TestLimits:
    def test_a_turn_is_one_seats(self):
        game = make(position(hand=[8], draw=[8] * 20, max_turns=3), Discard(8, 0), Discard(8, 0))
        assert game.outcome is None
        assert make(game, Discard(8, 0)).outcome == Outcome(Ending.TURN_LIMIT, (0,), 40)

    def test_twenty_thousand_moves_end_even_a_turn_that_could_go_on_for_ever(self):
        rules = custom_rules("endless", "short", top=1, copies=40, wilds=0, building_piles=1)
        game = Game(rules, b"key")
        while game.outcome is None:
            game.apply(from_hand(1, 0))
        assert (game.step, game.turns) == (20_000, 0)
        assert game.outcome == Outcome(Ending.TURN_LIMIT, (0, 1), 0)


class TestTheFirstEndingThatAppliesCounts:
    def test_an_empty_stock_before_the_move_limit(self):
        game = position(stock=[1])
        game.step = 19_999
        assert make(game, from_stock(1, 0)).outcome.ending == Ending.STOCK_EMPTY

    def test_a_forfeit_before_a_block_and_the_turn_limit(self):
        game = make(position(max_turns=2), Pass())
        game.forfeit()
        assert game.outcome.ending == Ending.FORFEIT

    def test_a_block_before_the_turn_limit(self):
        assert make(position(max_turns=2), Pass(), Pass()).outcome.ending == Ending.BLOCKED
