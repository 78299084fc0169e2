"""Rates the lines from a view. The champion's search lists them, and both networks judge.

A *line* runs from one new card to the next: it ends with a stock card, an empty hand or the turn.
The evaluator and the champion learned apart, so their errors differ, and partly cancel.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from arena.analysis import positions as at
from arena.analysis.evaluator import Evaluator, card_weight, chances, stock_sizes, trained
from arena.analysis.positions import Array, hand_code, pile_code
from arena.rules.shuffle import shuffled
from arena.sdk import Stop, View
from sample_bots import champion
from sample_bots.champion.features import count_unseen, rivals_of
from sample_bots.champion.search import Position
from sample_bots.champion.strategy import Options, rate_options, rate_positions

SHORTLIST = 6  # how many lines get a closer look
GUESSES = 32  # at the hidden cards, in a closer look
CHAMPIONS_SAY = 0.25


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
    """What one seat can see. Nothing else goes into its rows."""

    def __init__(self, view: View) -> None:
        self.view, rivals = view, rivals_of(view)
        self.unseen = count_unseen(view).tolist()
        summary = at.summarise_unseen(self.unseen, view.draw_size, view.set_aside)
        self._rest: list[int] = []
        for rival in rivals:
            self._rest += at.seat_columns(
                rival.stock_size, rival.stock_top, (), rival.hand_size, rival.discards
            )
        self._rest += summary
        me, rules = view.players[view.seat], view.rules
        wanted = rules.hand - rivals[0].hand_size if rules.hand else rules.discard_piles
        stock = me.stock_size, me.stock_top
        self.stock_lead = min(rival.stock_size for rival in rivals) - me.stock_size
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

    def guesses(self, rows: Array) -> Array:
        """By row and guess: the row with the hidden hands, and the cards that come next, filled in.

        Every row gets the same guesses, so that their luck cancels when lines are compared.
        """
        rules = self.view.rules
        deck = np.repeat(range(rules.top + 1), self.unseen) if any(self.unseen) else rules.deck()
        places = _spread(rules.players * rules.hand + 1) * len(deck) // (2 * GUESSES)
        cards = iter(np.take(deck, places))
        filled = rows[:, None].repeat(GUESSES, axis=1)
        tops = filled[:, :, at.seat_start(rules, 0) + at.STOCK_TOP]
        tops[...] = np.where(tops == at.FACE_DOWN, next(cards), tops)
        for place in range(1 + len(rivals_of(self.view))):
            start = at.seat_start(rules, place)
            hand, hidden = filled[:, :, start + at.HAND], filled[:, :, start + at.HIDDEN]
            wanted = hidden + filled[:, :, at.DUE] * (filled[:, :, at.MOVER] == place)
            for number in range(rules.hand):
                hand[...] = np.where(number < wanted, at.with_card(hand, next(cards)), hand)
            hidden[...] = 0
        filled[:, :, at.DUE] = 0
        return filled


@cache
def _spread(count: int) -> Array:
    """For each of `count` cards: where in the unseen cards each guess takes it, evenly spread."""
    return np.array([shuffled(range(1, 2 * GUESSES, 2), b"guesses", n) for n in range(count)])


def rate(
    evaluator: Evaluator,
    outlooks: Sequence[Outlook],
    lines: Sequence[Sequence[Position]],
    *,
    opinions: Sequence[Array] | None = None,
    closely: bool = False,
) -> list[Rated]:
    """Rates each outlook's `lines`, all at once. The outlooks have the same rules and seats.

    `opinions` are the champion's scores for them. To look `closely` is to count in what the
    positions are worth with the hidden cards guessed.
    """
    rules, parts = outlooks[0].view.rules, [*map(Outlook.rows, outlooks, lines)]
    rows, counts = np.concatenate(parts), [*map(len, lines)]
    if not len(rows):
        return [Rated([], rows, np.zeros(0), rows)] * len(outlooks)
    if closely and rules.hand:
        guessed = np.concatenate([*map(Outlook.guesses, outlooks, parts)])
        tried = np.concatenate([rows[:, None], guessed], axis=1).reshape(-1, rows.shape[1])
        each = evaluator.leads(rules, tried).reshape(len(rows), 1 + GUESSES, -1)
        leads = (each[:, 0] + each[:, 1:].mean(axis=1)) / 2  # the sum is exact, in any order
    else:
        leads = evaluator.leads(rules, rows)
    sizes = stock_sizes(rules, rows)
    rivals = chances(leads[:, 1:], sizes)
    lead = leads[:, 0] - (rivals * leads[:, 1:]).cumsum(axis=1)[:, -1]
    if opinions is not None:
        # The champion says what a line adds to the lead that the stocks show now.
        now = np.repeat([outlook.stock_lead for outlook in outlooks], counts)
        pull = CHAMPIONS_SAY * (now + np.concatenate(opinions) - lead)
        lead, leads[:, 0] = lead + pull, leads[:, 0] + pull
    scores, odds = lead * card_weight(sizes)[:, 0], chances(leads, sizes)
    ends = np.cumsum(counts).tolist()
    return [
        Rated(positions, rows[part], scores[part], odds[part])
        for positions, part in zip(lines, map(slice, [0, *ends], ends), strict=True)
    ]


def best_lines(outlooks: Sequence[Outlook]) -> list[Rated]:
    """The best few of each. None, if the rules demand more plays than the search could follow."""
    network = champion.NETWORKS[outlooks[0].view.rules.style]
    found = [rate_options(outlook.view, network, champion.EFFORT) for outlook in outlooks]
    nothing = Options([], np.zeros(0), np.zeros(0))
    return _best_few(outlooks, [options or nothing for options in found], kept=0)


def compare_lines(outlooks: Sequence[Outlook], lines: Sequence[list[Position]]) -> list[Rated]:
    """The first of each outlook's `lines` and the best few others, rated as `best_lines` are."""
    network = champion.NETWORKS[outlooks[0].view.rules.style]
    pairs = zip(outlooks, lines, strict=True)
    return _best_few(outlooks, [rate_positions(o.view, network, own) for o, own in pairs], kept=1)


def _best_few(outlooks: Sequence[Outlook], found: Sequence[Options], kept: int) -> list[Rated]:
    evaluator = trained(outlooks[0].view.rules.style)
    lines, opinions = [each.positions for each in found], [each.scores for each in found]
    for number, rated in enumerate(rate(evaluator, outlooks, lines, opinions=opinions)):
        order = kept + np.argsort(-rated.scores[kept:], kind="stable")
        few = [*range(kept), *order[:SHORTLIST]]
        lines[number], opinions[number] = [lines[number][n] for n in few], opinions[number][few]
    return rate(evaluator, outlooks, lines, opinions=opinions, closely=True)
