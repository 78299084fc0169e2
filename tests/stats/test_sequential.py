import random

import pytest

from arena.stats.sequential import (
    LLR_BOUND,
    SequentialTest,
    estimate,
    expected_score,
    log_likelihood_ratio,
)


# The reference values are those of fastchess's tests.
@pytest.mark.parametrize(
    ("counts", "elo", "margin"),
    [([34, 54, 63, 64, 75], 55.58, 27.65), ([332, 433, 498, 333, 334], -8.64, 10.33)],
)
def test_reference_estimates(counts, elo, margin):
    lead = estimate(counts)
    assert (round(lead.elo, 2), round((lead.high - lead.low) / 2, 2)) == (elo, margin)


def test_reference_superiority():
    assert round(100 * estimate([332, 433, 498, 333, 334]).superiority, 2) == 5.05


@pytest.mark.parametrize(
    ("counts", "bounds", "llr"),
    [
        ([223, 9863, 21279, 10037, 246], (0.5, 2.5), -3.07),
        ([871, 26175, 55983, 26678, 821], (0, 2), -4.98),
    ],
)
def test_reference_likelihood_ratios(counts, bounds, llr):
    assert round(log_likelihood_ratio(counts, *bounds), 2) == llr


def pair(rng, elo):
    return sum(2 * (rng.random() < expected_score(elo)) for _ in range(2))


@pytest.mark.slow
def test_about_one_verdict_in_twenty_is_false():
    rng, false, runs = random.Random(1), 0, 600
    for run in range(runs):
        test, stronger = SequentialTest(0, 100), run % 2 == 0
        while test.is_stronger is None:
            test.add(pair(rng, 100 * stronger))
        false += test.is_stronger != stronger
    assert 0.02 < false / runs < 0.065


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng, covered = random.Random(2), 0
    for _ in range(1000):
        pairs = [pair(rng, 60) for _ in range(100)]
        lead = estimate([pairs.count(quarters) for quarters in range(5)])
        covered += lead.low < 60 < lead.high
    assert 930 < covered < 970


@pytest.mark.parametrize(("quarters", "stronger"), [(0, False), (2, False), (4, True)])
def test_pairs_that_are_all_alike_decide_but_not_at_once(quarters, stronger):
    test = SequentialTest(0, 20)
    while test.is_stronger is None:
        test.add(quarters)
    assert (test.is_stronger, round(LLR_BOUND, 3)) == (stronger, 2.944)
    assert 40 < sum(test.counts) < 60


def test_an_unbeaten_bot_has_only_a_lower_limit():
    lead = estimate([0, 0, 0, 0, 50])
    assert (lead.score, lead.elo, lead.high, lead.superiority) == (1, None, None, 1)
    assert 400 < lead.low < 700
    assert estimate([50, 0, 0, 0, 0]).high == pytest.approx(-lead.low)


@pytest.mark.parametrize("counts", [[1, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 10**6]])
def test_extremes_stay_finite(counts):
    assert abs(log_likelihood_ratio(counts, -1000, 1000)) < 1e8
    lead = estimate(counts)
    assert lead.low is None or lead.low < lead.elo < lead.high
