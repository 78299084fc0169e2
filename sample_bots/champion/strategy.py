"""Rates the plans for a turn: the search proposes, and a network judges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arena.sdk import Stop, View
from sample_bots.champion.cards import Array
from sample_bots.champion.features import describe
from sample_bots.champion.network import Network
from sample_bots.champion.search import Position, endings, explore, plain_ending

_MOST_ENDINGS = 1500
# A play that is put off until a new card is known can still be made, or be thought better of.
_COST_OF_HASTE = 0.01


class Effort(NamedTuple):
    """Bounds on the search. Counts, unlike a clock, give the same answer on every machine."""

    positions: int  # how many positions plays may lead to
    finalists: int  # at how many of them every discard is tried


class Options(NamedTuple):
    """Where plans can stop, with the features and the score of each."""

    positions: list[Position]
    rows: Array
    scores: Array

    @property
    def best(self) -> int:
        return int(self.scores.argmax())


def rate_options(view: View, network: Network, effort: Effort) -> Options | None:
    """None if the rules demand a longer run of plays than the search could follow."""
    candidates, resting = explore(view, effort.positions)
    if view.players[view.seat].stock_size == 1:
        wins = [each for each in candidates if each.stop == Stop.STOCK_PLAYED]
        if wins:
            candidates, resting = wins[:1], []
    whole_hand = view.rules.style == "discard-all"
    if len(resting) > effort.finalists:
        trials = [plain_ending(position, whole_hand) for position in resting]
        order = np.argsort(-network(describe(view, trials)), kind="stable")
        resting = [resting[number] for number in order[: effort.finalists]]
    for position in resting:
        if len(candidates) < _MOST_ENDINGS:
            candidates += endings(position, whole_hand)[:_MOST_ENDINGS]
    if not candidates:
        return None
    return rate_positions(view, network, candidates)


def rate_positions(view: View, network: Network, positions: list[Position]) -> Options:
    rows = describe(view, positions)
    return Options(positions, rows, network(rows) + _gains(positions))


def _gains(positions: Sequence[Position]) -> list[float]:
    """What each plan earns at once, in stock cards."""
    return [
        1 - _COST_OF_HASTE * len(each.plays) if each.stop == Stop.STOCK_PLAYED else 0
        for each in positions
    ]
