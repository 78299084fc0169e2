"""Dealing, playing, drawing and ending a turn, each by example."""

import pytest

from arena.rules import PRESETS, WILD, Discard, Game, IllegalMove, Pass, Play, custom_rules
from tests.rules.positions import from_discard, from_hand, from_stock, make, position


def plays(game):
    return [move for move in game.legal_moves() if isinstance(move, Play)]


class TestTheDeal:
    def test_each_seat_gets_a_stock_and_only_the_first_has_drawn(self):
        game = Game(custom_rules("three", "classic", players=3), b"key")
        assert [len(stock) for stock in game.stocks] == [30, 30, 30]
        assert [len(hand) for hand in game.hands] == [5, 0, 0]
        assert len(game.draw_pile) == 162 - 90 - 5
        assert (game.seat, game.step, game.building) == (0, 0, [[], [], [], []])

    def test_with_stacks_only_the_first_seat_has_been_dealt_to(self):
        game = Game(PRESETS["junior-1"], b"key")
        assert [[len(pile) for pile in piles] for piles in game.discards] == [[1, 1, 1], [0, 0, 0]]
        assert game.hands == [[], []]

    def test_play_goes_up_the_seats_and_round(self):
        game = Game(custom_rules("three", "classic", players=3), b"key")
        seats = [make(game, game.legal_moves()[-1]).seat for _ in range(5)]
        assert seats == [1, 2, 0, 1, 2]


class TestPlays:
    def test_a_card_comes_from_the_stock_the_hand_or_a_discard_pile(self):
        game = position(stock=[9, 1], hand=[2, 8], discards=[[], [7, 3]])
        make(game, from_stock(1, 2), from_hand(2, 2), from_discard(1, 3, 2))
        assert game.building == [[], [], [1, 2, 3], []]
        assert (game.stocks[0], game.hands[0], game.discards[0][1]) == ([9], [8], [7])
        assert (game.seat, game.step) == (0, 3)

    def test_a_pile_takes_its_next_number_or_a_wild(self):
        game = position(hand=[WILD, 3, 4, 5], building=[3], building_piles=1)
        assert plays(game) == [from_hand(4, 0), from_hand(WILD, 0)]

    def test_a_wild_counts_as_the_card_that_it_replaces(self):
        game = make(position(hand=[WILD, 1, 2], building_piles=1), from_hand(WILD, 0))
        assert game.building == [[WILD]]
        assert plays(game) == [from_hand(2, 0)]

    def test_buried_cards_and_other_seats_cards_cannot_be_played(self):
        game = position(stock=[1, 9], hand=[8], discards=[[1, 7]], other_stocks=[[1]])
        game.discards[1][0] = [1]
        assert plays(game) == []

    @pytest.mark.parametrize(("preset", "top"), [("classic", 12), ("junior-2", 10)])
    def test_a_full_pile_is_set_aside_at_once(self, preset, top):
        game = position(preset, hand=[1, top], building=[top - 1], draw=[5], building_piles=1)
        game.apply(from_hand(top, 0))
        assert game.building == [[]]
        assert game.set_aside == [0] + [1] * top
        assert game.draw_pile == [5]
        assert plays(game) == [from_hand(1, 0)]

    def test_moves_are_listed_once_each_in_the_protocols_order(self):
        game = position(
            stock=[9, 1], hand=[WILD, WILD, 1, 1, 3], discards=[[3], [1]], building=[0, 2, 0],
            building_piles=3, discard_piles=2,
        )  # fmt: skip
        assert game.legal_moves() == (
            *(from_stock(1, 0), from_stock(1, 2)),
            *(from_hand(1, 0), from_hand(1, 2), from_hand(3, 1)),
            *(from_hand(WILD, pile) for pile in range(3)),
            *(from_discard(0, 3, 1), from_discard(1, 1, 0), from_discard(1, 1, 2)),
            *(Discard(card, pile) for card in (1, 3, WILD) for pile in range(2)),
        )


class TestDrawing:
    @pytest.mark.parametrize(("preset", "drawn"), [("classic", [5, 6, 7]), ("junior-2", [7])])
    def test_a_turn_starts_by_drawing_up_to_a_full_hand(self, preset, drawn):
        game = position(preset, hand=[8], other_hand=[2, 2], draw=[3, 4, 5, 6, 7])
        game.apply(Discard(8, 0))
        assert game.hands[1] == [2, 2, *drawn]

    @pytest.mark.parametrize(("preset", "size"), [("classic", 5), ("junior-2", 3)])
    def test_an_emptied_hand_is_refilled_and_the_turn_goes_on(self, preset, size):
        game = make(position(preset, hand=[1, 2], draw=[7] * 8), from_hand(1, 0))
        assert game.hands[0] == [2]
        game.apply(from_hand(2, 0))
        assert (game.hands[0], game.seat) == ([7] * size, 0)

    def test_set_aside_cards_are_shuffled_in_even_in_mid_draw(self):
        game = make(position(hand=[1], draw=[7, 8], set_aside=[4] * 12), from_hand(1, 0))
        assert game.hands[0] == [4, 4, 4, 7, 8]
        assert (game.draw_pile, sum(game.set_aside)) == ([4] * 9, 0)

    def test_they_wait_until_a_card_is_missing(self):
        game = make(position(hand=[1], draw=[7] * 5, set_aside=[4] * 12), from_hand(1, 0))
        assert (game.draw_pile, game.set_aside[4]) == ([], 12)

    def test_with_too_few_cards_the_player_goes_without(self):
        game = make(position(hand=[1], draw=[7], set_aside=[4]), from_hand(1, 0))
        assert game.hands[0] == [4, 7]

    def test_a_hand_that_went_without_is_refilled_when_any_play_finishes_a_pile(self):
        game = make(position(stock=[9, 12], building=[11]), from_stock(12, 0))
        assert (len(game.hands[0]), len(game.draw_pile)) == (5, 7)


class TestEndingATurn:
    def test_one_discard_of_any_card_onto_any_pile_ends_a_classic_turn(self):
        game = make(position(hand=[1, 8], discards=[[], [2]]), Discard(8, 1))
        assert (game.discards[0][1], game.hands[0], game.seat) == ([2, 8], [1], 1)

    def test_only_an_empty_hand_can_pass(self):
        assert Pass() not in position(hand=[8]).legal_moves()
        assert position(stock=[9, 1]).legal_moves()[-1] == Pass()

    @pytest.mark.parametrize(
        "cards", [{"hand": [1, 8]}, {"hand": [8], "stock": [9, 1]}, {"discards": [[1]]}]
    )
    def test_must_play_forbids_ending_while_there_is_a_play(self, cards):
        forced, free = position(**cards, must_play=True), position(**cards)
        assert list(forced.legal_moves()) == plays(forced) == plays(free)
        assert len(free.legal_moves()) > len(plays(free))

    def test_must_play_allows_ending_when_there_is_none(self):
        game = position(hand=[8], must_play=True)
        assert game.legal_moves() == tuple(Discard(8, pile) for pile in range(4))

    def test_stock_first_allows_only_stock_plays_while_there_is_one(self):
        game = position(stock=[9, 1], hand=[1], discards=[[1]], stock_first=True)
        assert game.legal_moves() == tuple(from_stock(1, pile) for pile in range(4))
        game.apply(from_stock(1, 0))
        assert {from_hand(1, 1), from_discard(0, 1, 1), Discard(1, 0)} <= {*game.legal_moves()}

    def test_without_stock_first_the_stock_may_wait(self):
        assert from_hand(1, 0) in position("junior-2", stock=[9, 1], hand=[1]).legal_moves()


class TestDiscardAll:
    def test_the_turn_ends_when_every_card_is_discarded(self):
        game = make(position("junior-2", hand=[6, 7, 8]), Discard(8, 0), Discard(7, 0))
        assert game.seat == 0
        game.apply(Discard(6, 2))
        assert (game.seat, game.turns, game.discards[0]) == (1, 1, [[8, 7], [], [6]])

    def test_after_the_first_discard_only_discards_are_legal(self):
        game = position("junior-2", stock=[9, 1], hand=[1, 8], discards=[[1]], must_play=False)
        game.apply(Discard(8, 1))
        assert game.legal_moves() == tuple(Discard(1, pile) for pile in range(3))

    def test_the_next_seat_may_play_again(self):
        game = position("junior-2", hand=[7, 8], draw=[1])
        assert from_hand(1, 0) in make(game, Discard(7, 0), Discard(8, 0)).legal_moves()


class TestStacks:
    def test_a_turn_starts_with_one_card_on_each_stack_from_stack_0_up(self):
        game = position("junior-1", draw=[3, 4, 5, 6])
        game.discards[1] = [[8], [], [8, 8]]
        game.apply(Pass())
        assert (game.discards[1], game.hands[1]) == ([[8, 6], [5], [8, 8, 4]], [])

    def test_the_last_stacks_go_without_when_cards_run_out(self):
        game = make(position("junior-1", draw=[5], set_aside=[4]), Pass())
        assert game.discards[1] == [[5], [4], []]

    def test_there_is_no_second_deal_and_the_turn_ends_with_a_pass(self):
        game = position("junior-1", discards=[[1], [2], [3]], draw=[4] * 9)
        make(game, *(from_discard(stack, stack + 1, 0) for stack in range(3)))
        assert (game.discards[0], game.hands[0]) == ([[], [], []], [])
        assert game.legal_moves() == (Pass(),)


class TestMistakesOfOtherPrograms:
    def test_an_empty_hand_with_nothing_to_draw_plays_on_and_then_passes(self):
        game = make(position(hand=[1], discards=[[2]]), from_hand(1, 0))
        assert game.legal_moves() == (from_discard(0, 2, 0), Pass())
        assert (make(game, Pass()).seat, game.outcome) == (1, None)

    def test_the_last_hand_card_finishes_a_pile_while_the_draw_pile_is_empty(self):
        game = make(position(hand=[12], building=[11]), from_hand(12, 0))
        assert (len(game.hands[0]), game.seat) == (5, 0)
        assert sorted(game.hands[0] + game.draw_pile) == list(range(1, 13))

    def test_a_discarded_wild_stays_wild(self):
        game = make(position(hand=[WILD], building=[0, 3, 6, 11]), Discard(WILD, 2), Pass())
        assert plays(game) == [from_discard(2, WILD, pile) for pile in range(4)]

    def test_a_recycled_wild_stays_wild(self):
        game = position(hand=[WILD], building=[[WILD] * 11])
        game.apply(from_hand(WILD, 0))
        assert game.hands[0] + game.draw_pile == [WILD] * 12

    @pytest.mark.parametrize("preset", ["classic", "junior-2"])
    def test_discarding_the_last_hand_card_draws_nothing(self, preset):
        game = make(position(preset, hand=[8], draw=[7] * 20), Discard(8, 0))
        assert (game.hands[0], game.seat) == ([], 1)
        assert len(game.draw_pile) == 20 - game.rules.hand

    @pytest.mark.parametrize("pile", [0, 1, 2, 4, -1])
    def test_a_card_aimed_at_the_wrong_pile_never_lands_on_another(self, pile):
        game = position(hand=[4], building=[0, 1, 2, 3])
        with pytest.raises(IllegalMove):
            game.apply(from_hand(4, pile))
        assert ([len(each) for each in game.building], game.hands[0]) == ([0, 1, 2, 3], [4])
