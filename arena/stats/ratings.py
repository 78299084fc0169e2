"""Fits Elo ratings with 95% intervals to the results of games, for any number of seats.

In the model, each bot has a *strength* in logits, and a seat's chance to win is the softmax of the
strengths of the bots in that game. A weak Gaussian prior keeps the strengths finite. The
*information* is the negated Hessian of the log posterior, and its inverse estimates the strengths'
covariance.

`fit_ratings` uses the results alone. `fit_skill` first takes out each game's *luck*, which is how
much the cards that came changed each seat's chance to win. That narrows the intervals.
docs/internals/ratings.md gives the mathematics.

The *field* is all the bots together. `centre` is the matrix that subtracts the field's mean
strength from each strength. An interval reaches one *margin* to each side of its rating, and a
further *stretch* to one side.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arena.stats import LATEST_MODEL, RatingModel

MEAN_RATING = 1500.0
PRIOR_SD = 400.0
Z_95 = 1.959964
# A game is worth this many shares, which divide evenly among any number of winners up to six.
WHOLE_GAME = 60

ELO_PER_LOGIT = 400 / math.log(10)
PRIOR_PRECISION = (ELO_PER_LOGIT / PRIOR_SD) ** 2
# A bot that scores about 1% in an even field has this share of the others' information.
_WELL_MEASURED = 1 / 25
# The prior pulls the estimated strength less than the true one. This factor is from simulations.
_PULL_FACTOR = 2

Floats: TypeAlias = NDArray[np.float64]

# With this much information, that of 3 even games, the observed variance gets half the weight.
_HALF_TRUSTED = 0.75


class DealResult(NamedTuple):
    """What each bot won from one deal of the cards.

    A deal is one game, unless it is *paired*: then it is played once for each rotation of the
    seats. `shares` has `WHOLE_GAME` for each game that a bot won alone.
    """

    bots: tuple[str, ...]
    shares: tuple[int, ...]
    # Each bot's luck, if it is known, in a unit where a whole game is 1.
    luck: tuple[float, ...] = ()


@dataclass(frozen=True)
class Ratings:
    """Ratings on the Elo scale, with what is needed to tell two of them apart."""

    index: Mapping[str, int]  # each bot's position in the arrays
    values: Floats
    # There are several covariance matrices if the error has several estimates. The largest variance
    # then counts.
    covariances: tuple[Floats, ...]
    # How far each interval reaches beyond its margin: upwards if positive, else downwards.
    stretch: Floats

    def rating(self, bot: str) -> float:
        return float(self.values[self.index[bot]])

    def margin(self, bot: str) -> float:
        """Return half the width of the bot's 95% interval, before any stretch."""
        i = self.index[bot]
        return _margin([matrix[i, i] for matrix in self.covariances])

    def interval(self, bot: str) -> tuple[float, float]:
        """Return how far the bot's 95% interval reaches below its rating, and how far above."""
        margin, stretch = self.margin(bot), float(self.stretch[self.index[bot]])
        return margin + max(0.0, -stretch), margin + max(0.0, stretch)

    def only(self, bots: Iterable[str]) -> "Ratings":
        """Return the same ratings, without the bots that are not in `bots`."""
        return replace(self, index={bot: self.index[bot] for bot in bots if bot in self.index})

    def too_close_to_call(self, one: str, other: str) -> bool:
        """Return whether the 95% interval of the two bots' difference includes 0."""
        i, j = self.index[one], self.index[other]
        margin = _margin([each[i, i] + each[j, j] - 2 * each[i, j] for each in self.covariances])
        return abs(self.rating(one) - self.rating(other)) <= margin


NO_RATINGS = Ratings({}, np.zeros(0), (np.zeros((0, 0)),), np.zeros(0))


def _margin(variances: Sequence[float]) -> float:
    return Z_95 * math.sqrt(max(0.0, *variances))


class ResultGroup:
    """All the results with one number of seats, as arrays with a row for each distinct result.

    `bots` (each bot's index), `wins` and `luck` are indexed by row and seat. `games` and `times`
    have one column: how many games the result holds, and how often it occurred.
    """

    def __init__(self, rows: Sequence[tuple[DealResult, int]], index: Mapping[str, int]) -> None:
        self.bots = np.array([[index[bot] for bot in deal.bots] for deal, _ in rows])
        self.wins = np.array([deal.shares for deal, _ in rows]) / WHOLE_GAME
        self.luck = np.array([deal.luck for deal, _ in rows])
        self.games = self.wins.sum(axis=1, keepdims=True)
        self.times = np.array([[times] for _, times in rows], dtype=float)

    def chances(self, strengths: Floats) -> Floats:
        """Return each seat's chance to win, by row and seat."""
        seated = strengths[self.bots]
        weights = np.exp(seated - seated.max(axis=1, keepdims=True))
        chances: Floats = weights / weights.sum(axis=1, keepdims=True)
        return chances

    def add_outer_products(self, matrix: Floats, left: Floats, right: Floats) -> None:
        """Add each row's outer product of `left` and `right` to its bots' cells of `matrix`."""
        cells = (self.bots[:, :, None], self.bots[:, None, :])
        np.add.at(matrix, cells, left[:, :, None] * right[:, None, :])

    def add_for_each_game(self, matrix: Floats, by_row: Floats) -> None:
        """Add each row's matrix in `by_row` to its bots' cells of `matrix`, once for each game."""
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
    """Return the most probable ratings, given how often each result occurred.

    The order of the games does not matter. `paired` says that a result holds several games on the
    same cards. `absent` bots forfeited every game, so the others are not measured against them.
    """
    index = {bot: position for position, bot in enumerate(bots)}
    if not (size := len(index)):
        return NO_RATINGS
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
        # Games of one deal are not independent, which this sandwich estimate allows for. It cannot
        # replace the first estimate, because it falls to nearly 0 for an unbeaten bot.
        covariances.append(
            centre @ inverse @ _residual_products(groups, strengths) @ inverse @ centre.T
        )
    return Ratings(
        index,
        MEAN_RATING + ELO_PER_LOGIT * (strengths - strengths.mean()),
        tuple(ELO_PER_LOGIT**2 * matrix for matrix in covariances),
        ELO_PER_LOGIT * stretch,
    )


def stretches(
    groups: Sequence[ResultGroup], strengths: Floats, information: Floats, centre: Floats
) -> Floats:
    """Return how far each interval must reach beyond its margin, in logits.

    The prior pulls ratings inwards, and a lopsided record has a long tail outwards.
    """
    pull = centre @ np.linalg.solve(information, PRIOR_PRECISION * strengths)
    tail = Z_95**2 / 6 * _skew(groups, strengths) / information.diagonal() ** 2
    stretch: Floats = _PULL_FACTOR * pull + tail
    return stretch


def grouped(index: Mapping[str, int], results: Mapping[DealResult, int]) -> list[ResultGroup]:
    """Return `results` as one group for each number of seats."""
    by_size = defaultdict(list)
    for row in sorted(results.items()):
        by_size[len(row[0].bots)].append(row)
    return [ResultGroup(rows, index) for rows in by_size.values()]


def maximise(
    groups: Sequence[ResultGroup], mean: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Return the most probable strengths under a Gaussian prior, and the information on them."""
    strengths = mean.copy()
    for _ in range(200):
        # The log posterior's gradient, and its negated Hessian.
        gradient, information = precision @ (mean - strengths), precision.copy()
        for group in groups:
            chances = group.chances(strengths)
            expected = group.times * group.games * chances
            np.add.at(gradient, group.bots, group.times * group.wins - expected)
            np.add.at(information, (group.bots, group.bots), expected)
            group.add_outer_products(information, -expected, chances)
        step = np.linalg.solve(information, gradient)
        longest = float(np.abs(step).max())
        strengths += step / max(1.0, longest)  # a full Newton step can overshoot
        if longest < 1e-9:
            break
    return strengths, information


def field_weights(information: Floats, absent: list[int]) -> Floats:
    """Return each bot's weight in the mean that ratings are measured from.

    The weights are equal, except that bots with very uncertain ratings count less. Those bots would
    otherwise widen every other bot's interval.
    """
    known = information.diagonal().copy()
    if len(known) - len(absent) > 1:  # measured against itself alone, a bot would have no error
        known[absent] = 0
    weights: Floats = np.minimum(known, _WELL_MEASURED * known.max())
    return weights / float(weights.sum())


def _skew(groups: Sequence[ResultGroup], strengths: Floats) -> Floats:
    """Return the log likelihood's third derivative by each strength."""
    skew = np.zeros(len(strengths))
    for group in groups:
        chances = group.chances(strengths)
        variance = group.times * group.games * chances * (1 - chances)
        np.add.at(skew, group.bots, variance * (2 * chances - 1))
    return skew


def _residual_products(groups: Sequence[ResultGroup], strengths: Floats) -> Floats:
    """Return the sum of the residuals' outer products, for the sandwich estimate of the error."""
    products = np.zeros((len(strengths), len(strengths)))
    for group in groups:
        residuals = group.wins - group.games * group.chances(strengths)
        group.add_outer_products(products, group.times * residuals, residuals)
    return products


def mean_ratings(parts: Sequence[Ratings]) -> Ratings:
    """Return each bot's mean over the independent `parts` that rate it ("variant-mean")."""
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


class Fit(NamedTuple):
    """Fitted strengths and their uncertainty, in logits."""

    strengths: Floats
    information: Floats  # as if no luck had been taken out
    # Two covariances: one from the observed residuals, and one from the luck that was left in.
    errors: Sequence[Floats]

    def covariances(self, centre: Floats) -> tuple[Floats, ...]:
        """Return `errors` on the Elo scale, for strengths measured from a mean by `centre`.

        A few games say little about their own variance, so each of `errors` is blended with the
        covariance that the model predicts.
        """
        seen, least = (centre @ each @ centre.T for each in self.errors)
        model = centre @ np.linalg.inv(self.information) @ centre.T
        model_share = _HALF_TRUSTED / (_HALF_TRUSTED + self.information.diagonal())
        own, lent = np.sqrt(1 - model_share), np.sqrt(model_share)
        blends = (
            np.outer(own, own) * each + np.outer(lent, lent) * model for each in (seen, least)
        )
        return tuple(ELO_PER_LOGIT**2 * each for each in blends)


def _share_covariance(chances: Floats) -> Floats:
    """Return the covariance of one game's shares, for each row of `chances`."""
    covariance: Floats = chances[:, :, None] * (np.eye(chances.shape[1]) - chances[:, None, :])
    return covariance


def luck_taken(chances: Floats) -> Floats:
    """Return, for each row of `chances`, the matrix that gives the part of the luck to take out.

    Between equal bots all the luck is taken out, since luck is measured as if the bots were equal.
    Where one bot wins whatever the cards, luck is only noise, and little is taken out.
    """
    taken: Floats = _share_covariance(chances) / np.minimum(0.5, chances.max(axis=1))[:, None, None]
    return taken


def _residuals(group: ResultGroup, strengths: Floats) -> Floats:
    """Return each seat's result, less its luck and less its expected result."""
    chances = group.chances(strengths)
    luck = np.einsum("rij,rj->ri", luck_taken(chances), group.luck)
    residuals: Floats = group.wins - luck - group.games * chances
    return residuals


def fit_adjusted(
    groups: Sequence[ResultGroup], mean: Floats, precision: Floats, prior_errors: Sequence[Floats]
) -> Fit:
    """Fit the strengths to results less their luck, so that the residuals balance the prior.

    `mean` and `precision` describe the Gaussian prior. `prior_errors` are the two covariances of
    the prior's mean, as in `Fit.errors`.
    """
    strengths, information = maximise(groups, mean, precision)
    for count in range(100):
        gradient, information = precision @ (mean - strengths), precision.copy()
        for group in groups:
            np.add.at(gradient, group.bots, group.times * _residuals(group, strengths))
            group.add_for_each_game(information, _share_covariance(group.chances(strengths)))
        step = np.linalg.solve(information, gradient)
        if (longest := float(np.abs(step).max())) < 1e-4:
            break
        # The luck that is taken out moves with the strengths, so whole steps may go to and fro.
        strengths = strengths + step / max(1.0 if count < 3 else 2.0, longest)
    seen, least = (precision @ each @ precision for each in prior_errors)
    for group in groups:
        chances, residuals = group.chances(strengths), _residuals(group, strengths)
        group.add_outer_products(seen, group.times * residuals, residuals)
        covariance = _share_covariance(chances)
        group.add_for_each_game(least, covariance - luck_taken(chances) @ covariance)
    inverse = np.linalg.inv(information)
    return Fit(strengths, information, [inverse @ each @ inverse for each in (seen, least)])


def fit_skill(
    bots: Sequence[str], results: Mapping[DealResult, int], absent: Collection[str] = ()
) -> Ratings:
    """Return the ratings from results less their luck. Every result must have its luck."""
    index, size = {bot: position for position, bot in enumerate(bots)}, len(bots)
    if not size:
        return NO_RATINGS
    groups, unit = grouped(index, results), np.eye(size)
    fit = fit_adjusted(groups, np.zeros(size), PRIOR_PRECISION * unit, [unit / PRIOR_PRECISION] * 2)
    centre = unit - field_weights(fit.information, [index[bot] for bot in absent])
    return Ratings(
        index,
        MEAN_RATING + ELO_PER_LOGIT * (fit.strengths - fit.strengths.mean()),
        fit.covariances(centre),
        ELO_PER_LOGIT * stretches(groups, fit.strengths, fit.information, centre),
    )
