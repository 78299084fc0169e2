"""A seat's mistakes, and the best line, both judged only by what the seat could see."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from arena.analysis.evaluator import doubt
from arena.analysis.judge import Judge
from arena.protocol.transcript import Transcript
from arena.rules import WILD, Discard, Game, Move, Play, Rules
from arena.rules.notation import FORFEIT, from_token
from arena.sdk import Stop, Turn, View
from sample_bots.champion.search import Position, endings, moves_to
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
        "Compare the ways to play a turn by what they leave: which cards you keep for your stock "
        "card, which discards you uncover, and which building piles move on, for you or a rival.",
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
    judge = Judge(view)
    if not (lines := judge.contenders()):
        return (view.legal_moves[0],)
    best = max(lines, key=judge.look_ahead) if len(lines) > 1 else lines[0]
    return tuple(moves_to(best.position, view))


def mistakes_of(
    seat: int, rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()
) -> list[Mistake]:
    """In the order of play. Empty in a variant that the evaluator doubts.

    `moves` is the game in the rules' notation, and `absent` the seats that were out from the start.
    """
    if doubt(rules):
        return []
    played = _lines_played(seat, Game(rules, key, absent=absent), moves)
    return [mistake for line in played for mistake in _mistakes_in(line)]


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


def turn_after(view: View, moves: Sequence[Move]) -> Turn:
    turn = Turn(view)
    for move in moves:
        turn = turn.after(move)
    return turn


def position_of(turn: Turn) -> Position:
    return Position(turn.hand, turn.discards, tuple(sorted(turn.needs)), turn.stop)


def _with_other_discards(line: _Played) -> list[Position]:
    """Where the line ended, and then where its plays could have led with other discards."""
    view, end = line
    if not isinstance(end.moves[-1], Discard):
        return [position_of(end)]
    resting = position_of(turn_after(view, _plays(end.moves)))
    return [position_of(end), *endings(resting, view.rules.style == "discard-all")]


def _mistakes_in(line: _Played) -> Iterator[Mistake]:
    """The plays are judged as if the best discard had followed, and the discard on its own."""
    view, played, judge = line.view, line.end.moves, Judge(line.view)
    own, others = judge.compare(_with_other_discards(line)), judge.contenders()
    kept = max(own, key=lambda each: each.chance)
    # Looking ahead takes most of the time, so only plays that are under suspicion get it.
    if others and others[0].chance - kept.chance >= _LEAST_COST:
        odds = [*map(judge.look_ahead, others)]
        if (cost := max(odds) - judge.look_ahead(kept)) >= _LEAST_COST:
            better = moves_to(others[odds.index(max(odds))].position, view)
            kind = _kind_of_play(view, line.end, turn_after(view, better))
            alike = next(n for n, move in enumerate(played) if better[n : n + 1] != [move])
            yield Mistake(view.step + alike, kind, round(cost, 4), tuple(better[alike:]))
    if (cost := kept.chance - own[0].chance) >= _LEAST_COST:
        plays = _plays(played)
        discards = [Discard(*each) for each in kept.position.discards]
        kind = _kind_of_discard(view, turn_after(view, plays), played, discards)
        yield Mistake(view.step + len(plays), kind, round(cost, 4), tuple(discards))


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


def _kind_of_discard(view: View, turn: Turn, played: Sequence[Move], better: list[Discard]) -> str:
    def buried(discards: list[Discard]) -> int:
        """How many of `discards` cover a card that does not soon follow them."""
        count, tops = 0, [pile[-1] if pile else None for pile in turn.discards]
        for move in discards:
            top, tops[move.pile] = tops[move.pile], move.card
            count += top is not None and (top - move.card) % view.rules.top > 2
        return count

    own = [move for move in played if isinstance(move, Discard)]
    cards, others = (sorted(move.card for move in each) for each in (own, better))
    if cards.count(WILD) > others.count(WILD):
        return "wasted_wild"
    needless = buried(own) > (0 if cards == others else buried(better))
    return "buried_discard" if needless else "wrong_discard"
