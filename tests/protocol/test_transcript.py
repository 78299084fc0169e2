"""What each seat is sent, as it goes over the wire."""

import random

import msgspec
from hypothesis import given

from arena.protocol.messages import LastFault, MoveRequest
from arena.protocol.transcript import Transcript
from arena.rules import WILD, Discard, Game
from tests.rules.positions import from_discard, from_stock, position
from tests.support.strategies import random_play, seeded, seeds, variants


def wire(message):
    return msgspec.json.decode(msgspec.json.encode(message))


def test_a_move_request_has_exactly_these_fields():
    game = position(
        stock=[3, 9], hand=[7], discards=[[5, 2]], building=[[WILD]], other_stocks=[[1, 1, 6]],
        other_hand=[4, 4], draw=[8] * 6, set_aside=[WILD, 12, 12], building_piles=2,
        discard_piles=1,
    )  # fmt: skip
    fault = LastFault(kind="timeout", detail="too slow", step=0, elapsed_ms=4001)
    assert wire(Transcript(game, "9f2c").move_request(1000, 250, fault)) == {
        "protocol": 1,
        "type": "move",
        "game": "9f2c",
        "step": 0,
        "move_ms": 1000,
        "bank_ms": 250,
        "rules": {
            "name": "classic",
            "top": 12,
            "copies": 12,
            "wilds": 18,
            "stock": 30,
            "hand": 5,
            "discard_piles": 1,
            "style": "discard-one",
            "must_play": False,
            "players": 2,
            "building_piles": 2,
            "stock_first": False,
            "max_turns": 1000,
        },
        "seat": 0,
        "hand": [7],
        "building": [[0], []],
        "players": [
            {"stock_size": 2, "stock_top": 9, "hand_size": 1, "discards": [[5, 2]], "out": False},
            {"stock_size": 3, "stock_top": 6, "hand_size": 2, "discards": [[]], "out": False},
        ],
        "draw_size": 6,
        "set_aside": [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2],
        "history": [],
        "last_fault": {"kind": "timeout", "detail": "too slow", "step": 0, "elapsed_ms": 4001},
        "legal_moves": [
            {"action": "play", "from": "discard", "from_pile": 0, "card": 2, "pile": 0},
            {"action": "discard", "card": 7, "pile": 0},
        ],
    }


def test_game_over_has_exactly_these_fields():
    game = position(hand=[7], discards=[[1]], other_stocks=[[2]])
    transcript = Transcript(game, "9f2c")
    for move in (from_discard(0, 1, 0), Discard(7, 3), from_stock(2, 0)):
        transcript.apply(move)
    assert wire(transcript.game_over(0)) == {
        "protocol": 1,
        "type": "game_over",
        "game": "9f2c",
        "seat": 0,
        "ending": "stock_empty",
        "winners": [1],
        "stock_sizes": [2, 0],
        "history": [
            {"action": "play", "from": "discard", "from_pile": 0, "card": 1, "pile": 0, "seat": 0},
            {"action": "discard", "card": 7, "pile": 3, "seat": 0},
            {"action": "play", "from": "stock", "card": 2, "pile": 0, "seat": 1},
        ],
        "last_fault": None,
    }


@seeded(50)
@given(variants(), seeds)
def test_each_seat_hears_every_move_once_and_in_order_however_seldom_it_is_asked(rules, seed):
    transcript, rng = Transcript(Game(rules, b"key"), "id"), random.Random(seed)
    made, heard = [], [[] for _ in range(rules.players)]

    def ask_or_not(game, move):
        if rng.random() < 0.4:
            request = wire(transcript.move_request(1000, 0))
            heard[game.seat] += request["history"]
            assert request["step"] == len(made) == len(heard[game.seat])
            assert request["hand"] == sorted(request["hand"])
        made.append(wire(move) | {"seat": game.seat})
        transcript.apply(move)

    list(random_play(rules, seed, apply=ask_or_not, game=transcript.game))
    for seat in range(rules.players):
        assert heard[seat] + wire(transcript.game_over(seat))["history"] == made


def test_a_request_is_not_changed_by_later_moves_and_decodes_to_itself():
    transcript = Transcript(position(hand=[7, 12], building=[11], discards=[[1]]), "id")
    transcript.apply(from_discard(0, 1, 1))
    request = transcript.move_request(1000, 0)
    sent = msgspec.json.encode(request)
    while transcript.game.seat == 0:
        transcript.apply(transcript.game.legal_moves()[0])
    assert msgspec.json.decode(sent, type=MoveRequest) == request
