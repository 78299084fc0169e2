import json
from importlib.resources import files

import msgspec
import pytest
from hypothesis import given
from jsonschema import Draft202012Validator

from arena.protocol.messages import LastFault
from arena.protocol.schema import json_schema
from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game
from tests.support.strategies import random_play, seeded, seeds, variants

SCHEMA = json.loads(files("arena.protocol").joinpath("schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)
PASS = {"action": "pass"}


def wire(message):
    return json.loads(msgspec.json.encode(message))


def test_the_shipped_schema_is_up_to_date():
    Draft202012Validator.check_schema(SCHEMA)
    assert json_schema() == SCHEMA, "python -m arena.protocol.schema > arena/protocol/schema.json"


@seeded(20)
@given(variants(), seeds)
def test_the_messages_of_any_game_validate(rules, seed):
    transcript = Transcript(Game(rules, b"key"), "id")

    def send_and_apply(game, move):
        request = transcript.move_request(1000, 3000)
        if game.step in (0, 9, 40):
            VALIDATOR.validate(wire(request))
            VALIDATOR.validate({"move": wire(move)})
        transcript.apply(move)

    list(random_play(rules, seed, apply=send_and_apply, game=transcript.game))
    VALIDATOR.validate(wire(transcript.game_over(0, LastFault("timeout", "too slow", 3, 4001))))


def test_a_request_needs_each_of_its_fields_and_may_have_more():
    request = wire(Transcript(Game(PRESETS["junior-1"], b"key"), "id").move_request(1000, 0))
    assert VALIDATOR.is_valid(request | {"added_later": 1})
    for field in request.keys() - {"type"}:
        assert not VALIDATOR.is_valid({key: request[key] for key in request.keys() - {field}}), (
            field
        )


@pytest.mark.parametrize(
    ("message", "valid"),
    [
        ({"move": 0}, True),
        ({"moves": [PASS, PASS]}, True),
        ({}, True),
        ({"protocol": 1, "version": "2", "concurrency": 4, "game_over": True}, True),
        ({"concurrency": 0}, False),
        ({"move": "0"}, False),
        ({"moves": []}, False),
        ({"move": 0, "moves": [PASS]}, False),
        ({"move": {"action": "draw"}}, False),
        ({"move": {"action": "play", "from": "discard", "card": 1, "pile": 0}}, False),
    ],
)
def test_replies_and_hellos(message, valid):
    assert VALIDATOR.is_valid(message) == valid
