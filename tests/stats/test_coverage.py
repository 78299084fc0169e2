"""Seeded simulations: a 95% interval holds the truth at least 93 times in 100."""

import itertools
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from arena.stats.ratings import WHOLE_GAME, DealResult, fit_ratings
from arena.stats.sequential import LLR_BOUND, estimate, expected_score, log_likelihood_ratio

pytestmark = pytest.mark.slow

HOPELESS = -10_000
SAMPLE_BOTS = [820, 370, 0, -680]  # about their strengths in classic
# Each has the true ratings, the seats, and the games at a table over all variants.
FIELDS = {
    "even": ([0, 0, 0, 0, 0], 2, 40),
    "even, three seats": ([60, 20, -20, -60], 3, 21),
    "sample bots": (SAMPLE_BOTS, 2, 20),
    "sample bots, two variants": (SAMPLE_BOTS, 2, 40),
    "sample bots, many games": (SAMPLE_BOTS, 2, 640),
    "one weak bot": ([250, 130, 0, -750], 2, 40),
    "one absent": ([150, 50, -50, -150, HOPELESS], 2, 40),
    "sample bots and two absent": ([*SAMPLE_BOTS, HOPELESS, HOPELESS], 2, 40),
}


def simulated(dice, truth, seats, games, absent=()):
    bots, results = [str(number) for number in range(len(truth))], Counter()
    for table in itertools.combinations(range(len(truth)), seats):
        names, odds = tuple(map(str, table)), 10 ** (np.take(truth, table) / 400)
        if not set(names) <= set(absent):
            for seat, wins in enumerate(dice.multinomial(games, odds / odds.sum())):
                shares = tuple(WHOLE_GAME * (each == seat) for each in range(seats))
                results[DealResult(names, shares)] += wins
    return fit_ratings(bots, results, absent=absent)


def coverage(truth, seats, games, runs=1000):
    """By bot. The bots that are present set the scale, as an absent one has no true rating."""
    dice, present = np.random.default_rng(1), [each for each in truth if each != HOPELESS]
    absent, hits = [str(number) for number in range(len(present), len(truth))], []
    for _ in range(runs):
        ratings = simulated(dice, truth, seats, games, absent)
        errors = ratings.values[: len(present)] - present
        down, up = np.transpose([ratings.interval(str(bot)) for bot in range(len(present))])
        hits.append((-up <= errors - errors.mean()) & (errors - errors.mean() <= down))
    return np.mean(hits, axis=0)


@pytest.mark.parametrize("field", FIELDS)
def test_each_bots_interval_covers_its_rating(field):
    covered = coverage(*FIELDS[field])
    assert covered.min() >= 0.93
    assert covered.mean() < 0.99


def test_where_the_weakest_bot_hardly_ever_wins_the_middle_is_covered_a_little_less():
    top, *middle, bottom = coverage(SAMPLE_BOTS, 3, 42)
    assert min(top, bottom) >= 0.93
    assert min(middle) >= 0.92


@pytest.mark.parametrize(("games", "absent"), [(320, ()), (1280, ()), (20, ["5"])])
def test_a_hopeless_bot_does_not_blur_the_others(games, absent):
    alone = simulated(np.random.default_rng(2), [0] * 5, 2, games)
    beside = simulated(np.random.default_rng(2), [0] * 5 + [HOPELESS], 2, games, absent)
    for bot in alone.index:
        assert sum(beside.interval(bot)) < 1.3 * sum(alone.interval(bot))


_llr, _estimate = cache(log_likelihood_ratio), cache(estimate)


def coverage_after_stopping(elo0, elo1, lead, runs=1000):
    dice, chance, covered = random.Random(3), expected_score(lead), 0
    for _ in range(runs):
        counts = [0] * 5
        while not any(counts) or abs(llr := _llr(tuple(counts), elo0, elo1)) < LLR_BOUND:
            counts[2 * (dice.random() < chance) + 2 * (dice.random() < chance)] += 1
        found = _estimate(tuple(counts), llr > 0)
        above, below = found.low is None or found.low <= lead, found.high is None
        covered += above and (below or lead <= found.high)
    return covered / runs


@pytest.mark.parametrize("lead", [-100, -10, 0, 20, 50, 80, 100, 110, 300])
def test_a_comparisons_interval_covers_the_lead_after_stopping(lead):
    assert 0.93 <= coverage_after_stopping(0, 100, lead) < 0.995
