import importlib
import math
import random
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from arena.stats.ratings import PRIOR_SD, WHOLE_GAME, DealResult, fit_ratings, mean_ratings

ELO_PER_LOGIT = 400 / math.log(10)
# choix adds alpha * |strengths|^2 to the negated log likelihood, which is a Gaussian prior.
ALPHA = (ELO_PER_LOGIT / PRIOR_SD) ** 2 / 2
TRUTH = {"a": 1400, "b": 1470, "c": 1530, "d": 1600}
BOTS = list(TRUTH)


def win(winner, *losers):
    table = tuple(sorted((winner, *losers)))
    return DealResult(table, tuple(WHOLE_GAME * (bot == winner) for bot in table))


def random_games(rng, seats, games):
    """(winner, *losers) for `games` games at every table."""
    for table in combinations(BOTS, seats):
        for winner in rng.choices(table, [10 ** (TRUTH[bot] / 400) for bot in table], k=games):
            yield winner, *(bot for bot in table if bot != winner)


def fit(games, bots=BOTS):
    return fit_ratings(bots, Counter(win(*game) for game in games))


def on_our_scale(strengths):
    return pytest.approx(1500 + ELO_PER_LOGIT * (strengths - strengths.mean()), abs=0.05)


@pytest.fixture
def choix():
    """This is the reference library. It brings SciPy, which only its two tests should wait for."""
    return importlib.import_module("choix")


@pytest.mark.slow
def test_two_seat_ratings_agree_with_choix(choix):
    games = list(random_games(random.Random(1), 2, 30))
    pairs = [tuple(map(BOTS.index, game)) for game in games]
    assert fit(games).values == on_our_scale(choix.opt_pairwise(4, pairs, alpha=ALPHA, tol=1e-9))


@pytest.mark.slow
def test_ratings_from_tables_of_mixed_sizes_agree_with_choix(choix):
    rng = random.Random(2)
    games = [game for seats in (2, 3, 4) for game in random_games(rng, seats, 20)]
    choices = [(BOTS.index(winner), [*map(BOTS.index, losers)]) for winner, *losers in games]
    assert fit(games).values == on_our_scale(choix.opt_top1(4, choices, alpha=ALPHA, tol=1e-9))


def test_three_wins_in_four_is_191_elo():
    ratings = fit_ratings("ab", {win("a", "b"): 300_000, win("b", "a"): 100_000})
    assert ratings.rating("a") - ratings.rating("b") == pytest.approx(190.85, abs=0.01)


def test_two_draws_count_as_a_win_and_a_loss():
    draws = fit_ratings("ab", {win("a", "b"): 5, DealResult(("a", "b"), (30, 30)): 2})
    decided = fit_ratings("ab", {win("a", "b"): 6, win("b", "a"): 1})
    assert draws.values == pytest.approx(decided.values)


@pytest.mark.parametrize("paired", [False, True])
class TestRatingsStayFinite:
    @pytest.mark.parametrize("wins", [50, 10_000_000])
    def test_for_an_unbeaten_bot(self, paired, wins):
        ratings = fit_ratings("ab", {win("a", "b"): wins}, paired=paired)
        assert 1700 < ratings.rating("a") < 3000
        assert ratings.rating("a") + ratings.rating("b") == pytest.approx(3000)
        assert 50 < ratings.margin("a") < 400
        assert not ratings.too_close_to_call("a", "b")

    def test_with_all_draws(self, paired):
        ratings = fit_ratings("abc", {DealResult(("a", "b", "c"), (20, 20, 20)): 50}, paired=paired)
        assert ratings.values == pytest.approx([1500] * 3)
        assert 10 < ratings.margin("a") < 100
        assert ratings.too_close_to_call("a", "c")

    def test_with_no_games(self, paired):
        ratings = fit_ratings("ab", {}, paired=paired)
        assert ratings.values == pytest.approx([1500, 1500])
        assert 400 < ratings.margin("a") < 800
        assert fit_ratings([], {}, paired=paired).index == {}

    def test_along_a_long_chain_of_whitewashes(self, paired):
        bots = [f"bot-{number:02}" for number in range(30)]
        results = {win(*pair): 1000 for pair in combinations(bots, 2)}
        values = fit_ratings(bots, results, paired=paired).values
        assert np.isfinite(values).all()
        assert (np.diff(values) < 0).all()


def test_the_order_of_games_and_of_bots_does_not_matter():
    games = list(random_games(random.Random(3), 3, 15))
    forward = fit(games)
    assert fit(reversed(games)).values.tolist() == forward.values.tolist()
    backward = fit(games, bots=BOTS[::-1])
    for bot in BOTS:
        assert backward.rating(bot) == pytest.approx(forward.rating(bot))
        assert backward.margin(bot) == pytest.approx(forward.margin(bot))


def test_the_mean_of_ratings_is_unweighted_however_many_games_each_variant_had():
    many = fit_ratings("ab", {win("a", "b"): 900, win("b", "a"): 100})
    few = fit_ratings("ba", {win("a", "b"): 1, win("b", "a"): 3})
    overall = mean_ratings([many, few])
    assert overall.rating("a") == pytest.approx((many.rating("a") + few.rating("a")) / 2)
    assert overall.margin("a") == pytest.approx(math.hypot(many.margin("a"), few.margin("a")) / 2)


def coverage(simulate):
    """How often the 95% interval holds the true rating, over 400 tournaments of four bots."""
    rng = random.Random(4)
    fits = [simulate(rng) for _ in range(400)]
    hits = [abs(one.rating(bot) - TRUTH[bot]) <= one.margin(bot) for one in fits for bot in BOTS]
    return sum(hits) / len(hits)


@pytest.mark.parametrize("seats", [2, 3])
def test_intervals_cover_the_truth_95_times_in_100(seats):
    assert 0.93 < coverage(lambda rng: fit(random_games(rng, seats, 40))) < 0.97


def paired_results(rng, repeat_chance):
    """Pairs of games in which, with `repeat_chance`, the second has the first one's winner."""
    results = Counter()
    for a, b in combinations(BOTS, 2):
        chance = 1 / (1 + 10 ** ((TRUTH[b] - TRUTH[a]) / 400))
        for _ in range(30):
            first = rng.random() < chance
            wins = first + (first if rng.random() < repeat_chance else rng.random() < chance)
            results[DealResult((a, b), (WHOLE_GAME * wins, WHOLE_GAME * (2 - wins)))] += 1
    return results


@pytest.mark.parametrize("repeat_chance", [0.0, 0.8])
@pytest.mark.slow
def test_so_they_do_with_paired_deals(repeat_chance):
    share = coverage(lambda rng: fit_ratings(BOTS, paired_results(rng, repeat_chance), paired=True))
    assert 0.93 < share < 0.97


def test_treating_linked_games_as_independent_would_not():
    assert coverage(lambda rng: fit_ratings(BOTS, paired_results(rng, 0.8))) < 0.9
