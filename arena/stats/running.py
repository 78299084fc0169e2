"""A ladder's ratings, which go on as bots get new versions, at a cost that does not grow.

A *ladder* is a format in which each new version of a bot gets games and a rating. A *strength* is a
rating in logits, and the *field* is all the bots together. A seat's *luck* is how much the cards
that came changed its chance to win.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from arena.stats.ratings import (
    ELO_PER_LOGIT,
    MEAN_RATING,
    NO_RATINGS,
    PRIOR_SD,
    Z_95,
    DealResult,
    Fit,
    Floats,
    Ratings,
    field_weights,
    fit_adjusted,
    grouped,
    maximise,
)

_PRIOR_VARIANCE = (PRIOR_SD / ELO_PER_LOGIT) ** 2


def _inverse(matrix: Floats) -> Floats:
    inverse = np.linalg.inv(matrix)
    # Make it exactly symmetric. Otherwise rounding errors would add up over many versions.
    return np.asarray((inverse + inverse.T) / 2)


class RunningRatings:
    """The ratings of each bot's current version.

    Whenever a version changes, the games so far are folded into one Gaussian prior and forgotten.
    So what an old version showed about its rivals still counts, and keeps the scale in place.
    """

    def __init__(self, *, adjusted: bool = False) -> None:
        """Start with no bots.

        If `adjusted`, every result must include its luck, which is subtracted before the fit.
        """
        self._index: dict[str, int] = {}
        self._mean: Floats = np.zeros(0)
        self._covariance: Floats = np.zeros((0, 0))
        self._errors = [self._covariance] * 2 if adjusted else []  # the prior's `Fit.errors`
        self._results: Counter[DealResult] = Counter()  # since the prior was made

    def add(self, result: DealResult) -> None:
        self._results[result] += 1

    def _fit(self) -> Fit:
        groups, precision = grouped(self._index, self._results), _inverse(self._covariance)
        if self._errors:
            return fit_adjusted(groups, self._mean, precision, self._errors)
        return Fit(*maximise(groups, self._mean, precision), [])

    def ratings(self) -> Ratings:
        size = len(self._index)
        if not size:
            return NO_RATINGS
        fit = self._fit()
        centre = np.eye(size) - field_weights(fit.information, [])
        covariances = (
            fit.covariances(centre)
            if fit.errors
            else (ELO_PER_LOGIT**2 * centre @ _inverse(fit.information) @ centre.T,)
        )
        values = MEAN_RATING + ELO_PER_LOGIT * fit.strengths
        return Ratings(dict(self._index), values, covariances, np.zeros(size))

    def renew(self, bots: Mapping[str, tuple[float, float] | None]) -> None:
        """Start a new version of each of `bots`, adding those that are not known yet.

        A bot's value is None, or the rating and margin of an earlier version that the bot returns
        to. A margin is half the width of a rating's 95% interval.
        """
        if self._results:
            self._mean, information, errors = self._fit()
            self._covariance, self._results = _inverse(information), Counter()
            self._errors = [(each + each.T) / 2 for each in errors]
        matrices = [self._covariance, *self._errors]
        if changed := [bot for bot in bots if bot in self._index]:
            # A new version starts from the mean strength of the field, so what is learnt of its own
            # strength moves no other bot's strength.
            weights = field_weights(_inverse(self._covariance), [])
            level, rows = weights @ self._mean, [self._index[bot] for bot in changed]
            for matrix in matrices:
                shared = matrix @ weights
                matrix[rows, :], matrix[:, rows] = shared, shared[:, None]
                matrix[np.ix_(rows, rows)] = weights @ shared
            for bot, row in zip(changed, rows, strict=True):
                self._mean[row], variance = level, _PRIOR_VARIANCE
                if known := bots[bot]:
                    self._mean[row] = (known[0] - MEAN_RATING) / ELO_PER_LOGIT
                    variance = (max(1.0, known[1]) / Z_95 / ELO_PER_LOGIT) ** 2
                for matrix in matrices:
                    matrix[row, row] += variance
        size, newcomers = len(self._index), [bot for bot in bots if bot not in self._index]
        self._index |= {bot: row for row, bot in enumerate(newcomers, size)}
        added = np.diag([0.0] * size + [_PRIOR_VARIANCE] * len(newcomers))
        self._covariance, *self._errors = (
            np.pad(matrix, (0, len(newcomers))) + added for matrix in matrices
        )
        self._mean = np.pad(self._mean, (0, len(newcomers)))
