"""Rates the lines from a view at first sight, with the hidden cards left hidden.

A *line* runs from one new card to the next: it ends with a stock card, an empty hand or the turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arena.analysis import positions as at
from arena.analysis.evaluator import Evaluator, card_weight, chances, stock_sizes
from arena.analysis.positions import Array, Unseen, hand_code, pile_code
from arena.rules import Rules
from arena.sdk import Stop, View
from sample_bots.champion.features import count_unseen, rivals_of
from sample_bots.champion.search import Position

_STOPS = {Stop.STOCK_PLAYED: 0, Stop.CARDS_DRAWN: 1, Stop.TURN_OVER: 2, None: 3}
_SUPPLY = Unseen._fields.index("supply") - len(Unseen._fields)


class Rated(NamedTuple):
    """Where lines stop. The arrays go by line, and their seats start with the view's own."""

    positions: Sequence[Position]
    rows: Array
    scores: Array  # log-odds, which unlike chances tell lines apart in a decided game
    chances: Array

    @property
    def best(self) -> int:
        return int(self.scores.argmax())


class Outlook:
    """What one seat can see. Nothing else goes into its row."""

    def __init__(self, view: View) -> None:
        self.view, self.rivals = view, rivals_of(view)
        self.unseen = count_unseen(view).tolist()
        me = view.players[view.seat]
        self.row = [0, 0, *(len(pile) + 1 for pile in view.building)]
        self.row += at.seat_columns(me.stock_size, me.stock_top, tuple(view.hand), 0, me.discards)
        for rival in self.rivals:
            self.row += at.seat_columns(
                rival.stock_size, rival.stock_top, (), rival.hand_size, rival.discards
            )
        self.row += at.summarise_unseen(self.unseen, view.draw_size, view.set_aside)


def rows_after(rules: Rules, rows: Array, lines: Sequence[Sequence[Position]]) -> Array:
    """Each of `rows` once for each of its `lines`, which the seat to play has then played."""
    rows = rows.repeat([*map(len, lines)], axis=0)
    flat: list[int] = []
    for own in lines:
        for hand, piles, needs, stop, _, _ in own:
            flat += (_STOPS[stop], *needs, hand_code(hand), 0, *map(pile_code, piles))
    ends = np.array(flat, np.int64).reshape(len(rows), -1)
    scored, emptied, over = (ends[:, 0] == stop for stop in range(3))
    seats, each, movers = at.seats_of(rules, rows), np.arange(len(rows)), rows[:, at.MOVER]
    rows[:, at.NEEDS : at.seat_start(rules, 0)] = ends[:, 1 : 1 + rules.building_piles]
    seats[each, movers, at.HAND :] = ends[:, 1 + rules.building_piles :]
    seats[each, movers, at.STOCK_SIZE] -= scored
    seats[scored, movers[scored], at.STOCK_TOP] = at.FACE_DOWN
    rows[:, at.MOVER] = movers = (movers + over) % seats.shape[1]
    held = at.hand_size(seats[each, movers, at.HAND]) + seats[each, movers, at.HIDDEN]
    wanted = rules.hand - held if rules.hand else rules.discard_piles
    rows[:, at.DUE] = np.minimum(wanted, rows[:, _SUPPLY]) * (emptied | over)
    return rows


def own_lead(leads: Array, sizes: Array) -> Array:
    """By row: the first seat's lead over its rivals, each counted by how likely it is to win."""
    rivals = chances(leads[:, 1:], sizes)
    lead: Array = leads[:, 0] - (rivals * leads[:, 1:]).cumsum(axis=1)[:, -1]
    return lead


def rate(
    evaluator: Evaluator, outlooks: Sequence[Outlook], lines: Sequence[Sequence[Position]]
) -> list[Rated]:
    """Rates each outlook's `lines`, all at once. The outlooks have the same rules and seats."""
    rules, starts = outlooks[0].view.rules, np.array([outlook.row for outlook in outlooks])
    if not any(lines):
        return [Rated([], starts[:0], np.zeros(0), np.zeros(0))] * len(outlooks)
    rows = rows_after(rules, starts, lines)
    leads, sizes = evaluator.leads(rules, rows), stock_sizes(rules, rows)
    scores, odds = own_lead(leads, sizes) * card_weight(sizes)[:, 0], chances(leads, sizes)
    ends = np.cumsum([*map(len, lines)]).tolist()
    return [
        Rated(positions, rows[part], scores[part], odds[part])
        for positions, part in zip(lines, map(slice, [0, *ends], ends), strict=True)
    ]
