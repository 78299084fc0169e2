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
    Floats,
    Ratings,
    field_weights,
    most_probable,
)

_PRIOR_VARIANCE = (PRIOR_SD / ELO_PER_LOGIT) ** 2


def _inverse(matrix: Floats) -> Floats:
    inverse = np.linalg.inv(matrix)
    return np.asarray((inverse + inverse.T) / 2)  # or rounding would add up over many versions


class RunningRatings:
    """Each bot's present version has a strength. All that older games showed is one Gaussian prior.

    So what an old version taught about its rivals stays, and holds the scale where it was.
    """

    def __init__(self) -> None:
        self._index: dict[str, int] = {}
        self._mean: Floats = np.zeros(0)
        self._covariance: Floats = np.zeros((0, 0))
        self._results: Counter[DealResult] = Counter()  # since the prior was made

    def add(self, result: DealResult) -> None:
        self._results[result] += 1

    def _fit(self) -> tuple[Floats, Floats]:
        precision = _inverse(self._covariance)
        return most_probable(self._index, self._results, self._mean, precision)

    def ratings(self) -> Ratings:
        size = len(self._index)
        if not size:
            return Ratings({}, np.zeros(0), (np.zeros((0, 0)),), np.zeros(0))
        strengths, information = self._fit()
        centre = np.eye(size) - field_weights(information, [])
        covariance = ELO_PER_LOGIT**2 * centre @ _inverse(information) @ centre.T
        values = MEAN_RATING + ELO_PER_LOGIT * strengths
        return Ratings(dict(self._index), values, (covariance,), np.zeros(size))

    def renew(self, bots: Mapping[str, tuple[float, float] | None]) -> None:
        """Gives each bot a new version, or an earlier one with its rating and margin."""
        if self._results:
            self._mean, information = self._fit()
            self._covariance, self._results = _inverse(information), Counter()
        if changed := [bot for bot in bots if bot in self._index]:
            # A version starts from the level of the field, so its own strength moves no other's.
            weights = field_weights(_inverse(self._covariance), [])
            level, shared = weights @ self._mean, self._covariance @ weights
            rows = [self._index[bot] for bot in changed]
            self._covariance[rows, :], self._covariance[:, rows] = shared, shared[:, None]
            self._covariance[np.ix_(rows, rows)] = weights @ shared
            for bot, row in zip(changed, rows, strict=True):
                self._mean[row], variance = level, _PRIOR_VARIANCE
                if known := bots[bot]:
                    self._mean[row] = (known[0] - MEAN_RATING) / ELO_PER_LOGIT
                    variance = (max(1.0, known[1]) / Z_95 / ELO_PER_LOGIT) ** 2
                self._covariance[row, row] += variance
        size, newcomers = len(self._index), [bot for bot in bots if bot not in self._index]
        self._index |= {bot: row for row, bot in enumerate(newcomers, size)}
        grown = _PRIOR_VARIANCE * np.eye(len(self._index))
        grown[:size, :size] = self._covariance
        self._mean, self._covariance = np.pad(self._mean, (0, len(newcomers))), grown
