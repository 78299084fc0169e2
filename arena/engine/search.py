"""The search for the ways to play a turn, and the facts about a view that help to score them.

The search has its own small model of the rules, which is many times quicker than the SDK's `Turn`.
The search knows only the *view*, which is what the seat to play can see. So a *plan*, a series of
this turn's moves, stops where a new card would be revealed. A building pile's *need* is the card
that it takes next.
"""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from arena.engine.layout import Array, Cards
from arena.rules import WILD, Discard, Move, Pass, Play, PlayerView, Rules
from arena.sdk.bot import View
from arena.sdk.turn import Stop

STOCK, HAND = -1, -2  # where a played card comes from, if not from a discard pile
# The search tries the cheapest plans first. Staying on one building pile costs nothing, so a long
# series of plays onto one pile is found even when the search is cut short.
_WILD_COST, _NEW_PILE_COST = 1, 3
_MOST_CARDS_TO_ARRANGE = 3  # in a discard-all turn; three cards go onto three piles in 60 ways


class Position(NamedTuple):
    """The seat's own cards and the building piles, after some moves of this turn."""

    hand: Cards
    piles: tuple[Cards, ...]  # the discard piles
    needs: Cards  # ascending, because it does not matter which building pile needs what
    stop: Stop | None = None  # why the plan cannot go on, or None if it can
    plays: tuple[tuple[int, int, int], ...] = ()  # each is (source, card, the need that it meets)
    discards: tuple[tuple[int, int], ...] = ()  # each is (card, pile)


def explore(view: View, limit: int) -> tuple[list[Position], list[Position]]:
    """Return the positions that plays can lead to, as two lists.

    The first list has the positions that reveal a new card, and the second has the positions at
    which the seat may stop playing and end its turn. After `limit` positions, the search tries only
    stock plays.
    """
    me = view.players[view.seat]
    needs = tuple(sorted(len(pile) + 1 for pile in view.building))
    start = Position(tuple(view.hand), tuple(map(tuple, me.discards)), needs)
    if not isinstance(view.legal_moves[0], Play):
        return [], [start]
    return explore_from(start, me.stock_top, view.rules, limit)


def explore_from(
    start: Position, stock_top: int, rules: Rules, limit: int
) -> tuple[list[Position], list[Position]]:
    """Do as `explore` does, from a position that need not come from a real view."""
    revealing: list[Position] = []
    resting: list[Position] = []
    seen = {start[:4]}
    queue = [(0, 0, start)]
    while queue:
        cost, _, position = heapq.heappop(queue)
        plays = _stock_plays(position, stock_top)
        forced = rules.must_play or (rules.stock_first and bool(plays))
        # Any other play can wait until the next stock card is known.
        plays = plays or _other_plays(position)
        if not (forced and plays):
            resting.append(position)
        run = position.plays[-1][2] % rules.top + 1 if position.plays else None
        for play in plays:
            source, card, need = play
            if len(seen) >= limit and source != STOCK:
                break
            later = _after_play(position, play, rules)
            if (key := later[:4]) in seen:
                continue
            seen.add(key)
            if later.stop:
                revealing.append(later)
            else:
                extra = _WILD_COST * (card == WILD) + _NEW_PILE_COST * (need != run)
                heapq.heappush(queue, (cost + extra, len(seen), later))
    return revealing, resting


def _stock_plays(position: Position, card: int) -> list[tuple[int, int, int]]:
    if card == WILD:
        return [(STOCK, card, need) for need in dict.fromkeys(position.needs)]
    return [(STOCK, card, card)] if card in position.needs else []


def _other_plays(position: Position) -> list[tuple[int, int, int]]:
    sources = [(HAND, card) for card in dict.fromkeys(position.hand)]
    sources += [(number, pile[-1]) for number, pile in enumerate(position.piles) if pile]
    needs = dict.fromkeys(position.needs)
    plays = [(source, card, card) for source, card in sources if card in needs]
    plays += [(source, card, need) for source, card in sources if card == WILD for need in needs]
    return plays


def _after_play(position: Position, play: tuple[int, int, int], rules: Rules) -> Position:
    source, card, need = play
    hand, piles, stop = position.hand, position.piles, None
    if source == STOCK:
        stop = Stop.STOCK_PLAYED
    elif source == HAND:
        hand = _without(hand, card)
        stop = None if hand else Stop.CARDS_DRAWN
    else:
        piles = (*piles[:source], piles[source][:-1], *piles[source + 1 :])
        if rules.hand and not hand and need == rules.top:
            stop = Stop.CARDS_DRAWN  # there was nothing to draw, until this pile was finished
    needs = [*position.needs]
    needs[needs.index(need)] = need % rules.top + 1
    needs.sort()
    return Position(hand, piles, tuple(needs), stop, (*position.plays, play))


def endings(position: Position, whole_hand: bool) -> list[Position]:
    """Return every way to end the turn from `position`.

    The seat discards all its cards if `whole_hand` is true, and otherwise one card.

    Of a whole hand, only the last few cards are tried in every arrangement.
    """
    if not position.hand:
        return [position._replace(stop=Stop.TURN_OVER)]
    if not whole_hand:
        return [*_each_discard(position)]
    while len(position.hand) > _MOST_CARDS_TO_ARRANGE:
        position = _plain_discard(position)
    ends = [position]
    for _ in position.hand:
        ends = [*{later[:2]: later for end in ends for later in _each_discard(end)}.values()]
    return ends


def plain_ending(position: Position, whole_hand: bool) -> Position:
    """Return one sensible way to end the turn here, which is far cheaper than all `endings`."""
    if not position.hand:
        return position._replace(stop=Stop.TURN_OVER)
    for _ in position.hand if whole_hand else range(1):
        position = _plain_discard(position)
    return position


def _each_discard(position: Position) -> Iterator[Position]:
    numbers = [position.piles.index(pile) for pile in dict.fromkeys(position.piles)]
    for card in dict.fromkeys(position.hand):
        for number in numbers:
            yield _after_discard(position, card, number)


def _plain_discard(position: Position) -> Position:
    harms = [_least_harm(position.hand, pile[-1:]) for pile in position.piles]
    least = min(harms)
    return _after_discard(position, -least[1], harms.index(least))


@lru_cache(maxsize=4096)
def _least_harm(hand: Cards, pile: Cards) -> tuple[int, int]:
    """Return the harm of the best discard from `hand` onto `pile`, and that discard's card.

    The card is negated, so that the higher of two equally harmful cards sorts first.
    """
    return min([(_harm(card, pile), -card) for card in hand])


def _harm(card: int, pile: Cards) -> int:
    """Return how bad it is to discard `card` onto `pile`. A pile that runs downward is best.

    The greedy sample bot has the same rule. This copy keeps released figures independent of that
    bot.
    """
    if card == WILD:
        return 1000
    if not pile:
        return 2
    drop = pile[-1] - card
    return drop if drop >= 0 else 20 - drop  # a higher card buries one that is needed sooner


def _after_discard(position: Position, card: int, number: int) -> Position:
    hand, piles, needs, _, plays, discards = position
    piles = (*piles[:number], (*piles[number], card), *piles[number + 1 :])
    discards = (*discards, (card, number))
    return Position(_without(hand, card), piles, needs, Stop.TURN_OVER, plays, discards)


def _without(cards: Cards, card: int) -> Cards:
    place = cards.index(card)
    return cards[:place] + cards[place + 1 :]


def moves_to(position: Position, view: View) -> list[Move]:
    """Return the moves that lead from `view` to `position`."""
    needs = [len(pile) + 1 for pile in view.building]
    moves: list[Move] = []
    for source, card, need in position.plays:
        pile = needs.index(need)
        needs[pile] = need % view.rules.top + 1
        if source >= 0:
            moves.append(Play("discard", card, pile, source))
        else:
            moves.append(Play("stock" if source == STOCK else "hand", card, pile))
    moves += [Discard(card, pile) for card, pile in position.discards]
    if position.stop == Stop.TURN_OVER and not position.discards:
        moves.append(Pass())
    return moves


def rivals_of(view: View) -> list[PlayerView]:
    """Return the other seats that are still in the game, starting with the next to play."""
    others = view.players[view.seat + 1 :] + view.players[: view.seat]
    return [player for player in others if not player.out] or others


def count_unseen(view: View) -> Array:
    """Return how many of each card the seat cannot see, indexed by card."""
    rules = view.rules
    seen = view.hand + [player.stock_top for player in view.players]
    for piles in (view.building, *(player.discards for player in view.players)):
        for pile in piles:
            seen += pile
    deck = np.array([rules.wilds, *[rules.copies] * rules.top])
    unseen: Array = deck - view.set_aside - np.bincount(seen, minlength=rules.top + 1)
    return unseen.clip(0)
