import numpy as np
import pytest

from arena.analysis.mistakes import position_of, turn_after
from arena.engine import layout
from arena.engine.judge import LOOK_AHEAD_WEIGHT, Judge, Outlook, rows_after
from arena.engine.search import explore, moves_to, plain_ending
from arena.rules import WILD, Discard, Play, custom_rules
from arena.rules.view import unseen_cards
from arena.sdk import Stop
from tests.support.views import positions, staged, view_of


def open_row(game):
    """The table with every hand shown."""
    row = [game.seat, 0, *sorted(len(pile) + 1 for pile in game.building)]
    for stock, hand, piles in zip(game.stocks, game.hands, game.discards, strict=True):
        row += layout.seat_columns(len(stock), stock[-1], tuple(hand), 0, piles)
    return np.array([[*row, *Outlook(view_of(game)).row[-len(layout.Unseen._fields) :]]])


@pytest.mark.parametrize("preset", ["short", "junior-2"])
def test_the_row_after_any_seats_line_is_the_table_that_the_rules_lead_to(preset):
    rules, stops = custom_rules(preset, preset, players=3, max_turns=60), set()
    for game, view in positions(rules, every=2):
        revealing, resting = explore(view, 200)
        ends = [plain_ending(each, rules.style == "discard-all") for each in resting]
        lines = [*revealing, *ends]
        for line, row in zip(lines, rows_after(rules, open_row(game), [lines]), strict=True):
            later = game.copy()
            for move in moves_to(line, view):
                later.apply(move)
            if later.outcome or len(game.draw_pile) < rules.hand:
                continue
            expected = open_row(later)
            seat = layout.seats_of(rules, expected)[0, later.seat]
            kept = line.hand if later.seat == game.seat else tuple(game.hands[later.seat])
            expected[0, layout.DUE] = len(later.hands[later.seat]) - len(kept)
            seat[layout.HAND] = layout.hand_code(kept)
            if line.stop == Stop.STOCK_PLAYED:
                seat[layout.STOCK_TOP] = layout.FACE_DOWN
            table = slice(-len(layout.Unseen._fields))
            assert row[table].tolist() == expected[0, table].tolist()
            stops |= {line.stop} if game.seat else set()
    assert stops == set(Stop)


def test_looking_ahead_sees_a_rivals_win_from_deep_in_its_discards():
    game = staged(hand=[WILD, 1, 12, 12, 12], stock=[11, 11], needs=[1, 1, 1, 1], rival_stock=[9])
    game.discards[1][0] = [8, 7, 6, 5, 4, 3, 2]
    view = view_of(game)
    feeding = turn_after(view, [Play("hand", 1, 0), Discard(12, 0)])
    (line,) = Judge(view).compare([position_of(feeding)])
    nothing_left = line.chance - LOOK_AHEAD_WEIGHT * line.guessed
    assert line.guessed > 0.01
    assert Judge(view).look_ahead(line) == pytest.approx(nothing_left, abs=0.002)


def test_a_guess_that_is_sure_to_win_does_not_make_the_line_seem_sure():
    game = staged(hand=[3, 8, 8, 8, 8], stock=[5, 9], needs=[9, 1, 1, 1], rival_stock=[1])
    view = view_of(game)
    (line,) = Judge(view).compare([position_of(turn_after(view, [Play("stock", 9, 0)]))])
    unseen = unseen_cards(view)
    wins = sum(card in (WILD, 1, 10) for card in unseen) / len(unseen)  # or else the rival does
    assert line.guessed == pytest.approx(wins, abs=0.1)
    assert Judge(view).look_ahead(line) == pytest.approx(wins, abs=0.1)
