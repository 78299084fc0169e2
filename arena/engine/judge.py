"""The strongest search: it finds the best way to play, using only what the seat can see.

A *line* is the moves from one new card to the next, so it ends with a stock play, an emptied hand
or the end of the turn. `Judge` estimates a line's chance to win in three passes, each of which
costs more than the one before and is spent on fewer lines:

1. The *first pass* evaluates where each line ends, with the hidden cards left unknown.
2. The *guesses* fill in the hidden hands and the next cards in many ways, and average the results.
3. The *look ahead* also plays the next line in some of those guesses.

A *row* is a position as `layout.py` encodes it, and a *lead* is an advantage in stock cards.

Two networks value the lines. The *evaluator* gives each seat's lead, from which the chances to win
follow. The smaller network of the *champion* bot gives a second opinion.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from arena.engine import layout
from arena.engine.champion import NETWORKS, Effort, Options, rate_options, rate_positions
from arena.engine.evaluator import (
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
from arena.rules.state import shuffled
from arena.sdk.bot import View
from arena.sdk.turn import Stop

EFFORT = Effort(positions=400, finalists=16)
MARGIN = 0.4  # in stock cards: a line that is further behind after the first pass is dropped
CONTENDERS = 4  # how many different sets of plays are compared
# How many ways to discard are kept for each set of plays, and how far they may be behind that set's
# best, in stock cards.
ENDINGS, ENDINGS_MARGIN = 6, 0.2
GUESSES, PLAYED_OUT = 128, 32  # how many guesses there are, and how many the look ahead uses
NEXT_POSITIONS = 60  # where the search of the next line stops branching
# A line's chance is a blend. The evaluator and the champion's network were trained separately, so
# their errors differ and partly cancel.
CHAMPION_WEIGHT = 0.15
# The guesses deal rivals random hands. In the first pass, the network instead assumes the kind of
# hand that rivals kept in its training games, so that estimate keeps some weight.
FIRST_PASS_WEIGHT = 0.2
LOOK_AHEAD_WEIGHT = 0.75  # less than 1, because so few guesses leave some noise

_STOPS = {Stop.STOCK_PLAYED: 0, Stop.CARDS_DRAWN: 1, Stop.TURN_OVER: 2, None: 3}
_SUPPLY = Unseen._fields.index("supply") - len(Unseen._fields)


def best_line(view: View) -> tuple[Move, ...]:
    """Return the best moves up to the next new card.

    The result is empty if the evaluator does not support the variant.
    """
    if unsupported_reason(view.rules):
        return ()
    judge = Judge(view)
    if not (lines := judge.contenders()):
        return (view.legal_moves[0],)
    best = max(lines, key=judge.look_ahead) if len(lines) > 1 else lines[0]
    return tuple(moves_to(best.position, view))


class Outlook:
    """What one seat can see, encoded as a row in which that seat comes first."""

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
    """Return the row after each line. `lines[n]` has the lines of the seat to play in `rows[n]`."""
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
    """Return, for each row, the first seat's lead minus the mean of its rivals' leads.

    The mean weights each rival by its chance to win. `leads` and the stock `sizes` are indexed by
    row and seat.
    """
    rivals = chances(leads[:, 1:], sizes)
    lead: Array = leads[:, 0] - (rivals * leads[:, 1:]).cumsum(axis=1)[:, -1]
    return lead


class Line(NamedTuple):
    """A line that has been valued with guesses at the hidden cards."""

    position: Position  # where it ends
    chance: float  # to win
    # The row where the line ends, with the hidden cards filled in, for each of the `PLAYED_OUT`
    # guesses that the look ahead uses.
    guesses: Array
    # The mean chance to win over those guesses.
    guessed: float


class _FirstPass(NamedTuple):
    """The result of the first pass. The arrays are indexed by line."""

    options: Options
    rows: Array
    leads: Array
    # A copy of `leads`, in which this seat's lead is replaced by the champion network's estimate.
    champions: Array
    # The lines' numbers, with the best line first.
    order: list[int]
    behind: Array  # how far each line is behind the best, in stock cards

    def best_of(self, order: Sequence[int]) -> list[int]:
        """Return the first few lines of `order` that are nearly as good as `order[0]`."""
        return [
            n for n in order[:ENDINGS] if self.behind[n] - self.behind[order[0]] < ENDINGS_MARGIN
        ]


class Judge:
    """A judge of the lines from one view. It knows nothing of the game beyond that view."""

    def __init__(self, view: View) -> None:
        self._view, self._rules, self._outlook = view, view.rules, Outlook(view)
        self._evaluator = trained(view.rules.style)
        self._network = NETWORKS[view.rules.style]
        unseen = self._outlook.unseen
        deck = np.repeat(range(len(unseen)), unseen) if any(unseen) else view.rules.deck()
        # Every line gets the same guesses, so that a guess's good or bad cards cancel out when
        # lines are compared.
        places = (
            _guess_places(view.rules.players * view.rules.hand + 1) * len(deck) // (2 * GUESSES)
        )
        self._next_tops, *cards = np.take(deck, places)
        self._next_cards = np.reshape(cards, (view.rules.players, view.rules.hand, GUESSES))

    def contenders(self) -> list[Line]:
        """Return the best few sets of plays, each with its best discard, and the best first.

        The list is empty if the rules force more plays than the search could follow.
        """
        if not (options := rate_options(self._view, self._network, EFFORT)):
            return []
        first_pass, ways = self._first_pass(options), defaultdict[object, list[int]](list)
        for number in first_pass.order:
            if first_pass.behind[number] < MARGIN:
                ways[_plays_of(options.positions[number])].append(number)
        few = [
            number for way in [*ways.values()][:CONTENDERS] for number in first_pass.best_of(way)
        ]
        best: dict[object, Line] = {}
        for line in sorted(self._with_guesses(first_pass, few), key=lambda line: -line.chance):
            best.setdefault(_plays_of(line.position), line)
        return [*best.values()]

    def compare(self, positions: list[Position]) -> list[Line]:
        """Value the first of `positions`, and the best few of the others, in that order."""
        first_pass = self._first_pass(rate_positions(self._view, self._network, positions))
        return self._with_guesses(
            first_pass, [0, *first_pass.best_of([n for n in first_pass.order if n])]
        )

    def look_ahead(self, line: Line) -> float:
        """Return the line's chance to win, corrected by playing the best next line in each guess.

        The evaluator is most often wrong about which plays are possible on the very next line,
        and a search finds exactly that.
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
        return line.chance + LOOK_AHEAD_WEIGHT * (later - line.guessed)

    def _next_lines(self, line: Line) -> list[list[Position]]:
        """Return the lines that could follow `line`, for each guess.

        Each ends with one plain discard, because trying every discard made play no stronger.
        """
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

    def _first_pass(self, options: Options) -> _FirstPass:
        rules, own = self._rules, self._view.players[self._view.seat]
        rows = rows_after(rules, np.array([self._outlook.row]), [options.positions])
        leads, sizes = self._evaluator.leads(rules, rows), stock_sizes(rules, rows)
        # The champion scores how many stock cards a line gains. Adding the present difference in
        # stock sizes turns that into a lead.
        now = min(rival.stock_size for rival in self._outlook.rivals) - own.stock_size
        lead, champions = own_lead(leads, sizes), leads.copy()
        champions[:, 0] += (difference := now + options.scores - lead) * (sizes[:, 0] > 0)
        lead += CHAMPION_WEIGHT * difference
        order = np.argsort(-lead * card_weight(sizes)[:, 0], kind="stable").tolist()
        return _FirstPass(options, rows, leads, champions, order, lead[order[0]] - lead)

    def _with_guesses(self, first_pass: _FirstPass, few: Sequence[int]) -> list[Line]:
        """Value the lines numbered `few` by guessing the hidden cards.

        Chances are averaged, and not leads. If the guessed cards end the game, the lead is
        extreme, and one such guess would dominate a mean of leads.
        """
        rules, rows = self._rules, first_pass.rows[few]
        guesses, sizes = self._guesses(rows), stock_sizes(rules, rows)
        first = _chance(first_pass.leads[few], sizes)
        each = first[:, None]
        if rules.hand:
            leads = self._evaluator.leads(rules, guesses.reshape(-1, rows.shape[1]))
            each = _chance(leads.reshape(len(rows), GUESSES, -1), sizes[:, None])
        odds = (
            CHAMPION_WEIGHT * _chance(first_pass.champions[few], sizes) + FIRST_PASS_WEIGHT * first
        )
        odds += (1 - CHAMPION_WEIGHT - FIRST_PASS_WEIGHT) * _mean(each)
        positions = [first_pass.options.positions[number] for number in few]
        guessed = _mean(each[:, :PLAYED_OUT]).tolist()
        return [*map(Line, positions, odds.tolist(), guesses[:, :PLAYED_OUT], guessed)]

    def _guesses(self, rows: Array) -> Array:
        """Return `rows` with the hidden hands and the next cards filled in, by row and guess."""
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


def _chance(leads: Array, sizes: Array) -> Array:
    return chances(leads, sizes)[..., 0]


def _mean(values: Array) -> Array:
    """Return the mean over the last axis. `cumsum` adds in the same order on every machine."""
    mean: Array = values.cumsum(axis=-1)[..., -1] / values.shape[-1]
    return mean


def _plays_of(position: Position) -> object:
    """Return a key that is equal for lines that differ only in their discards."""
    return position.stop, position.needs, *sorted(play[:2] for play in position.plays)


@cache
def _guess_places(count: int) -> Array:
    """Return where among the unseen cards each guess takes each of `count` cards.

    The array is indexed by card and guess. The places run from 0 to 2 * GUESSES, and the caller
    scales them to the number of unseen cards. They are evenly spread, and so are those of the first
    PLAYED_OUT guesses alone.
    """
    step = 2 * GUESSES // PLAYED_OUT
    batches = [range(first, 2 * GUESSES, step) for first in range(1, step, 2)]
    return np.array(
        [
            [place for batch in batches for place in shuffled(batch, b"%d" % batch.start, number)]
            for number in range(count)
        ]
    )
