"""Skill: the rating from results less their luck. docs/published-folder.md gives the method."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from arena.stats.ratings import (
    ELO_PER_LOGIT,
    MEAN_RATING,
    PRIOR_PRECISION,
    DealResult,
    Floats,
    Ratings,
    Tables,
    field_weights,
    grouped,
    maximise,
    stretches,
)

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
