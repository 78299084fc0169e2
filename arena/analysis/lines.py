"""Rates the ways to play on from a view: the champion's search proposes, the evaluator judges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arena.analysis import positions as at
from arena.analysis.evaluator import Evaluator, card_weight, chances, stock_sizes
from arena.analysis.positions import Array, hand_code, pile_code
from arena.sdk import Stop, View, unseen_cards
from sample_bots.champion.features import rivals_of
from sample_bots.champion.search import Position, endings, explore, plain_ending
from sample_bots.champion.strategy import Effort

EFFORT = Effort(positions=400, finalists=6)


class Rated(NamedTuple):
    """Where lines stop. The arrays go by line, and their seats start with the view's own."""

    positions: Sequence[Position]
    rows: Array
    scores: Array  # in stock cards; unlike a chance, it tells lines apart in a decided game
    chances: Array

    @property
    def best(self) -> int:
        return int(self.scores.argmax())


class Outlook:
    """What one seat can see. Nothing else goes into its rows."""

    def __init__(self, view: View) -> None:
        self.view, rivals = view, rivals_of(view)
        self.unseen = unseen_cards(view)
        counts = at.count_cards(self.unseen, view.rules)
        summary = at.summarise_unseen(counts, view.draw_size, view.set_aside)
        self._rest: list[int] = []
        for rival in rivals:
            self._rest += at.seat_columns(
                rival.stock_size, rival.stock_top, (), rival.hand_size, rival.discards
            )
        self._rest += summary
        me, rules = view.players[view.seat], view.rules
        wanted = rules.hand - rivals[0].hand_size if rules.hand else rules.discard_piles
        stock = me.stock_size, me.stock_top
        # By stop: who is to play, how many cards they draw, and my stock.
        self._heads: dict[Stop | None, tuple[tuple[int, int], tuple[int, int]]] = {
            Stop.STOCK_PLAYED: ((0, 0), (me.stock_size - 1, at.FACE_DOWN)),
            Stop.CARDS_DRAWN: ((0, min(rules.hand, summary.supply)), stock),
            Stop.TURN_OVER: ((1, min(wanted, summary.supply)), stock),
        }

    def rows(self, positions: Sequence[Position]) -> Array:
        own: list[int] = []
        for hand, piles, needs, stop, _, _ in positions:
            turn, stock = self._heads[stop]
            own += (*turn, *needs, *stock, hand_code(hand), 0, *map(pile_code, piles))
        width = at.seat_start(self.view.rules, 1)
        rows = np.empty((len(positions), width + len(self._rest)), np.int64)
        rows[:, :width] = np.array(own, np.int64).reshape(-1, width)
        rows[:, width:] = self._rest
        return rows


def rate(
    evaluator: Evaluator, outlooks: Sequence[Outlook], lines: Sequence[Sequence[Position]]
) -> list[Rated]:
    """Rates each outlook's `lines`, all at once. The outlooks have the same rules and seats."""
    rules = outlooks[0].view.rules
    rows = np.concatenate([*map(Outlook.rows, outlooks, lines)])
    if not len(rows):
        return [Rated([], rows, rows, rows)] * len(outlooks)
    leads, sizes = evaluator.leads(rules, rows), stock_sizes(rules, rows)
    odds = chances(leads, sizes)
    scores = _scores(leads, sizes)
    ends = np.cumsum([len(each) for each in lines]).tolist()
    parts = map(slice, [0, *ends], ends)
    return [
        Rated(each, rows[part], scores[part], odds[part])
        for each, part in zip(lines, parts, strict=True)
    ]


def _scores(leads: Array, sizes: Array) -> Array:
    """The first seat's log-odds, near enough: its lead over the rivals, by their chances."""
    rivals = chances(leads[:, 1:], sizes[:, :2] if sizes.shape[1] == 2 else sizes)
    lead = leads[:, 0] - (rivals * leads[:, 1:]).cumsum(axis=1)[:, -1]
    scores: Array = lead * card_weight(sizes)[:, 0]
    return scores


def search(evaluator: Evaluator, outlooks: Sequence[Outlook], effort: Effort) -> list[Rated]:
    """The lines worth a look. None are left if the rules demand more plays than `effort` allows."""
    whole_hand = outlooks[0].view.rules.style == "discard-all"
    found = [explore(outlook.view, effort.positions) for outlook in outlooks]
    trials = [
        [plain_ending(each, whole_hand) for each in resting if len(resting) > effort.finalists]
        for _, resting in found
    ]
    for (lines, resting), tried in zip(found, rate(evaluator, outlooks, trials), strict=True):
        order = np.argsort(-tried.scores, kind="stable") if tried.positions else range(len(resting))
        for number in order[: effort.finalists]:
            lines += endings(resting[number], whole_hand)
    return rate(evaluator, outlooks, [lines for lines, _ in found])
