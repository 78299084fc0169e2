"""A seat's mistakes, and the best line, both judged only by what the seat could see.

A *line* runs from one new card to the next: it ends with a stock card, an empty hand or the turn.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from arena.analysis.evaluator import doubt, trained
from arena.analysis.lines import EFFORT, Outlook, Rated, rate, search
from arena.protocol.transcript import Transcript
from arena.rules import WILD, Discard, Game, Move, Play, Rules
from arena.rules.notation import FORFEIT, from_token
from arena.sdk import Stop, Turn, View
from sample_bots.champion.search import Position, endings, moves_to
from sample_bots.greedy import harm
from sample_bots.planner import danger

_LEAST_COST = 0.003  # the evaluator cannot tell closer lines apart


class Kind(NamedTuple):
    name: str
    advice: str


KINDS: Mapping[str, Kind] = {
    "missed_stock": Kind(
        "Missed stock play",
        "Before you discard, search your hand, your discard piles and your wilds for a run up to "
        "your stock card.",
    ),
    "wasted_wild": Kind(
        "Wasted wild",
        "Keep a wild in your hand until it reaches your stock card or stops the next seat. Use a "
        "numbered card where one will do.",
    ),
    "fed_next_seat": Kind(
        "Feeding the next seat",
        "Look at the next seat's stock card and discards. Do not leave a building pile where those "
        "reach it: stop earlier, or build past it.",
    ),
    "missed_block": Kind(
        "Missed block",
        "When the next seat is about to play its stock card, build that pile past the card, even "
        "at the price of a wild.",
    ),
    "held_back": Kind(
        "Cards held back",
        "Play the cards that help nobody else. Each one that leaves your hand is a new card next "
        "turn, and an empty hand is refilled at once.",
    ),
    "wrong_play": Kind(
        "Wrong cards played",
        "Compare the ways to play a turn by what they leave you: keep the cards that lead to your "
        "stock card, and prefer plays that empty your hand or uncover a useful discard.",
    ),
    "buried_discard": Kind(
        "Buried discard",
        "Discard onto an equal card, onto the next higher one, or onto an empty pile. Do not cover "
        "a card that you will need first.",
    ),
    "wrong_discard": Kind(
        "Wrong discard",
        "Discard what you have twice or will need last, and keep a pile free for an awkward card.",
    ),
}


class Mistake(NamedTuple):
    step: int  # how many moves had been made, as in the seat's request
    kind: str  # a key of KINDS
    cost: float  # the chance to win that it gave away, in shares of a game
    better: tuple[Move, ...]  # the line to play from `step`


class _Played(NamedTuple):
    view: View  # where the line starts
    end: Turn


def best_line(view: View) -> tuple[Move, ...]:
    """The moves up to the next new card. Empty in a variant that the evaluator doubts."""
    if doubt(view.rules):
        return ()
    (rated,) = search(trained(view.rules.style), [Outlook(view)], EFFORT)
    if not rated.positions:
        return (view.legal_moves[0],)
    return tuple(moves_to(rated.positions[rated.best], view))


def mistakes_of(
    seat: int, rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()
) -> list[Mistake]:
    """In the order of play. Empty in a variant that the evaluator doubts.

    `moves` is the game in the rules' notation, and `absent` the seats that were out from the start.
    """
    if doubt(rules):
        return []
    evaluator, found = trained(rules.style), list[Mistake]()
    played = _lines_played(seat, Game(rules, key, absent=absent), moves)
    for _, group in groupby(played, lambda line: [player.out for player in line.view.players]):
        lines = list(group)
        outlooks = [Outlook(line.view) for line in lines]
        best = search(evaluator, outlooks, EFFORT)
        own = rate(evaluator, outlooks, [_with_other_discards(line) for line in lines])
        for each in zip(lines, best, own, strict=True):
            found += [mistake for mistake in _judge(*each) if mistake.cost >= _LEAST_COST]
    return found


def _lines_played(seat: int, game: Game, moves: str) -> Iterator[_Played]:
    """A line that a forfeit cut short is left out."""
    line = None
    for token in moves.split():
        if token == FORFEIT:
            game.forfeit()
            line = None
            continue
        move = from_token(token)
        if game.seat == seat:
            if line is None:
                view = Transcript(game, "").move_request(0, 0)
                line = _Played(view, Turn(view))
            line = line._replace(end=line.end.after(move))
            if line.end.stop:
                yield line
                line = None
        game.apply(move)


def _plays(moves: Sequence[Move]) -> list[Play]:
    return [move for move in moves if isinstance(move, Play)]


def _after(view: View, moves: Sequence[Move]) -> Turn:
    turn = Turn(view)
    for move in moves:
        turn = turn.after(move)
    return turn


def _position(turn: Turn) -> Position:
    return Position(turn.hand, turn.discards, tuple(sorted(turn.needs)), turn.stop)


def _with_other_discards(line: _Played) -> list[Position]:
    """Where the line ended, and then where its plays could have led with other discards."""
    view, end = line
    if not isinstance(end.moves[-1], Discard):
        return [_position(end)]
    resting = _position(_after(view, _plays(end.moves)))
    return [_position(end), *endings(resting, view.rules.style == "discard-all")]


def _judge(line: _Played, searched: Rated, own: Rated) -> Iterator[Mistake]:
    """The plays are judged as if the best discard had followed, and the discard on its own."""
    view, played = line.view, line.end.moves
    kept = own.chances[own.best, 0]
    if searched.positions:
        better = moves_to(searched.positions[searched.best], view)
        if (cost := searched.chances[searched.best, 0] - kept) > 0:
            kind = _kind_of_play(view, line.end, _after(view, better))
            alike = next(n for n, move in enumerate(played) if better[n : n + 1] != [move])
            yield Mistake(view.step + alike, kind, round(float(cost), 4), tuple(better[alike:]))
    if own.best:
        plays = _plays(played)
        discards = [Discard(*each) for each in own.positions[own.best].discards]
        kind = _kind_of_discard(_after(view, plays), played[len(plays) :], discards)
        cost = round(float(kept - own.chances[0, 0]), 4)
        yield Mistake(view.step + len(plays), kind, cost, tuple(discards))


def _kind_of_play(view: View, played: Turn, better: Turn) -> str:
    if better.stop == Stop.STOCK_PLAYED != played.stop:
        return "missed_stock"
    own, others = _plays(played.moves), _plays(better.moves)
    if sum(play.card == WILD for play in own) > sum(play.card == WILD for play in others):
        return "wasted_wild"
    if played.stop == Stop.TURN_OVER:
        risk = danger(played.needs, view)
        if risk >= 4 and risk > danger(better.needs, view):  # two cards short, or fewer
            return "fed_next_seat" if risk > danger(Turn(view).needs, view) else "missed_block"
        if len(others) > len(own):
            return "held_back"
    return "wrong_play"


def _kind_of_discard(turn: Turn, played: Sequence[Move], better: Sequence[Move]) -> str:
    def toll(moves: Sequence[Move]) -> tuple[int, int]:
        """The wilds that `moves` throw away, and the cards that they cover out of order."""
        wilds, buried, piles = 0, 0, list(turn.discards)
        for move in moves:
            assert isinstance(move, Discard)
            pile = piles[move.pile]
            wilds += move.card == WILD
            buried += bool(pile) and move.card != WILD and harm(move.card, pile) > 1
            piles[move.pile] = (*pile, move.card)
        return wilds, buried

    (wilds, buried), (fewest_wilds, _) = toll(played), toll(better)
    if wilds > fewest_wilds:
        return "wasted_wild"
    return "buried_discard" if buried else "wrong_discard"
