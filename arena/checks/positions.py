"""Awkward positions, found by playing odd games.

So each is legal, comes with its true history, and exists only in variants that can reach it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from arena.formats.deals import Deal, deal
from arena.protocol.transcript import Transcript
from arena.rules import WILD, Discard, Game, Move, Play, Rules

_MOST_GAMES, _MOST_MOVES = 40, 4000

# None forfeits the game for the seat to play.
Policy = Callable[[Game], Move | None]


def eager(game: Game) -> Move:
    return game.legal_moves()[0]


def _miser(game: Game) -> Move:
    """Plays only when it must, keeps its wilds, and heaps up one discard pile."""
    discards = [move for move in game.legal_moves() if isinstance(move, Discard)]
    return max(discards, key=lambda move: move.card, default=game.legal_moves()[-1])


def _quitter(game: Game) -> Move | None:
    quits = game.seat == 1 and game.turns > game.rules.players
    return None if quits else eager(game)


@dataclass(frozen=True)
class Search:
    policy: Policy
    # 0 for a position that will not do. The search ends at 1, or else takes the best it saw.
    merit: Callable[[Transcript], float]
    applies: Callable[[Rules], bool] = lambda _: True


def find(search: Search, rules: Rules, seed: str, label: str) -> Transcript | None:
    """A game that stands at such a decision. `label` sets its id and cards apart from others."""
    found = _best_moment(search, rules, seed, label) if search.applies(rules) else None
    if found is None:
        return None
    dealt, actions = found
    transcript = Transcript(Game(rules, dealt.key), dealt.game)
    for _ in range(actions):
        _act(transcript, search.policy)
    return transcript


@lru_cache(maxsize=1024)
def _best_moment(search: Search, rules: Rules, seed: str, label: str) -> tuple[Deal, int] | None:
    best, found, moves = 0.0, None, 0
    for number in range(_MOST_GAMES):
        dealt = deal(seed, rules.name, (label,), number, 0, paired=False)
        transcript, actions = Transcript(Game(rules, dealt.key), dealt.game), 0
        while legal := transcript.game.legal_moves():
            if len(legal) > 1 and (merit := search.merit(transcript)) > best:
                best, found = merit, (dealt, actions)
            if best >= 1 or moves >= _MOST_MOVES:
                return found
            _act(transcript, search.policy)
            actions, moves = actions + 1, moves + 1
    return found


def _act(transcript: Transcript, policy: Policy) -> None:
    if (move := policy(transcript.game)) is None:
        transcript.game.forfeit()
    else:
        transcript.apply(move)


def _of_game(merit: Callable[[Game], float]) -> Callable[[Transcript], float]:
    return lambda transcript: merit(transcript.game)


def _all_wilds(game: Game) -> float:
    hand = game.hands[game.seat]
    return 0 if any(hand) else len(hand) / game.rules.hand


def _nothing_to_draw(game: Game) -> float:
    if game.draw_pile or any(game.set_aside):
        return 0
    return 1 if 0 < len(game.hands[game.seat]) < game.rules.hand or not game.rules.hand else 0.5


def _last_stock_card(game: Game) -> float:
    if len(game.stocks[game.seat]) > 1:
        return 0
    return 1 if _plays_from("stock", game.legal_moves()) else 0.5


def _depth(game: Game) -> float:
    return max(map(len, game.discards[game.seat])) / (game.rules.cards / 5)


def _emptied_stack(game: Game) -> float:
    stacks = game.discards[game.seat]
    return _plays_from("discard", game.legal_moves()) * (0.5 if all(stacks) else 1)


def _amid_discards(transcript: Transcript) -> bool:
    last = transcript.moves[-1] if transcript.moves else None
    return isinstance(last, Discard) and last.seat == transcript.game.seat


def _plays_from(source: str, moves: Sequence[Move]) -> bool:
    return any(isinstance(move, Play) and move.source == source for move in moves)


OPENING = Search(eager, lambda _: 1)
MIDGAME = Search(eager, _of_game(lambda game: (game.turns + 1) / 7))
EMPTY_HAND = Search(
    _miser, _of_game(lambda game: not game.hands[game.seat]), lambda rules: rules.hand > 0
)
HAND_OF_WILDS = Search(
    _miser, _of_game(_all_wilds), lambda rules: rules.hand > 0 and rules.wilds > 0
)
WILD_STOCK = Search(
    eager, _of_game(lambda game: game.stocks[game.seat][-1] == WILD), lambda rules: rules.wilds > 0
)
NOTHING_TO_DRAW = Search(_miser, _of_game(_nothing_to_draw))
LAST_STOCK_CARD = Search(eager, _of_game(_last_stock_card))
DEEP_PILES = Search(_miser, _of_game(_depth))
SEAT_OUT = Search(
    _quitter,
    _of_game(lambda game: game.out[1] * (1 if game.seat == 0 else 0.5)),
    lambda rules: rules.players > 2,
)
STACKS = Search(eager, _of_game(_emptied_stack), lambda rules: rules.style == "stacks")
DISCARD_ALL = Search(eager, _amid_discards, lambda rules: rules.style == "discard-all")


def _seated_at(seat: int) -> Search:
    return Search(eager, _of_game(lambda game: game.seat == seat), lambda r: seat < r.players)


EVERY_SEAT = tuple(_seated_at(seat) for seat in range(6))
