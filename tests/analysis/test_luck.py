import random
from collections import Counter

import numpy as np
import pytest

from arena.analysis import luck
from arena.analysis.luck import WatchedGame
from arena.rules import PRESETS, Game, custom_rules
from arena.rules import game as engine
from arena.rules.notation import replay, to_token
from benchmarks.planted import hoarder, quitter
from benchmarks.recording import record
from sample_bots import greedy, planner

SMALL = custom_rules("small", "classic", stock=5)
CROWDED = custom_rules("crowded", "junior-96", players=5, stock=15)  # reshuffles early and often


def greedy_game(rules, seed=0):
    return record([greedy.choose] * rules.players, rules, seed)


@pytest.mark.parametrize(
    "rules", [*PRESETS.values(), custom_rules("six", "short", players=6)], ids=lambda r: r.name
)
def test_the_chart_runs_to_the_result_and_its_luck_adds_up_to_the_game_s(rules):
    _, key, moves, shares = greedy_game(rules)
    points, total = luck.chart(rules, key, moves), luck.luck_by_seat(rules, key, moves)
    assert len(points) == len(moves.split()) + 1
    assert points[-1].chances == shares
    assert all(sum(point.chances) == pytest.approx(1, abs=0.001) for point in points)
    assert np.sum([point.luck for point in points], axis=0) == pytest.approx(total)
    assert sum(total) == pytest.approx(0)
    assert any(total)


def test_a_seat_that_is_out_has_no_more_luck_and_no_chance():
    rules = custom_rules("four", "short", players=4)
    game, tokens = Game(rules, b"out", absent=[2]), []
    while game.outcome is None:
        if game.turns == 4 and game.out.count(True) == 1:
            left, when = game.seat, len(tokens)
            game.forfeit()
            tokens.append("f")
        else:
            game.apply(move := game.legal_moves()[0])
            tokens.append(to_token(move))
    points = luck.chart(rules, b"out", " ".join(tokens), [2])
    assert not any(point.chances[2] or point.luck[2] for point in points)
    assert points[when].chances[left] > 0
    assert not any(point.chances[left] or point.luck[left] for point in points[when + 1 :])


def test_a_game_that_nobody_played_has_no_luck():
    assert luck.luck_by_seat(SMALL, b"", "", [0]) == (0, 0)
    assert luck.chart(SMALL, b"", "", [0, 1]) == [((0, 0), (0, 0))]


def test_nothing_is_claimed_of_an_unsupported_variant():
    rules, key, moves, _ = greedy_game(custom_rules("odd", "short", top=7))
    assert (luck.luck_by_seat(rules, key, moves), luck.chart(rules, key, moves)) == ((0, 0), [])


def test_reordering_the_hidden_cards_changes_no_figure(monkeypatch):
    rules, key, moves, _ = greedy_game(PRESETS["classic"])
    opening = " ".join(moves.split()[:60])
    before = luck.chart(rules, key, opening)
    game = Game(rules, key)
    list(replay(game, opening))
    deck = engine.shuffled(rules.deck(), key, 0)
    hidden = [*range(len(game.draw_pile))]
    for seat, stock in enumerate(game.stocks):
        bottom = len(deck) - (seat + 1) * rules.stock
        hidden += range(bottom, bottom + len(stock) - 1)
    cards = [deck[place] for place in hidden]
    for place, card in zip(hidden, random.Random(0).sample(cards, len(cards)), strict=True):
        deck[place] = card
    monkeypatch.setattr(engine, "shuffled", lambda *_: deck[:])
    assert Game(rules, key).stocks[0][:5] != game.stocks[0][:5]
    assert luck.chart(rules, key, opening) == before


@pytest.mark.parametrize("rules", [PRESETS["classic"], CROWDED], ids=lambda rules: rules.name)
def test_a_card_s_pool_is_every_card_that_could_have_come(rules):
    _, key, moves, _ = greedy_game(rules)
    game, reshuffled = WatchedGame(rules, key, ()), Counter()
    first_pile = game.draw_pile
    for _, moment in game.moments(moves, every=False):
        last = moment.reveals[-1]
        depths = [card for stock in game.stocks for card in stock[:-1]]
        from_stock = last.values == tuple(range(rules.top + 1))
        if game.draw_pile is first_pile:
            others = depths + game.draw_pile
        else:
            others = depths if from_stock else game.draw_pile
            reshuffled[from_stock] += 1
        assert +Counter(dict(enumerate(last.pool))) == Counter([last.card, *others])
    assert reshuffled[True] and reshuffled[False]


@pytest.mark.parametrize("bot", [hoarder, quitter(greedy.choose)], ids=["hoarder", "quitter"])
@pytest.mark.slow
def test_mean_luck_is_zero_whatever_a_bot_does(bot):
    games = [record([bot, greedy.choose], SMALL, seed) for seed in range(80)]
    lucks = np.array([luck.luck_by_seat(*game[:3])[0] for game in games])
    assert np.mean([game.shares[0] for game in games]) < 0.45
    assert abs(lucks.mean()) < 2.5 * lucks.std() / len(games) ** 0.5


@pytest.mark.slow
def test_taking_luck_out_cuts_the_variance():
    games = [record([planner.choose] * 2, PRESETS["junior-2"], seed) for seed in range(50)]
    shares = np.array([game.shares[0] for game in games])
    adjusted = shares - [luck.luck_by_seat(*game[:3])[0] for game in games]
    assert adjusted.var() < shares.var() / 2
