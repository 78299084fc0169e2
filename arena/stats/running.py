"""Ratings that run on while bots change, at a cost that does not grow with their history."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from arena.stats.ratings import (
    ELO_PER_LOGIT,
    MEAN_RATING,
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
    return np.asarray((inverse + inverse.T) / 2)  # or rounding would add up over many versions


class RunningRatings:
    """Each bot's present version has a strength. All that older games showed is one Gaussian prior.

    So what an old version taught about its rivals stays, and holds the scale where it was.
    """

    def __init__(self, *, adjusted: bool = False) -> None:
        """If `adjusted`, results have their luck, and the ratings are skill."""
        self._index: dict[str, int] = {}
        self._mean: Floats = np.zeros(0)
        self._covariance: Floats = np.zeros((0, 0))
        self._errors = [self._covariance] * 2 if adjusted else []  # of the prior, as `Fit` has them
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
            return Ratings({}, np.zeros(0), (np.zeros((0, 0)),), np.zeros(0))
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
        """Gives each bot a new version, or an earlier one with its rating and margin."""
        if self._results:
            self._mean, information, errors = self._fit()
            self._covariance, self._results = _inverse(information), Counter()
            self._errors = [(each + each.T) / 2 for each in errors]
        matrices = [self._covariance, *self._errors]
        if changed := [bot for bot in bots if bot in self._index]:
            # A version starts from the level of the field, so its own strength moves no other's.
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
