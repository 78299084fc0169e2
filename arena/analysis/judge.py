"""Values a seat's lines with growing care: at first sight, with the hidden cards guessed, and then
with the line that comes next played out in each guess.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from arena.analysis import positions as at
from arena.analysis.evaluator import card_weight, chances, stock_sizes, trained
from arena.analysis.lines import Outlook, own_lead, rows_after
from arena.analysis.positions import Array
from arena.rules.shuffle import shuffled
from arena.sdk import View
from sample_bots import champion
from sample_bots.champion.search import Position, explore_from, plain_ending
from sample_bots.champion.strategy import Effort, Options, rate_options, rate_positions

EFFORT = Effort(positions=400, finalists=16)
MARGIN = 0.4  # stock cards: a line that is further behind at first sight gets no second look
CONTENDERS = 4  # how many ways to play are compared
ENDINGS, ENDINGS_MARGIN = 6, 0.2  # how many endings of each way, and how far behind its best
GUESSES, PLAYED_OUT = 128, 32  # at the hidden cards, and in how many of them play goes on
NEXT_POSITIONS = 60  # where the search of the next line stops branching
# The evaluator and the champion learned apart, so their errors differ, and partly cancel.
CHAMPIONS_SAY = 0.15
FIRST_SIGHTS_SAY = 0.2  # it knows what a rival tends to keep in hand, which the guesses do not
LOOK_AHEADS_SAY = 0.75  # so few guesses leave some noise in it


class Line(NamedTuple):
    position: Position
    chance: float
    guesses: Array  # its row with the hidden cards filled in, for each guess that is played out
    guessed: float  # the mean chance in those


class _Sighted(NamedTuple):
    """The arrays go by line."""

    options: Options
    rows: Array
    leads: Array
    champions: Array  # the leads, with the seat's own as the champion has it
    order: list[int]  # the best first
    behind: Array  # in stock cards

    def best_of(self, order: Sequence[int]) -> list[int]:
        return [
            n for n in order[:ENDINGS] if self.behind[n] - self.behind[order[0]] < ENDINGS_MARGIN
        ]


class Judge:
    """It knows `view` and nothing else."""

    def __init__(self, view: View) -> None:
        self._view, self._rules, self._outlook = view, view.rules, Outlook(view)
        self._evaluator = trained(view.rules.style)
        self._network = champion.NETWORKS[view.rules.style]
        unseen = self._outlook.unseen
        deck = np.repeat(range(len(unseen)), unseen) if any(unseen) else view.rules.deck()
        # Every line gets the same guesses, so that their luck cancels when lines are compared.
        places = _spread(view.rules.players * view.rules.hand + 1) * len(deck) // (2 * GUESSES)
        self._next_tops, *cards = np.take(deck, places)
        self._next_cards = np.reshape(cards, (view.rules.players, view.rules.hand, GUESSES))

    def contenders(self) -> list[Line]:
        """The best ways to play, each with its best ending, and the best first.

        Empty if the rules demand more plays than the search could follow.
        """
        if not (options := rate_options(self._view, self._network, EFFORT)):
            return []
        sighted, ways = self._at_first_sight(options), defaultdict[object, list[int]](list)
        for number in sighted.order:
            if sighted.behind[number] < MARGIN:
                ways[_way(options.positions[number])].append(number)
        few = [number for way in [*ways.values()][:CONTENDERS] for number in sighted.best_of(way)]
        best: dict[object, Line] = {}
        for line in sorted(self._closely(sighted, few), key=lambda line: -line.chance):
            best.setdefault(_way(line.position), line)
        return [*best.values()]

    def compare(self, positions: list[Position]) -> list[Line]:
        """The first of `positions`, and then the best few of the others."""
        sighted = self._at_first_sight(rate_positions(self._view, self._network, positions))
        return self._closely(sighted, [0, *sighted.best_of([n for n in sighted.order if n])])

    def look_ahead(self, line: Line) -> float:
        """The chance to win, once whoever is to play has made their best line in each guess.

        The evaluator errs most about what a seat can do at once, and a search knows just that.
        """
        rules = self._rules
        if not rules.hand or not stock_sizes(rules, line.guesses).all():
            return line.chance
        lines, mover = self._next_lines(line), line.guesses[0, at.MOVER]
        rows = rows_after(rules, line.guesses, lines)
        leads, sizes = self._evaluator.leads(rules, rows), stock_sizes(rules, rows)
        scores = own_lead(np.roll(leads, -mover, axis=1), sizes) * card_weight(sizes)[:, 0]
        parts = np.split(np.arange(len(rows)), np.cumsum([*map(len, lines)])[:-1])
        best = [part[scores[part].argmax()] for part in parts]
        later = float(_mean(_chance(leads[best], sizes[best])))
        return line.chance + LOOK_AHEADS_SAY * (later - line.guessed)

    def _next_lines(self, line: Line) -> list[list[Position]]:
        """By guess. A plain discard stands for all, since trying each made play no stronger."""
        rules, (kept, piles, needs, *_) = self._rules, line.position
        if mover := line.guesses[0, at.MOVER]:
            kept, piles = (), tuple(map(tuple, self._outlook.rivals[0].discards))
        seat = at.seats_of(rules, line.guesses)[:, mover]
        drawn = self._next_cards[mover, : at.hand_size(seat[0, at.HAND]) - len(kept), :PLAYED_OUT]

        @cache
        def lines_from(hand: at.Cards, stock_top: int) -> list[Position]:
            start = Position(hand, piles, needs)
            revealing, resting = explore_from(start, stock_top, rules, NEXT_POSITIONS)
            resting = resting if revealing or resting else [start]  # forced plays outran the search
            whole_hand = rules.style == "discard-all"
            return [*revealing, *(plain_ending(each, whole_hand) for each in resting)]

        hands = [tuple(sorted([*kept, *cards])) for cards in drawn.T.tolist()]
        return [*map(lines_from, hands, seat[:, at.STOCK_TOP].tolist())]

    def _at_first_sight(self, options: Options) -> _Sighted:
        rules, own = self._rules, self._view.players[self._view.seat]
        rows = rows_after(rules, np.array([self._outlook.row]), [options.positions])
        leads, sizes = self._evaluator.leads(rules, rows), stock_sizes(rules, rows)
        # The champion says what a line adds to the lead that the stocks show now.
        now = min(rival.stock_size for rival in self._outlook.rivals) - own.stock_size
        lead, champions = own_lead(leads, sizes), leads.copy()
        champions[:, 0] += (dissent := now + options.scores - lead) * (sizes[:, 0] > 0)
        lead += CHAMPIONS_SAY * dissent
        order = np.argsort(-lead * card_weight(sizes)[:, 0], kind="stable").tolist()
        return _Sighted(options, rows, leads, champions, order, lead[order[0]] - lead)

    def _closely(self, sighted: _Sighted, few: Sequence[int]) -> list[Line]:
        """Means are of chances, as the lead in a guess that is sure to win would swamp the rest."""
        rules, rows = self._rules, sighted.rows[few]
        guesses, sizes = self._guesses(rows), stock_sizes(rules, rows)
        first = _chance(sighted.leads[few], sizes)
        each = first[:, None]
        if rules.hand:
            leads = self._evaluator.leads(rules, guesses.reshape(-1, rows.shape[1]))
            each = _chance(leads.reshape(len(rows), GUESSES, -1), sizes[:, None])
        odds = CHAMPIONS_SAY * _chance(sighted.champions[few], sizes) + FIRST_SIGHTS_SAY * first
        odds += (1 - CHAMPIONS_SAY - FIRST_SIGHTS_SAY) * _mean(each)
        positions = [sighted.options.positions[number] for number in few]
        guessed = _mean(each[:, :PLAYED_OUT]).tolist()
        return [*map(Line, positions, odds.tolist(), guesses[:, :PLAYED_OUT], guessed)]

    def _guesses(self, rows: Array) -> Array:
        """By row and guess: the row with the hidden hands and the next cards filled in."""
        filled = rows[:, None].repeat(GUESSES, axis=1)
        tops = filled[:, :, at.seat_start(self._rules, 0) + at.STOCK_TOP]
        tops[...] = np.where(tops == at.FACE_DOWN, self._next_tops, tops)
        for place in range(1 + len(self._outlook.rivals)):
            start = at.seat_start(self._rules, place)
            hand, hidden = filled[:, :, start + at.HAND], filled[:, :, start + at.HIDDEN]
            wanted = hidden + filled[:, :, at.DUE] * (filled[:, :, at.MOVER] == place)
            for number, cards in enumerate(self._next_cards[place]):
                hand[...] = np.where(number < wanted, at.with_card(hand, cards), hand)
            hidden[...] = 0
        filled[:, :, at.DUE] = 0
        return filled


def _chance(leads: Array, sizes: Array) -> Array:
    return chances(leads, sizes)[..., 0]


def _mean(values: Array) -> Array:
    """Over the last axis. Unlike `mean`, `cumsum` adds in the same order on every machine."""
    mean: Array = values.cumsum(axis=-1)[..., -1] / values.shape[-1]
    return mean


def _way(position: Position) -> object:
    """What lines have in common that differ only in their discards."""
    return position.stop, position.needs, *sorted(play[:2] for play in position.plays)


@cache
def _spread(count: int) -> Array:
    """For each of `count` cards: where in the unseen cards each guess takes it.

    The places are evenly spread, and so are those of the guesses that are played out.
    """
    step = 2 * GUESSES // PLAYED_OUT
    batches = [range(first, 2 * GUESSES, step) for first in range(1, step, 2)]
    return np.array(
        [
            [place for batch in batches for place in shuffled(batch, b"%d" % batch.start, number)]
            for number in range(count)
        ]
    )
