"""A game's luck: how much better each card that came was than the mean of those that could have.

`moves` is a game's moves in the rules' notation, and `absent` the seats that were out from the
start. docs/luck.md gives the method.
"""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from arena.analysis import positions as at
from arena.analysis.evaluator import chances, doubt, stock_sizes, trained
from arena.analysis.positions import Array
from arena.analysis.reveals import Reveal, WatchedGame
from arena.rules import Rules

_PARTS = 10_000  # figures are whole numbers of these parts of a game
_NOISE = 0.03  # what equal bots seem to earn by chance: the square of it, for each card
_OPENING = 20  # as if the seats had played equally well for so many cards before the game
_CARDS_PER_STOCK_CARD = 4  # how many cards a seat sees for each one that the leader gets rid of
# Real bots err, and differ, more than self-play shows, so a lead with far to go counts for less.
_LONG_RACE = 60  # stock cards
_PUT_TO_USE = 0.95  # ordinary bots make less of a card than the evaluator would


class Point(NamedTuple):
    """A point of a replay's chart. Both fields go by seat, in shares of a game."""

    chances: tuple[float, ...]
    luck: tuple[float, ...]  # of the cards that this move brought to light


def luck_by_seat(
    rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()
) -> tuple[float, ...]:
    """In shares of a game, summing to 0. All 0 in a variant that the evaluator doubts."""
    if doubt(rules):
        return (0.0,) * rules.players
    _, luck = _follow(rules, key, moves, absent, every=False)
    return _shares(luck.sum(axis=0))


def chart(rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()) -> list[Point]:
    """A point for the deal, and one after each of `moves`, forfeits too.

    A finished game's last point has the result. Empty in a variant that the evaluator doubts.
    """
    if doubt(rules):
        return []
    odds, luck = _follow(rules, key, moves, absent, every=True)
    return [Point(*map(_shares, pair)) for pair in zip(odds, luck, strict=True)]


def _follow(
    rules: Rules, key: bytes, moves: str, absent: Collection[int], *, every: bool
) -> tuple[Array, Array]:
    """The chances, if `every` one is wanted, and the luck: by move and seat, in whole parts."""
    game, evaluator = WatchedGame(rules, key, absent), trained(rules.style)
    odds, luck = np.zeros((2, len(moves.split()) + 1, rules.players))
    for seats, group in groupby(game.moments(moves, every=every), lambda each: each[1].seats):
        numbers, moments = zip(*group, strict=True)
        if reveals := [reveal for moment in moments for reveal in moment.reveals]:
            rows = outcomes(rules, reveals)
            sizes = stock_sizes(rules, rows)
            leads = evaluator.leads(rules, rows)
            leads += _edges(leads, sizes, reveals)
            leads /= np.sqrt(1 + sizes.min(axis=1, keepdims=True) / _LONG_RACE)
            gains = _PUT_TO_USE * surprise(chances(leads, sizes), reveals)
            when = np.repeat(numbers, [len(moment.reveals) for moment in moments])
            np.add.at(luck, np.ix_(when, seats), gains)
        if every:
            rows = np.array([moment.row for moment in moments])
            leads = evaluator.leads(rules, rows) * _staying_power(rules, len(seats))
            odds[np.ix_(numbers, seats)] = chances(leads, stock_sizes(rules, rows))
    if game.outcome and game.outcome.winners:
        odds[-1, list(game.outcome.winners)] = 1 / len(game.outcome.winners)
    luck = np.rint(luck * _PARTS).astype(int)
    luck[np.arange(len(luck)), abs(luck).argmax(axis=1)] -= luck.sum(axis=1)  # what rounding left
    return np.rint(odds * _PARTS).astype(int), luck


def _staying_power(rules: Rules, seats: int) -> float:
    """A lead lasts better among ordinary bots than in self-play. Fitted to the sample bots."""
    if rules.style != "discard-one":
        return 1
    return 1.05 if seats == 2 else 1.15 + rules.stock / 100


def _edges(leads: Array, sizes: Array, reveals: Sequence[Reveal]) -> Array:
    """The stock cards that each seat will yet gain by better play, to judge by the game so far.

    Without them, a card would count for much in a game that the weaker bot was never going to win.
    Only earlier cards and moves go into a card's edges, so they cannot bias its luck.
    """
    cards, before = len(leads) // len(reveals), np.arange(len(reveals))[:, None]
    expected, gains = _mean(leads, reveals), surprise(leads, reveals)
    earned = expected - expected[0]
    earned[1:] -= gains.cumsum(axis=0)[:-1]
    earned -= earned.cumsum(axis=1)[:, -1:] / earned.shape[1]
    belief = earned * earned / (earned * earned + _NOISE * (before + _OPENING))
    to_come = _CARDS_PER_STOCK_CARD * sizes.shape[1] * sizes[::cards].min(axis=1, keepdims=True)
    edges: Array = (belief * earned / (before + _OPENING) * to_come).repeat(cards, axis=0)
    return edges


def outcomes(rules: Rules, reveals: Sequence[Reveal]) -> Array:
    """For each of `reveals` in turn, a row for every card of the deck."""
    rows = np.array([reveal.row for reveal in reveals])
    columns = np.array([reveal.column for reveal in reveals])
    rows[:, at.DUE] -= rows[np.arange(len(rows)), columns] != at.FACE_DOWN
    rows = rows[:, None].repeat(rules.top + 1, axis=1)
    rows[np.arange(len(rows)), :, columns] = [reveal.values for reveal in reveals]
    return rows.reshape(-1, rows.shape[2])


def surprise(values: Array, reveals: Sequence[Reveal]) -> Array:
    """By reveal and seat: the value with the card that came, less the mean over its pool.

    `values` goes by the rows of `outcomes`.
    """
    by_card = values.reshape(len(reveals), -1, values.shape[1])
    came = by_card[np.arange(len(reveals)), [reveal.card for reveal in reveals]]
    gains: Array = came - _mean(values, reveals)
    return gains


def _mean(values: Array, reveals: Sequence[Reveal]) -> Array:
    pools = np.array([reveal.pool for reveal in reveals])[:, :, None]
    weighted = values.reshape(len(reveals), -1, values.shape[1]) * pools
    means: Array = weighted.cumsum(axis=1)[:, -1] / pools.sum(axis=1)  # cumsum fixes the order
    return means


def _shares(parts: Array) -> tuple[float, ...]:
    return tuple((parts / _PARTS).tolist())
