"""Which of two bots is stronger, from pairs of games on the same cards.

`counts[i]` is the number of pairs in which the first bot had a mean score of i / 4.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

_SCORES = (0.0, 0.25, 0.5, 0.75, 1.0)
# A result that has not been seen is still possible.
_UNSEEN = 0.001
_ERROR_RATE = 0.05
LLR_BOUND = math.log((1 - _ERROR_RATE) / _ERROR_RATE)
_Z_95 = NormalDist().inv_cdf(0.975)
_Z_99 = NormalDist().inv_cdf(0.995)
_HALVINGS = 32


def expected_score(elo: float) -> float:
    return 1 / (1 + 10 ** (-elo / 400))


def _elo(score: float) -> float | None:
    return 400 * math.log10(score / (1 - score)) if 0 < score < 1 else None


def _misfit(counts: Sequence[int], score: float) -> float:
    """How much log likelihood is lost by the best distribution that has `score` as its mean."""
    terms = [(count or _UNSEEN, each - score) for count, each in zip(counts, _SCORES, strict=True)]
    low, high = -1 / (1 - score), 1 / score
    for _ in range(_HALVINGS):
        t = (low + high) / 2
        if sum(count * gap / (1 + t * gap) for count, gap in terms) > 0:
            low = t
        else:
            high = t
    return sum(count * math.log1p(t * gap) for count, gap in terms)


def log_likelihood_ratio(counts: Sequence[int], elo0: float, elo1: float) -> float:
    """Positive if the pairs favour a lead of `elo1` over one of `elo0`.

    The usual shortcut through mean and variance is far too sure of itself after a few pairs.
    """
    return _misfit(counts, expected_score(elo0)) - _misfit(counts, expected_score(elo1))


@dataclass
class SequentialTest:
    elo0: float
    elo1: float
    counts: list[int] = field(default_factory=lambda: [0] * len(_SCORES))
    llr: float = 0.0

    def add(self, quarters: int) -> None:
        self.counts[quarters] += 1
        self.llr = log_likelihood_ratio(self.counts, self.elo0, self.elo1)

    @property
    def is_stronger(self) -> bool | None:
        """None while it is too early to tell."""
        return self.llr > 0 if abs(self.llr) >= LLR_BOUND else None


@dataclass(frozen=True)
class Estimate:
    """None stands for no limit, as after nothing but wins."""

    score: float
    elo: float | None
    low: float | None  # of the 95% interval
    high: float | None
    superiority: float  # the chance that the first bot is the stronger at all


def estimate(counts: Sequence[int], is_stronger: bool | None = None) -> Estimate:
    """`counts` must hold at least one pair. `is_stronger` is the verdict that ended them."""
    pairs, weighted = sum(counts), list(zip(counts, _SCORES, strict=True))
    score = sum(count * each for count, each in weighted) / pairs
    error = math.sqrt(sum(count * (each - score) ** 2 for count, each in weighted)) / pairs
    low, high = score - _Z_95 * error, score + _Z_95 * error
    # The normal interval collapses when all pairs are alike, and can run off the scale.
    if is_stronger is not None or not 0 < low < high < 1:
        # A test stops when luck has favoured its verdict, so the other side needs more room.
        low = _likelihood_limit(counts, score, 0, _Z_99 if is_stronger is True else _Z_95)
        high = _likelihood_limit(counts, score, 1, _Z_99 if is_stronger is False else _Z_95)
    superiority = NormalDist(0.5, error).cdf(score) if error else 0.5 + _sign(score - 0.5) / 2
    return Estimate(score, _elo(score), _elo(low), _elo(high), superiority)


def _likelihood_limit(counts: Sequence[int], score: float, end: float, z: float) -> float:
    if score == end:
        return end
    for _ in range(_HALVINGS):
        middle = (score + end) / 2
        if 2 * _misfit(counts, middle) < z**2:
            score = middle
        else:
            end = middle
    return score


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)
