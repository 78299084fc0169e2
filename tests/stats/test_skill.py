"""Seeded simulations of skill, and of the sequential test with luck."""

import itertools
from collections import Counter

import numpy as np
import pytest

from arena.stats.ratings import ELO_PER_LOGIT, WHOLE_GAME, DealResult, fit_ratings, fit_skill
from arena.stats.running import RunningRatings
from arena.stats.sequential import SequentialTest


def played(dice, truth, games):
    """Wins and luck by game and seat. The evaluator sees the cards dimly, and knows no strength."""
    cards = dice.gumbel(size=(games, len(truth)))
    winners = (cards + np.divide(truth, ELO_PER_LOGIT)).argmax(axis=1)
    odds = np.exp(3 * cards + dice.normal(size=cards.shape))
    return np.eye(len(truth), dtype=int)[winners], odds / odds.sum(1, keepdims=True) - 1 / len(
        truth
    )


def results_of(dice, truth, seats, games):
    for table in itertools.combinations(range(len(truth)), seats):
        for wins, luck in zip(*played(dice, np.take(truth, table), games), strict=True):
            shares = tuple((WHOLE_GAME * wins).tolist())
            yield DealResult(tuple(map(str, table)), shares, tuple(luck.tolist()))


def scored(ratings, truth):
    """By bot: whether its interval holds the truth, the interval's length, and the error."""
    bots = list(map(str, range(len(truth))))
    errors = np.subtract(list(map(ratings.rating, bots)), truth)
    errors -= errors.mean()
    down, up = np.transpose(list(map(ratings.interval, bots)))
    return (-up <= errors) & (errors <= down), up + down, errors


# The true ratings, the seats, the games at a table, and the most of the plain squared error.
FIELDS = {
    "two games a table": ([90, 30, -30, -90, 0], 2, 2, 0.6),
    "a single pair": ([30, -30], 2, 10, 0.6),
    "even": ([0, 0, 0, 0], 2, 20, 0.33),
    "three seats": ([120, 40, -40, -120], 3, 12, 0.6),
    "sample bots": ([820, 370, 0, -680], 2, 20, 1.1),
    "a lopsided pair": ([600, 0], 2, 100, 1.02),
}


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.slow
def test_intervals_cover_the_truth_and_skill_is_nearer_to_it(field):
    (truth, seats, games, most), dice = FIELDS[field], np.random.default_rng(1)
    bots, skill, plain = list(map(str, range(len(truth)))), [], []
    for _ in range(150):
        results = Counter(results_of(dice, truth, seats, games))
        skill.append(scored(fit_skill(bots, results), truth))
        plain.append(scored(fit_ratings(bots, results), truth))
    (hits, lengths, errors), (_, plain_lengths, plain_errors) = (
        np.swapaxes(each, 0, 1) for each in (skill, plain)
    )
    assert hits.mean(axis=0).min() >= 0.93
    assert lengths.mean() < 1.05 * plain_lengths.mean()
    assert np.square(errors).mean() < most * np.square(plain_errors).mean()


@pytest.mark.slow
def test_a_ladders_intervals_cover_the_truth_through_changes_of_version():
    dice, figures = np.random.default_rng(2), []
    for _ in range(50):
        truth, both = dice.normal(0, 80, 4), [RunningRatings(adjusted=True), RunningRatings()]
        for changed in ("0123", "0", "1", "0"):
            truth[int(changed[0])] = dice.normal(0, 80)
            results = list(results_of(dice, truth, 2, 8))
            for ratings in both:
                ratings.renew(dict.fromkeys(changed))
                for result in results:
                    ratings.add(result)
        figures.append([scored(ratings.ratings(), truth) for ratings in both])
    (hits, length, _), (_, plain_length, _) = np.mean(figures, axis=(0, 3))
    assert hits >= 0.93
    assert length < 0.8 * plain_length


@pytest.mark.parametrize("luck", [-0.6, -0.02, 0.0, 0.02])
def test_an_unbeaten_bot_is_rated_much_as_without_luck(luck):
    results = {DealResult(("a", "b"), (WHOLE_GAME, 0), (luck, -luck)): 1000}
    skill, plain = fit_skill("ab", results), fit_ratings("ab", results)
    assert 0.8 * plain.margin("a") < skill.margin("a") < 2 * plain.margin("a")
    assert abs(skill.rating("a") - plain.rating("a")) < plain.margin("a")


def test_a_bot_that_wins_by_luck_alone_is_no_better():
    won, lost = ((WHOLE_GAME, 0), (0.5, -0.5)), ((0, WHOLE_GAME), (-0.5, 0.5))
    skill = fit_skill("ab", {DealResult(("a", "b"), *won): 30, DealResult(("a", "b"), *lost): 20})
    assert skill.rating("a") == pytest.approx(1500, abs=0.1)
    assert skill.margin("a") > 5  # though the games show no scatter at all


def decided(dice, lead, plain_pairs):
    test = SequentialTest(0, 80)
    while test.is_stronger is None:
        wins, luck = played(dice, [lead, 0], 2)
        test.add(
            2 * wins[:, 0].sum(), luck[:, 0].mean() if sum(test.counts) >= plain_pairs else None
        )
    return test


@pytest.mark.slow
def test_a_comparison_decides_sooner_with_luck_and_is_wrong_no_more_often():
    dice, leads = np.random.default_rng(3), [0, 80] * 100
    tests = [decided(dice, lead, plain_pairs=8) for lead in leads]
    plain = [decided(dice, lead, plain_pairs=10**6) for lead in leads[:50]]
    false = sum(test.is_stronger != bool(lead) for test, lead in zip(tests, leads, strict=True))
    pairs, plain_pairs = (np.mean([sum(test.counts) for test in each]) for each in (tests, plain))
    ends = [(test.skill()[1:], lead) for test, lead in zip(tests[:30], leads, strict=False)]
    assert false <= 0.05 * len(leads)
    assert pairs < 0.65 * plain_pairs
    assert sum(low < lead < high for (low, high), lead in ends) >= 0.93 * len(ends)
