"""The steps that send single requests, and the requests that each sends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from arena.bots.entrant import Limits
from arena.checks import positions
from arena.checks.positions import Search, eager, find
from arena.protocol.messages import LastFault
from arena.protocol.transcript import Transcript
from arena.rules import Game, Rules
from arena.rules.variants import Style


@dataclass(frozen=True)
class Question:
    body: bytes
    game: Game  # as it stands at the request, to judge the reply by


def question(transcript: Transcript, limits: Limits, fault: LastFault | None = None) -> Question:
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
    """The next request of a seat for which the referee had to stand in."""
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
    name: str
    title: str
    fix: str
    searches: tuple[Search, ...]
    script: Callable[[Transcript, Limits], Iterator[Question]] = _once
    style: Style | None = None  # the style that this step is about

    def questions(self, variants: Sequence[Rules], seed: str, limits: Limits) -> list[Question]:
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
    (positions.OPENING,),
)
PROBES = (
    Probe(
        "junior-stacks",
        "Junior Level 1: stacks, no hand",
        "In the stacks style the hand is empty, and you must play from your stock or discards.",
        (positions.STACKS,),
        style="stacks",
    ),
    Probe(
        "junior-discard-all",
        "Junior Level 2: amid the discards",
        "In the discard-all style the turn goes on after a discard, with only discards legal.",
        (positions.DISCARD_ALL,),
        style="discard-all",
    ),
    Probe(
        "empty-hand",
        "An empty hand",
        'With no cards in hand there is nothing to discard: play, or end the turn with "pass".',
        (positions.EMPTY_HAND,),
    ),
    Probe(
        "hand-of-wilds",
        "A hand of wilds",
        "A wild is 0, which many languages treat as false. With only wilds, play or discard one.",
        (positions.HAND_OF_WILDS,),
    ),
    Probe(
        "wild-stock",
        "A wild on the stock",
        "A stock_top of 0 is a wild, not an empty stock. It goes on any building pile.",
        (positions.WILD_STOCK,),
    ),
    Probe(
        "nothing-to-draw",
        "Nothing to draw",
        "Allow for a draw_size of 0, and for a hand that is short of cards.",
        (positions.NOTHING_TO_DRAW,),
    ),
    Probe(
        "last-stock-card",
        "The last stock card",
        "Allow for a stock_size of 1: playing that card ends the game.",
        (positions.LAST_STOCK_CARD,),
    ),
    Probe(
        "deep-piles",
        "Deep discard piles",
        "Read the whole request, however long, and put a bound on any search through the piles.",
        (positions.DEEP_PILES,),
    ),
    Probe(
        "every-seat",
        "Every seat of the table",
        "You are players[seat], and the next seat is (seat + 1) % len(players).",
        positions.EVERY_SEAT,
    ),
    Probe(
        "seat-out",
        "A seat that is out",
        'A seat that forfeited stays in players, with "out": true, and its turns are skipped.',
        (positions.SEAT_OUT,),
    ),
    Probe(
        "unknown-field",
        "An unknown extra field",
        "Ignore fields that you do not know: later versions of the protocol may add some.",
        (positions.MIDGAME,),
        _with_unknown_fields,
    ),
    Probe(
        "resent-request",
        "A resent request",
        "The same game and step can come twice. Answer from the request, not from memory.",
        (positions.MIDGAME,),
        _twice,
    ),
    Probe(
        "after-a-fault",
        "The request after a fault",
        "Allow for a last_fault that is not null, and for a move that the referee made for you.",
        (positions.OPENING,),
        _then_a_fault,
    ),
)
