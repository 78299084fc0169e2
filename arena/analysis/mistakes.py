"""Finds a seat's mistakes in a played game, judged only by what the seat could see.

A seat's moves are cut into *lines*, each of which runs from one new card to the next: a line ends
with a stock play, a refilled hand or the end of the turn. A line is a mistake if the engine's
`Judge` finds another line with a clearly higher chance to win. A mistake's *kind* is the advice
that explains the difference.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from arena.engine.evaluator import unsupported_reason
from arena.engine.judge import Judge
from arena.engine.search import Position, endings, moves_to, rivals_of
from arena.protocol.transcript import Transcript
from arena.rules import WILD, Discard, Game, Move, Play, Rules
from arena.rules.notation import FORFEIT, from_token
from arena.sdk.bot import View
from arena.sdk.turn import Stop, Turn

# The least loss in the chance to win, from 0 to 1, that counts as a mistake. The evaluator (the
# network that estimates those chances) cannot rank lines that are closer.
_LEAST_COST = 0.003
_NEAR = 4  # the `_danger` when the next seat is at most two cards short of its stock card


class Kind(NamedTuple):
    """A kind of mistake. The better line must follow its advice, and the played one must not."""

    name: str
    advice: str


KINDS: Mapping[str, Kind] = {
    "missed_stock": Kind(
        "Missed stock play",
        "Before any other move, search your hand, your discard piles and your wilds for a run up "
        "to your stock card.",
    ),
    "risky_stock": Kind(
        "Risky stock play",
        "Your stock card moves a building pile on for the next seat too. If that seat would gain "
        "more than you, as with its last stock cards, block it first, or wait.",
    ),
    "wasted_wild": Kind(
        "Wasted wild",
        "Keep a wild, in your hand if you can, until it reaches your stock card or stops the next "
        "seat. Use a numbered card where one will do.",
    ),
    "overspent_wild": Kind(
        "Too many wilds spent",
        "Even a stock play or a block can cost too much. Look for a way that takes fewer wilds, "
        "or wait for numbered cards and keep the wilds for a harder run.",
    ),
    "fed_next_seat": Kind(
        "Feeding the next seat",
        "Look at the next seat's stock card and discards. Do not leave a building pile where those "
        "reach it: stop earlier, use another pile, or build past it.",
    ),
    "missed_block": Kind(
        "Missed block",
        "When a building pile is near the next seat's stock card, build it past that card, even "
        "at the price of a wild.",
    ),
    "late_stock": Kind(
        "Stock card played late",
        "Play your stock card before any card that it does not need. The next stock card may need "
        "those cards, or those building piles as they are.",
    ),
    "held_back": Kind(
        "Cards held back",
        "Play on if that empties your hand, which is refilled at once, or does not feed the next "
        "seat. Each card played makes room in your hand, or uncovers a discard.",
    ),
    "wrong_play": Kind(
        "Wrong cards played",
        "Compare the ways to play a turn by what they leave: which cards you keep for your stock "
        "card, which discards you uncover, and which building piles move on, for you or a rival.",
    ),
    "buried_discard": Kind(
        "Buried discard",
        "Discard onto an empty pile, an equal card, or one that is just higher. If there is none, "
        "cover the card that you will miss least.",
    ),
    "wrong_discard": Kind(
        "Wrong discard",
        "Compare the discards by what they leave: which cards stay in your hand for your stock "
        "card, which ones you hold twice, which card is covered, and whether a pile stays free.",
    ),
}


class Mistake(NamedTuple):
    """A line that lowered the seat's chance to win, and the line that would have been better."""

    step: int  # how many moves had been made, as in the seat's request
    kind: str  # a key of KINDS
    # The chance to win that the played line gave away, from 0 to 1.
    cost: float
    better: tuple[Move, ...]  # the line to play from `step`


class _Played(NamedTuple):
    """A line that the seat really played."""

    view: View  # where the line starts
    end: Turn


def mistakes_of(
    seat: int, rules: Rules, key: bytes, moves: str, absent: Collection[int] = ()
) -> list[Mistake]:
    """Return the seat's mistakes in the order of play.

    The list is empty if the evaluator does not support the variant.

    `moves` is the game in the rules' notation, and `absent` the seats that were out from the start.
    """
    if unsupported_reason(rules):
        return []
    played = _lines_played(seat, Game(rules, key, absent=absent), moves)
    return [mistake for line in played for mistake in _mistakes_in(line)]


def _lines_played(seat: int, game: Game, moves: str) -> Iterator[_Played]:
    """Replay `moves`, and yield each line of `seat`, except one that a forfeit cut short."""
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
    """Return the turn after making `moves` from `view`."""
    turn = Turn(view)
    for move in moves:
        turn = turn.after(move)
    return turn


def position_of(turn: Turn) -> Position:
    """Return `turn` as a position of the engine's search."""
    return Position(turn.hand, turn.discards, tuple(sorted(turn.needs)), turn.stop)


def _with_other_discards(line: _Played) -> list[Position]:
    """Return the position where the line ended, followed by its alternatives.

    An alternative has the same plays, and any one of the ways to discard after them.
    """
    view, end = line
    if not isinstance(end.moves[-1], Discard):
        return [position_of(end)]
    resting = position_of(turn_after(view, _plays(end.moves)))
    return [position_of(end), *endings(resting, view.rules.style == "discard-all")]


def _mistakes_in(line: _Played) -> Iterator[Mistake]:
    """Yield a line's mistakes: at most one in its plays, and one in its discard.

    The plays are judged as if the best discard had followed, so that a bad discard does not count
    against the plays too.
    """
    view, played, judge = line.view, line.end.moves, Judge(line.view)
    own, others = judge.compare(_with_other_discards(line)), judge.contenders()
    kept = max(own, key=lambda each: each.chance)
    # Looking ahead takes most of the time, so it is only done for plays that seem worse.
    if others and others[0].chance - kept.chance >= _LEAST_COST:
        odds = [*map(judge.look_ahead, others)]
        if (cost := max(odds) - judge.look_ahead(kept)) >= _LEAST_COST:
            better = moves_to(others[odds.index(max(odds))].position, view)
            kind = _kind_of_play(view, line.end, turn_after(view, better))
            in_common = next(n for n, move in enumerate(played) if better[n : n + 1] != [move])
            yield Mistake(view.step + in_common, kind, round(cost, 4), tuple(better[in_common:]))
    if (cost := kept.chance - own[0].chance) >= _LEAST_COST:
        plays = _plays(played)
        discards = [Discard(*each) for each in kept.position.discards]
        kind = _kind_of_discard(view, turn_after(view, plays), played, discards)
        yield Mistake(view.step + len(plays), kind, round(cost, 4), tuple(discards))


def _kind_of_play(view: View, played: Turn, better: Turn) -> str:
    """Return the first kind whose advice tells the two lines' plays apart."""
    plays_stock = played.stop == Stop.STOCK_PLAYED
    if better.stop == Stop.STOCK_PLAYED and not plays_stock:
        return "missed_stock"
    before, risk, better_risk = (_danger(each.needs, view) for each in (Turn(view), played, better))
    is_exposed = risk >= _NEAR and risk > better_risk
    if plays_stock and better.stop != Stop.STOCK_PLAYED and is_exposed:
        stock_pile = _plays(played.moves)[-1].pile
        if _danger([played.needs[stock_pile]], view) == risk > before:
            return "risky_stock"
    if _wilds_spent(played) > _wilds_spent(better):
        has_blocked = before >= _NEAR and risk < before
        return "overspent_wild" if plays_stock or has_blocked else "wasted_wild"
    if is_exposed:
        return "fed_next_seat" if risk > before else "missed_block"
    if plays_stock and better.stop == Stop.STOCK_PLAYED and _cards(better) < _cards(played):
        return "late_stock"
    is_harmless = better_risk < _NEAR or better_risk <= risk
    fits_advice = is_harmless or better.stop == Stop.CARDS_DRAWN
    if not plays_stock and fits_advice and _cards(better).total() > _cards(played).total():
        return "held_back"
    return "wrong_play"


def _danger(needs: Sequence[int], view: View) -> int:
    """Return how close the building piles bring the next seat to playing its stock card.

    `needs` is the card that each building pile takes next. The result is 16 if that seat's top
    discards already reach its stock card, and halves with each card that the seat lacks.

    The planner sample bot has the same measure. This copy keeps the mistakes that are reported
    independent of that bot.
    """
    rival = rivals_of(view)[0]
    if rival.stock_top == WILD:
        return 0
    showing = [pile[-1] for pile in rival.discards if pile]

    def cards_missing(need: int) -> int:
        steps = (rival.stock_top - need) % view.rules.top
        run = [(need + step - 1) % view.rules.top + 1 for step in range(steps)]
        return sum(card not in showing for card in run) - showing.count(WILD)

    return 16 >> max(0, min(map(cards_missing, needs)))  # it halves with each missing card


def _wilds_spent(turn: Turn) -> int:
    """Return how many wilds the turn played by choice, so not counting one on the stock."""
    return sum(play.card == WILD and play.source != "stock" for play in _plays(turn.moves))


def _cards(turn: Turn) -> Counter[tuple[str, int]]:
    """Count the turn's plays by their source and card."""
    return Counter((play.source, play.card) for play in _plays(turn.moves))


def _kind_of_discard(view: View, turn: Turn, played: Sequence[Move], better: list[Discard]) -> str:
    """Return the first kind of mistake whose advice tells the two ways to discard apart.

    `turn` is the state just before the discards.
    """

    def buried(discards: list[Discard]) -> int:
        """Return how many of `discards` bury the card that they cover.

        A card is not buried if it is equal to the discard, or is one or two higher, counting on
        from the top number to 1.
        """
        count, tops = 0, [pile[-1] if pile else None for pile in turn.discards]
        for move in discards:
            top, tops[move.pile] = tops[move.pile], move.card
            count += top is not None and (top - move.card) % view.rules.top > 2
        return count

    own = [move for move in played if isinstance(move, Discard)]
    cards, others = (sorted(move.card for move in each) for each in (own, better))
    if cards.count(WILD) > others.count(WILD):
        return "wasted_wild"
    piles = range(len(turn.discards))
    must_bury = len(own) == 1 and all(buried([Discard(cards[0], pile)]) for pile in piles)
    if buried(own) > buried(better) or (must_bury and cards == others):
        return "buried_discard"
    return "wrong_discard"
