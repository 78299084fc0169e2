"""Ratings: a seat's chance to win is a softmax of the strengths at its table."""

# MERGED:
# Skill: the rating from results less their luck. See docs/internals/ratings.md.

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arena.stats.models import LATEST_MODEL, RatingModel

MEAN_RATING = 1500.0
PRIOR_SD = 400.0
Z_95 = 1.959964
# The shares of one game. It divides evenly among any number of winners up to six.
WHOLE_GAME = 60

ELO_PER_LOGIT = 400 / math.log(10)
PRIOR_PRECISION = (ELO_PER_LOGIT / PRIOR_SD) ** 2
# A bot that scores about 1% in an even field has this share of the others' information.
_WELL_MEASURED = 1 / 25
# The pull at the estimate understates that at the truth. This factor comes from simulations.
_PULLS = 2

Floats: TypeAlias = NDArray[np.float64]


class DealResult(NamedTuple):
    """What each bot at a table won from one deal: one game, or all rotations of a paired deal."""

    bots: tuple[str, ...]
    shares: tuple[int, ...]
    luck: tuple[float, ...] = ()  # in shares of a game, if it is known


@dataclass(frozen=True)
class Ratings:
    """Ratings on the Elo scale, with what is needed to tell two of them apart."""

    index: Mapping[str, int]
    values: Floats
    # More than one when the error has several estimates, of which the largest counts.
    covariances: tuple[Floats, ...]
    # How far each interval reaches beyond its margin: upwards if positive, else downwards.
    stretch: Floats

    def rating(self, bot: str) -> float:
        return float(self.values[self.index[bot]])

    def margin(self, bot: str) -> float:
        i = self.index[bot]
        return _margin([matrix[i, i] for matrix in self.covariances])

    def interval(self, bot: str) -> tuple[float, float]:
        """How far the 95% interval reaches below the rating, and how far above."""
        margin, stretch = self.margin(bot), float(self.stretch[self.index[bot]])
        return margin + max(0.0, -stretch), margin + max(0.0, stretch)

    def only(self, bots: Iterable[str]) -> "Ratings":
        return replace(self, index={bot: self.index[bot] for bot in bots if bot in self.index})

    def too_close_to_call(self, one: str, other: str) -> bool:
        i, j = self.index[one], self.index[other]
        margin = _margin([each[i, i] + each[j, j] - 2 * each[i, j] for each in self.covariances])
        return abs(self.rating(one) - self.rating(other)) <= margin


def _margin(variances: Sequence[float]) -> float:
    return Z_95 * math.sqrt(max(0.0, *variances))


class Tables:
    """All results at tables of one size, as arrays with a row for each distinct result."""

    def __init__(self, rows: Sequence[tuple[DealResult, int]], index: Mapping[str, int]) -> None:
        self.bots = np.array([[index[bot] for bot in deal.bots] for deal, _ in rows])
        self.wins = np.array([deal.shares for deal, _ in rows]) / WHOLE_GAME
        self.luck = np.array([deal.luck for deal, _ in rows])
        self.games = self.wins.sum(axis=1, keepdims=True)
        self.times = np.array([[times] for _, times in rows], dtype=float)

    def chances(self, strengths: Floats) -> Floats:
        seated = strengths[self.bots]
        weights = np.exp(seated - seated.max(axis=1, keepdims=True))
        chances: Floats = weights / weights.sum(axis=1, keepdims=True)
        return chances

    def add_outer_products(self, matrix: Floats, left: Floats, right: Floats) -> None:
        cells = (self.bots[:, :, None], self.bots[:, None, :])
        np.add.at(matrix, cells, left[:, :, None] * right[:, None, :])

    def add_for_each_game(self, matrix: Floats, by_row: Floats) -> None:
        cells = (self.bots[:, :, None], self.bots[:, None, :])
        np.add.at(matrix, cells, (self.times * self.games)[:, :, None] * by_row)


def fit_ratings(
    bots: Sequence[str],
    results: Mapping[DealResult, int],
    *,
    paired: bool = False,
    model: RatingModel = LATEST_MODEL,
    absent: Collection[str] = (),
) -> Ratings:
    """The most probable ratings, given how often each result occurred.

    A weak prior keeps them finite whatever the results, and the order of games does not matter.
    `absent` bots forfeited every game, so they have no strength to measure the others against.
    """
    index = {bot: position for position, bot in enumerate(bots)}
    size = len(index)
    if not size:
        return Ratings(index, np.zeros(0), (np.zeros((0, 0)),), np.zeros(0))
    groups = grouped(index, results)
    strengths, information = maximise(groups, np.zeros(size), PRIOR_PRECISION * np.eye(size))

    # Only differences are measured, so the error is that of a rating less a mean of the field.
    inverse = np.linalg.inv(information)
    if model == "variant-mean":
        centre, stretch = np.eye(size) - 1 / size, np.zeros(size)
    else:
        centre = np.eye(size) - field_weights(information, [index[bot] for bot in absent])
        stretch = stretches(groups, strengths, information, centre)
    covariances = [centre @ inverse @ centre.T]
    if paired:
        # Games of one deal are not independent. This estimate alone collapses for an unbeaten bot.
        covariances.append(centre @ inverse @ _scatter(groups, strengths) @ inverse @ centre.T)
    return Ratings(
        index,
        MEAN_RATING + ELO_PER_LOGIT * (strengths - strengths.mean()),
        tuple(ELO_PER_LOGIT**2 * matrix for matrix in covariances),
        ELO_PER_LOGIT * stretch,
    )


def stretches(
    groups: Sequence[Tables], strengths: Floats, information: Floats, centre: Floats
) -> Floats:
    """The prior pulls ratings inwards, and a lopsided record has a long tail outwards."""
    pull = centre @ np.linalg.solve(information, PRIOR_PRECISION * strengths)
    tail = Z_95**2 / 6 * _skew(groups, strengths) / information.diagonal() ** 2
    stretch: Floats = _PULLS * pull + tail
    return stretch


def grouped(index: Mapping[str, int], results: Mapping[DealResult, int]) -> list[Tables]:
    by_size = defaultdict(list)
    for row in sorted(results.items()):
        by_size[len(row[0].bots)].append(row)
    return [Tables(rows, index) for rows in by_size.values()]


def maximise(groups: Sequence[Tables], mean: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The strengths in logits under a Gaussian prior, and the information on them."""
    strengths = mean.copy()
    for _ in range(200):
        # The log posterior's gradient, and its negated Hessian.
        gradient, information = precision @ (mean - strengths), precision.copy()
        for tables in groups:
            chances = tables.chances(strengths)
            expected = tables.times * tables.games * chances
            np.add.at(gradient, tables.bots, tables.times * tables.wins - expected)
            np.add.at(information, (tables.bots, tables.bots), expected)
            tables.add_outer_products(information, -expected, chances)
        step = np.linalg.solve(information, gradient)
        longest = float(np.abs(step).max())
        strengths += step / max(1.0, longest)  # a full Newton step can overshoot
        if longest < 1e-9:
            break
    return strengths, information


def field_weights(information: Floats, absent: list[int]) -> Floats:
    """Equal, but for bots whose own ratings are so vague that they would blur all the others."""
    known = information.diagonal().copy()
    if len(known) - len(absent) > 1:  # measured against itself alone, a bot would have no error
        known[absent] = 0
    weights: Floats = np.minimum(known, _WELL_MEASURED * known.max())
    return weights / float(weights.sum())


def _skew(groups: Sequence[Tables], strengths: Floats) -> Floats:
    """The log likelihood's third derivative by each strength."""
    skew = np.zeros(len(strengths))
    for tables in groups:
        chances = tables.chances(strengths)
        variance = tables.times * tables.games * chances * (1 - chances)
        np.add.at(skew, tables.bots, variance * (2 * chances - 1))
    return skew


def _scatter(groups: Sequence[Tables], strengths: Floats) -> Floats:
    scatter = np.zeros((len(strengths), len(strengths)))
    for tables in groups:
        surprise = tables.wins - tables.games * tables.chances(strengths)
        tables.add_outer_products(scatter, tables.times * surprise, surprise)
    return scatter


def mean_ratings(parts: Sequence[Ratings]) -> Ratings:
    """Each bot's mean over the independent `parts` that rate it, as "variant-mean" has it."""
    index = {bot: i for i, bot in enumerate(sorted({bot for part in parts for bot in part.index}))}
    size = len(index)
    totals, counts, covariance = np.zeros(size), np.zeros(size), np.zeros((2, size, size))
    for part in parts:
        rows = np.array([index[bot] for bot in part.index], dtype=int)
        totals[rows] += part.values
        counts[rows] += 1
        covariance[0][np.ix_(rows, rows)] += part.covariances[0]
        covariance[1][np.ix_(rows, rows)] += part.covariances[-1]
    covariance /= np.outer(counts, counts)
    return Ratings(index, totals / counts, tuple(covariance), np.zeros(size))


# On this little information, that of 3 even games, the scatter seen is believed by half.
_HALF_BELIEVED = 0.75


class Fit(NamedTuple):
    """In logits."""

    strengths: Floats
    information: Floats  # as if no luck had been taken out
    errors: Sequence[Floats]  # covariances: by the scatter seen, and by the luck that was left in

    def covariances(self, centre: Floats) -> tuple[Floats, ...]:
        """On the Elo scale. Few games hardly show their scatter, so they lean on the model's."""
        seen, least = (centre @ each @ centre.T for each in self.errors)
        model = centre @ np.linalg.inv(self.information) @ centre.T
        doubt = _HALF_BELIEVED / (_HALF_BELIEVED + self.information.diagonal())
        own, lent = np.sqrt(1 - doubt), np.sqrt(doubt)
        blends = (
            np.outer(own, own) * each + np.outer(lent, lent) * model for each in (seen, least)
        )
        return tuple(ELO_PER_LOGIT**2 * each for each in blends)


def _spread(chances: Floats) -> Floats:
    """By row, the covariance of one game's shares."""
    spread: Floats = chances[:, :, None] * (np.eye(chances.shape[1]) - chances[:, None, :])
    return spread


def luck_taken(chances: Floats) -> Floats:
    """By row, the matrix that gives the part of the luck to take out: all of it at an even table.

    Luck is measured as between equals. Where one bot wins whatever the cards, it is only noise.
    """
    taken: Floats = _spread(chances) / np.minimum(0.5, chances.max(axis=1))[:, None, None]
    return taken


def _surprise(tables: Tables, strengths: Floats) -> Floats:
    chances = tables.chances(strengths)
    luck = np.einsum("rij,rj->ri", luck_taken(chances), tables.luck)
    surprise: Floats = tables.wins - luck - tables.games * chances
    return surprise


def fit_adjusted(
    groups: Sequence[Tables], mean: Floats, precision: Floats, prior_errors: Sequence[Floats]
) -> Fit:
    """The strengths at which the surprises balance the prior, whose mean has `prior_errors`."""
    strengths, information = maximise(groups, mean, precision)
    for count in range(100):
        gradient, information = precision @ (mean - strengths), precision.copy()
        for tables in groups:
            np.add.at(gradient, tables.bots, tables.times * _surprise(tables, strengths))
            tables.add_for_each_game(information, _spread(tables.chances(strengths)))
        step = np.linalg.solve(information, gradient)
        if (longest := float(np.abs(step).max())) < 1e-4:
            break
        # The luck that is taken out moves with the strengths, so whole steps may go to and fro.
        strengths = strengths + step / max(1.0 if count < 3 else 2.0, longest)
    seen, least = (precision @ each @ precision for each in prior_errors)
    for tables in groups:
        chances, surprise = tables.chances(strengths), _surprise(tables, strengths)
        tables.add_outer_products(seen, tables.times * surprise, surprise)
        spread = _spread(chances)
        tables.add_for_each_game(least, spread - luck_taken(chances) @ spread)
    inverse = np.linalg.inv(information)
    return Fit(strengths, information, [inverse @ each @ inverse for each in (seen, least)])


def fit_skill(
    bots: Sequence[str], results: Mapping[DealResult, int], absent: Collection[str] = ()
) -> Ratings:
    """Like `fit_ratings`, for results that have their luck."""
    index, size = {bot: position for position, bot in enumerate(bots)}, len(bots)
    if not size:
        return Ratings(index, np.zeros(0), (np.zeros((0, 0)),), np.zeros(0))
    groups, unit = grouped(index, results), np.eye(size)
    fit = fit_adjusted(groups, np.zeros(size), PRIOR_PRECISION * unit, [unit / PRIOR_PRECISION] * 2)
    centre = unit - field_weights(fit.information, [index[bot] for bot in absent])
    return Ratings(
        index,
        MEAN_RATING + ELO_PER_LOGIT * (fit.strengths - fit.strengths.mean()),
        fit.covariances(centre),
        ELO_PER_LOGIT * stretches(groups, fit.strengths, fit.information, centre),
    )
