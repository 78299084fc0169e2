"""This module builds the requests with which `arena check` probes a bot in awkward positions.

Each position is found by playing games with a simple policy. So the position is legal, comes with
its true history, and exists only in the variants that can reach it. `PROBES` lists the steps of the
check that send these requests.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from arena.bots.entrant import Limits
from arena.formats.deals import Deal, deal
from arena.protocol.messages import LastFault
from arena.protocol.transcript import Transcript
from arena.rules import WILD, Discard, Game, Move, Play, Rules
from arena.rules.variants import Style

_MOST_GAMES, _MOST_MOVES = 40, 4000

# A policy chooses the move of the seat to play, or returns None to make it forfeit.
Policy = Callable[[Game], Move | None]


def eager(game: Game) -> Move:
    """Choose the first legal move, which is a play whenever one is possible."""
    return game.legal_moves()[0]


def _miser(game: Game) -> Move:
    """Play only when forced to, keep the wilds, and heap up one discard pile."""
    discards = [move for move in game.legal_moves() if isinstance(move, Discard)]
    return max(discards, key=lambda move: move.card, default=game.legal_moves()[-1])


def _quitter(game: Game) -> Move | None:
    """Play eagerly, but have seat 1 forfeit once every seat has had a turn."""
    quits = game.seat == 1 and game.turns > game.rules.players
    return None if quits else eager(game)


@dataclass(frozen=True)
class Search:
    """A recipe for finding one kind of position: how to play, and how to score positions."""

    policy: Policy
    # 0 means that the position is useless. The search stops at 1, or else takes the best position
    # that it saw.
    merit: Callable[[Transcript], float]
    applies: Callable[[Rules], bool] = lambda _: True


def find(search: Search, rules: Rules, seed: str, label: str) -> Transcript | None:
    """Return a game that stands at the best position that the search finds, or None.

    Searches with different labels get different game ids and cards.
    """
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
    """Return the deal that has the best position, and how many actions lead to it."""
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


@dataclass(frozen=True)
class Question:
    """A move request to send to the bot, with the game by which to judge its reply."""

    body: bytes
    game: Game  # as it stands at the request


def question(transcript: Transcript, limits: Limits, fault: LastFault | None = None) -> Question:
    """Return the question for the seat to play."""
    request = transcript.move_request(limits.move_ms, limits.bank_ms, fault)
    return Question(msgspec.json.encode(request), transcript.game.copy())


def _once(transcript: Transcript, limits: Limits) -> Iterator[Question]:
    yield question(transcript, limits)


def _twice(transcript: Transcript, limits: Limits) -> Iterator[Question]:
    yield from [question(transcript, limits)] * 2


def _with_unknown_fields(transcript: Transcript, limits: Limits) -> Iterator[Question]:
    plain = question(transcript, limits)
    request = msgspec.json.decode(plain.body)
    for part in (request, request["rules"], *request["players"]):
        part["added_later"] = {"note": "ignore this", "values": [1.5, None, True]}
    yield Question(msgspec.json.encode(request), plain.game)


def _then_a_fault(transcript: Transcript, limits: Limits) -> Iterator[Question]:
    """Yield a request, and then that seat's next request as if the first reply had been a fault."""
    game, seat, step = transcript.game, transcript.game.seat, transcript.game.step
    yield question(transcript, limits)
    while game.outcome is None:
        transcript.apply(eager(game))
        if game.seat == seat and len(game.legal_moves()) > 1:
            detail = "the check made this fault up: nothing was wrong with the reply"
            yield question(transcript, limits, LastFault("unreachable", detail, step, 1))
            return


@dataclass(frozen=True)
class Probe:
    """A step of the check that sends the bot single requests from one kind of position."""

    name: str
    title: str
    fix: str  # the advice for a bot that fails it
    searches: tuple[Search, ...]
    script: Callable[[Transcript, Limits], Iterator[Question]] = _once  # what to ask of a position
    style: Style | None = None  # the style of turn that this step tests, if any

    def questions(self, variants: Sequence[Rules], seed: str, limits: Limits) -> list[Question]:
        """Return the step's requests, for each variant in which its position arises."""
        found = [
            find(search, rules, seed, f"{self.name} {number}")
            for rules in variants
            for number, search in enumerate(self.searches)
        ]
        return [each for game in found if game for each in self.script(game, limits)]


FIRST_MOVE = Probe(
    "first-move",
    "The first move of a game",
    'Answer a POST with status 200 and {"move": MOVE}, where MOVE is one of legal_moves.',
    (OPENING,),
)
PROBES = (
    Probe(
        "junior-stacks",
        "Junior Level 1: stacks, no hand",
        "In the stacks style the hand is empty, and you must play from your stock or discards.",
        (STACKS,),
        style="stacks",
    ),
    Probe(
        "junior-discard-all",
        "Junior Level 2: amid the discards",
        "In the discard-all style the turn goes on after a discard, with only discards legal.",
        (DISCARD_ALL,),
        style="discard-all",
    ),
    Probe(
        "empty-hand",
        "An empty hand",
        'With no cards in hand there is nothing to discard: play, or end the turn with "pass".',
        (EMPTY_HAND,),
    ),
    Probe(
        "hand-of-wilds",
        "A hand of wilds",
        "A wild is 0, which many languages treat as false. With only wilds, play or discard one.",
        (HAND_OF_WILDS,),
    ),
    Probe(
        "wild-stock",
        "A wild on the stock",
        "A stock_top of 0 is a wild, not an empty stock. It goes on any building pile.",
        (WILD_STOCK,),
    ),
    Probe(
        "nothing-to-draw",
        "Nothing to draw",
        "Allow for a draw_size of 0, and for a hand that is short of cards.",
        (NOTHING_TO_DRAW,),
    ),
    Probe(
        "last-stock-card",
        "The last stock card",
        "Allow for a stock_size of 1: playing that card ends the game.",
        (LAST_STOCK_CARD,),
    ),
    Probe(
        "deep-piles",
        "Deep discard piles",
        "Read the whole request, however long, and put a bound on any search through the piles.",
        (DEEP_PILES,),
    ),
    Probe(
        "every-seat",
        "Every seat of the table",
        "You are players[seat], and the next seat is (seat + 1) % len(players).",
        EVERY_SEAT,
    ),
    Probe(
        "seat-out",
        "A seat that is out",
        'A seat that forfeited stays in players, with "out": true, and its turns are skipped.',
        (SEAT_OUT,),
    ),
    Probe(
        "unknown-field",
        "An unknown extra field",
        "Ignore fields that you do not know: later versions of the protocol may add some.",
        (MIDGAME,),
        _with_unknown_fields,
    ),
    Probe(
        "resent-request",
        "A resent request",
        "The same game and step can come twice. Answer from the request, not from memory.",
        (MIDGAME,),
        _twice,
    ),
    Probe(
        "after-a-fault",
        "The request after a fault",
        "Allow for a last_fault that is not null, and for a move that the referee made for you.",
        (OPENING,),
        _then_a_fault,
    ),
)
