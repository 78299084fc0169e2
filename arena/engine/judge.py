"""Values a seat's lines with growing care: at first sight, with the hidden cards guessed, and then
with the line that comes next played out in each guess.
"""

# MERGED:
# Rates the lines from a view at first sight, with the hidden cards left hidden.
#
# A *line* runs from one new card to the next: it ends with a stock card, an empty hand or the turn.

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from arena.engine import layout
from arena.engine.champion import NETWORKS, Effort, Options, rate_options, rate_positions
from arena.engine.evaluator import (
    Evaluator,
    card_weight,
    chances,
    stock_sizes,
    trained,
    unsupported_reason,
)
from arena.engine.layout import Array, Unseen, hand_code, pile_code
from arena.engine.search import (
    Position,
    count_unseen,
    explore_from,
    moves_to,
    plain_ending,
    rivals_of,
)
from arena.rules import Move, Rules
from arena.rules.cards import shuffled
from arena.sdk.bot import View
from arena.sdk.turn import Stop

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
        self.row += layout.seat_columns(
            me.stock_size, me.stock_top, tuple(view.hand), 0, me.discards
        )
        for rival in self.rivals:
            self.row += layout.seat_columns(
                rival.stock_size, rival.stock_top, (), rival.hand_size, rival.discards
            )
        self.row += layout.summarise_unseen(self.unseen, view.draw_size, view.set_aside)


def rows_after(rules: Rules, rows: Array, lines: Sequence[Sequence[Position]]) -> Array:
    """Each of `rows` once for each of its `lines`, which the seat to play has then played."""
    rows = rows.repeat([*map(len, lines)], axis=0)
    flat: list[int] = []
    for own in lines:
        for hand, piles, needs, stop, _, _ in own:
            flat += (_STOPS[stop], *needs, hand_code(hand), 0, *map(pile_code, piles))
    ends = np.array(flat, np.int64).reshape(len(rows), -1)
    scored, emptied, over = (ends[:, 0] == stop for stop in range(3))
    seats, each, movers = layout.seats_of(rules, rows), np.arange(len(rows)), rows[:, layout.MOVER]
    rows[:, layout.NEEDS : layout.seat_start(rules, 0)] = ends[:, 1 : 1 + rules.building_piles]
    seats[each, movers, layout.HAND :] = ends[:, 1 + rules.building_piles :]
    seats[each, movers, layout.STOCK_SIZE] -= scored
    seats[scored, movers[scored], layout.STOCK_TOP] = layout.FACE_DOWN
    rows[:, layout.MOVER] = movers = (movers + over) % seats.shape[1]
    held = layout.hand_size(seats[each, movers, layout.HAND]) + seats[each, movers, layout.HIDDEN]
    wanted = rules.hand - held if rules.hand else rules.discard_piles
    rows[:, layout.DUE] = np.minimum(wanted, rows[:, _SUPPLY]) * (emptied | over)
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
        self._network = NETWORKS[view.rules.style]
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
        lines, mover = self._next_lines(line), line.guesses[0, layout.MOVER]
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
        if mover := line.guesses[0, layout.MOVER]:
            kept, piles = (), tuple(map(tuple, self._outlook.rivals[0].discards))
        seat = layout.seats_of(rules, line.guesses)[:, mover]
        drawn = self._next_cards[
            mover, : layout.hand_size(seat[0, layout.HAND]) - len(kept), :PLAYED_OUT
        ]

        @cache
        def lines_from(hand: layout.Cards, stock_top: int) -> list[Position]:
            start = Position(hand, piles, needs)
            revealing, resting = explore_from(start, stock_top, rules, NEXT_POSITIONS)
            resting = resting if revealing or resting else [start]  # forced plays outran the search
            whole_hand = rules.style == "discard-all"
            return [*revealing, *(plain_ending(each, whole_hand) for each in resting)]

        hands = [tuple(sorted([*kept, *cards])) for cards in drawn.T.tolist()]
        return [*map(lines_from, hands, seat[:, layout.STOCK_TOP].tolist())]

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
        tops = filled[:, :, layout.seat_start(self._rules, 0) + layout.STOCK_TOP]
        tops[...] = np.where(tops == layout.FACE_DOWN, self._next_tops, tops)
        for place in range(1 + len(self._outlook.rivals)):
            start = layout.seat_start(self._rules, place)
            hand, hidden = filled[:, :, start + layout.HAND], filled[:, :, start + layout.HIDDEN]
            wanted = hidden + filled[:, :, layout.DUE] * (filled[:, :, layout.MOVER] == place)
            for number, cards in enumerate(self._next_cards[place]):
                hand[...] = np.where(number < wanted, layout.with_card(hand, cards), hand)
            hidden[...] = 0
        filled[:, :, layout.DUE] = 0
        return filled


def best_line(view: View) -> tuple[Move, ...]:
    """The moves up to the next new card. Empty in a variant that the evaluator doubts."""
    if unsupported_reason(view.rules):
        return ()
    judge = Judge(view)
    if not (lines := judge.contenders()):
        return (view.legal_moves[0],)
    best = max(lines, key=judge.look_ahead) if len(lines) > 1 else lines[0]
    return tuple(moves_to(best.position, view))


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
