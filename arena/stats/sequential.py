"""Decides which of two bots is stronger, from pairs of games on the same cards.

This is a generalised sequential probability ratio test, as chess engines use. Throughout,
`counts[i]` is the number of pairs in which the first bot had a mean score of i / 4.

The bots swap seats between the two games of a pair, and a game scores 1 for a win and 0.5 for a
draw. A *lead* is the first bot's advantage in Elo. *Luck* is how much the cards that came changed
the first bot's chance to win.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import NormalDist

_SCORES = (0.0, 0.25, 0.5, 0.75, 1.0)
# A pair's score less its luck is rounded to the nearest of these.
_ADJUSTED = tuple(step / 20 for step in range(-5, 26))
# A result that has not been seen is still possible, so it gets this count.
_UNSEEN = 0.001
_ERROR_RATE = 0.05
LLR_BOUND = math.log((1 - _ERROR_RATE) / _ERROR_RATE)
_Z_95 = NormalDist().inv_cdf(0.975)
_Z_99 = NormalDist().inv_cdf(0.995)
_HALVINGS = 32  # the steps of each bisection


def expected_score(elo: float) -> float:
    """Return the mean score of a bot that leads by `elo`."""
    return 1 / (1 + 10 ** (-elo / 400))


def _elo(score: float) -> float | None:
    return 400 * math.log10(score / (1 - score)) if 0 < score < 1 else None


def _misfit(counts: Sequence[int], score: float, scale: Sequence[float] = _SCORES) -> float:
    """Return how badly a mean of `score` fits `counts`, as a loss of log likelihood.

    The loss is that of the best distribution with this mean, against the best with any mean.
    `counts[i]` is the number of pairs that scored `scale[i]`.
    """
    possible = (*_SCORES, scale[0], scale[-1])
    terms = [
        (count or _UNSEEN, each - score)
        for count, each in zip(counts, scale, strict=True)
        if count or each in possible
    ]
    low, high = -1 / (scale[-1] - score), 1 / (score - scale[0])
    for _ in range(_HALVINGS):
        t = (low + high) / 2
        if sum(count * gap / (1 + t * gap) for count, gap in terms) > 0:
            low = t
        else:
            high = t
    return sum(count * math.log1p(t * gap) for count, gap in terms)


def log_likelihood_ratio(counts: Sequence[int], elo0: float, elo1: float) -> float:
    """Return the evidence for a lead of `elo1` over one of `elo0`, positive if it favours `elo1`.

    The usual approximation from the mean and variance is far too confident after a few pairs.
    """
    return _misfit(counts, expected_score(elo0)) - _misfit(counts, expected_score(elo1))


@dataclass
class SequentialTest:
    """A running test of whether the first bot leads by `elo1` or by `elo0`.

    Pairs with their luck taken out and pairs without are independent samples, so their evidence
    adds up, in the log likelihood ratio `llr`.
    """

    elo0: float
    elo1: float
    counts: list[int] = field(default_factory=lambda: [0] * len(_SCORES))
    llr: float = 0.0
    _plain: list[int] = field(default_factory=lambda: [0] * len(_SCORES))
    _adjusted: list[int] = field(default_factory=lambda: [0] * len(_ADJUSTED))
    # Sums for the regression slope of scores on luck. They start as if a few pairs had shown a
    # slope of 1.
    _products: float = 0.5
    _squares: float = 0.5

    def add(self, quarters: int, luck: float | None = None) -> None:
        """Add a pair in which the first bot scored `quarters` / 4, with a mean luck of `luck`."""
        self.counts[quarters] += 1
        if luck is None:
            self._plain[quarters] += 1
        else:
            # Only earlier pairs say how much luck to take out, so what is taken has a mean of 0.
            score = _SCORES[quarters] - luck * min(1.0, max(0.0, self._products / self._squares))
            self._adjusted[_ADJUSTED.index(min(_ADJUSTED, key=lambda at: abs(at - score)))] += 1
            mean = sum(map(operator.mul, self.counts, _SCORES)) / sum(self.counts)
            self._products += luck * (_SCORES[quarters] - mean)
            self._squares += luck * luck
        self.llr = self._misfit(expected_score(self.elo0)) - self._misfit(expected_score(self.elo1))

    def _misfit(self, score: float) -> float:
        samples = (self._plain, _SCORES), (self._adjusted, _ADJUSTED)
        return sum(_misfit(counts, score, scale) for counts, scale in samples if any(counts))

    @property
    def adjusted_pairs(self) -> int:
        return sum(self._adjusted)

    def skill(self) -> tuple[float | None, ...]:
        """Return the likeliest lead by all the evidence, and the two ends of its 95% interval.

        All are in Elo, with None for an unbounded one.
        """
        low, high = 0.0, 1.0
        for _ in range(2 * _HALVINGS):
            third = (high - low) / 3
            if self._misfit(low + third) < self._misfit(high - third):
                high -= third
            else:
                low += third
        least = self._misfit(score := (low + high) / 2)
        limits = _likelihood_limits(lambda at: self._misfit(at) - least, score, self.is_stronger)
        return tuple(map(_elo, (score, *limits)))

    @property
    def is_stronger(self) -> bool | None:
        """Whether the first bot is the stronger, or None while it is too early to tell."""
        return self.llr > 0 if abs(self.llr) >= LLR_BOUND else None


@dataclass(frozen=True)
class Estimate:
    """The first bot's mean score and lead.

    An Elo figure is None if it is unbounded, as when one bot won every game.
    """

    score: float
    elo: float | None
    low: float | None  # of the 95% interval
    high: float | None
    superiority: float  # the chance that the first bot is the stronger at all


def estimate(counts: Sequence[int], is_stronger: bool | None = None) -> Estimate:
    """Estimate the first bot's lead from `counts`, which must hold at least one pair.

    `is_stronger` is the verdict of the sequential test, if that is what ended the games.
    """
    pairs, weighted = sum(counts), list(zip(counts, _SCORES, strict=True))
    score = sum(count * each for count, each in weighted) / pairs
    error = math.sqrt(sum(count * (each - score) ** 2 for count, each in weighted)) / pairs
    low, high = score - _Z_95 * error, score + _Z_95 * error
    # The normal interval collapses when all pairs are alike, and can run off the scale.
    if is_stronger is not None or not 0 < low < high < 1:
        low, high = _likelihood_limits(partial(_misfit, counts), score, is_stronger)
    superiority = NormalDist(0.5, error).cdf(score) if error else 0.5 + _sign(score - 0.5) / 2
    return Estimate(score, _elo(score), _elo(low), _elo(high), superiority)


def _likelihood_limits(
    misfit: Callable[[float], float], score: float, is_stronger: bool | None
) -> tuple[float, float]:
    """Return the ends of the score's likelihood interval.

    A test tends to stop when chance has favoured its verdict, so the interval reaches further on
    the side that is against the verdict.
    """
    return (
        _likelihood_limit(misfit, score, 0, _Z_99 if is_stronger is True else _Z_95),
        _likelihood_limit(misfit, score, 1, _Z_99 if is_stronger is False else _Z_95),
    )


def _likelihood_limit(
    misfit: Callable[[float], float], score: float, end: float, z: float
) -> float:
    """Return the score between `score` and `end` that is `z` standard deviations less likely."""
    if score == end:
        return end
    for _ in range(_HALVINGS):
        middle = (score + end) / 2
        if 2 * misfit(middle) < z**2:
            score = middle
        else:
            end = middle
    return score


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)
