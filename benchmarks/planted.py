"""Bots with one known fault each, to see whether the analysis finds it."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from arena.analysis.mistakes import position_of, turn_after
from arena.engine.judge import Judge
from arena.engine.search import endings, moves_to
from arena.rules import WILD, Discard, Move, Play
from arena.sdk import Bot, Choice, Stop, Turn, View
from benchmarks.recording import Player
from sample_bots import greedy, master, planner

# A fault takes the view and the turn after the best line of moves. It returns the turn after the
# start of a worse line, or None to play the best one.
Fault: TypeAlias = Callable[[View, Turn], Turn | None]


def hoarder(view: View) -> Choice:
    """Play nothing but the stock card, so that the draw pile runs out."""
    legal = view.legal_moves
    return legal[0] if isinstance(legal[0], Play) and legal[0].source == "stock" else legal[-1]


def quitter(bot: Bot) -> Player:
    """Return `bot`, changed to forfeit when it is behind and cannot play its stock card at once."""

    def choose(view: View) -> Choice | None:
        me, needs = view.players[view.seat], [len(pile) + 1 for pile in view.building]
        behind = me.stock_size > min(player.stock_size for player in view.players) + 1
        return None if behind and me.stock_top not in (WILD, *needs) else bot(view)

    return choose


def _wilds(turn: Turn) -> int:
    return sum(isinstance(move, Play) and move.card == WILD for move in turn.moves)


def _before_discard(view: View, good: Turn) -> Turn | None:
    return turn_after(view, good.moves[:-1]) if isinstance(good.moves[-1], Discard) else None


def _ignores_long_runs(view: View, good: Turn) -> Turn | None:
    return Turn(view) if good.stop == Stop.STOCK_PLAYED and len(good.moves) > 3 else None


def _spends_wilds(view: View, good: Turn) -> Turn | None:
    turn = _before_discard(view, good)
    if turn is None or WILD not in turn.hand:
        return None
    tries = [turn.after(Play("hand", WILD, pile)) for pile in range(len(turn.needs))]
    return min(tries, key=lambda each: planner.danger(each.needs, view))


def _feeds(view: View, good: Turn) -> Turn | None:
    if good.stop != Stop.TURN_OVER:
        return None
    ends = [turn for turn in planner.positions(Turn(view)) if not (turn.stop or _wilds(turn))]
    worst = max(ends, key=lambda turn: planner.danger(turn.needs, view))
    risks = [planner.danger(turn.needs, view) for turn in (worst, good, ends[0])]
    return worst if risks[0] > max(*risks[1:], 2) else None


def _blocks(view: View, turn: Turn) -> bool:
    return planner.danger(turn.needs, view) < planner.danger(Turn(view).needs, view)


def _never_blocks(view: View, good: Turn) -> Turn | None:
    return Turn(view) if good.stop == Stop.TURN_OVER and _blocks(view, good) else None


def _holds_back(view: View, good: Turn) -> Turn | None:
    return Turn(view) if good.stop != Stop.STOCK_PLAYED and not _blocks(view, good) else None


def _empties_its_piles(view: View, good: Turn) -> Turn | None:
    """Reach the stock card from the discard piles where possible, and so keep the hand."""
    if good.stop != Stop.STOCK_PLAYED:
        return None
    ways = [turn for turn in planner.positions(Turn(view)) if turn.stop == good.stop]
    ways = [turn for turn in ways if _wilds(turn) == _wilds(good)]
    return max(ways, key=lambda turn: len(turn.hand), default=None)


def _buries(view: View, good: Turn) -> Turn | None:
    last, turn = good.moves[-1], _before_discard(view, good)
    if turn is None or not isinstance(last, Discard):
        return None
    harms = [greedy.harm(last.card, pile) for pile in turn.discards]
    return turn.after(Discard(last.card, harms.index(max(harms))))


def _discards_tidily_but_blindly(view: View, good: Turn) -> Turn | None:
    """Take any other discard that covers nothing out of order."""
    if (turn := _before_discard(view, good)) is None:
        return None
    tidy = [
        move
        for move in turn.legal_moves
        if isinstance(move, Discard) and move != good.moves[-1] and move.card != WILD
        if not turn.discards[move.pile] or greedy.harm(move.card, turn.discards[move.pile]) <= 1
    ]
    return turn.after(tidy[-1]) if tidy else None


def _best_ending(view: View, turn: Turn) -> list[Move]:
    """Return the discard that the judge would make, since a poor one would be a second fault."""
    lines = Judge(view).compare(endings(position_of(turn), whole_hand=False))
    return moves_to(max(lines, key=lambda line: line.chance).position, view)


def _master_with(fault: Fault) -> Bot:
    """Return the master, changed to make `fault` wherever it can."""

    def choose(view: View) -> Choice:
        line = master.choose(view)
        assert isinstance(line, Sequence)
        if (turn := fault(view, turn_after(view, line))) is None:
            return line
        return turn.moves if turn.stop else (*turn.moves, *_best_ending(view, turn))

    return choose


# The faulty bots, by their kind of mistake. They need a variant that lets a seat hold cards back.
PLANTED: dict[str, Bot] = {
    "missed_stock": _master_with(_ignores_long_runs),
    "wasted_wild": _master_with(_spends_wilds),
    "fed_next_seat": _master_with(_feeds),
    "missed_block": _master_with(_never_blocks),
    "held_back": _master_with(_holds_back),
    "wrong_play": _master_with(_empties_its_piles),
    "buried_discard": _master_with(_buries),
    "wrong_discard": _master_with(_discards_tidily_but_blindly),
}
