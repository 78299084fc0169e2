import json

import numpy as np
import pytest

from arena.rules import Discard, Pass, Play
from arena.sdk import make_app
from tests.support.served import FIRST_REQUEST, FIRST_VIEW

GAME_OVER = {
    "protocol": 1,
    "type": "game_over",
    "game": "abc",
    "seat": 1,
    "ending": "an ending of the future",
    "winners": [0],
    "stock_sizes": [0, 7],
    "history": [{"seat": 0, "action": "pass"}],
    "last_fault": None,
}


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("BOT_TOKEN", raising=False)


def client(bot=lambda view: 0, **options):
    return make_app(bot, **options).test_client()


def test_the_hello_has_the_protocols_defaults():
    expected = {"protocol": 1, "version": None, "concurrency": 1, "game_over": False}
    assert client().get("/").json == expected


def test_the_hello_tells_of_the_options():
    hello = client(version="v2", concurrency=8, on_game_over=print).get("/").json
    assert hello == {"protocol": 1, "version": "v2", "concurrency": 8, "game_over": True}


def test_the_bot_gets_the_typed_view_whatever_fields_are_added():
    views = []
    client(lambda view: views.append(view) or 0).post("/", json=FIRST_REQUEST | {"weather": 1})
    assert views == [FIRST_VIEW]


@pytest.mark.parametrize(
    ("choice", "reply"),
    [
        (2, {"move": 2}),
        (np.int64(2), {"move": 2}),
        (Pass(), {"move": {"action": "pass"}}),
        ([Discard(np.int8(9), 3)], {"move": {"action": "discard", "card": 9, "pile": 3}}),
        (
            (Play("discard", 4, 1, 2), Pass()),
            {
                "moves": [
                    {"action": "play", "from": "discard", "card": 4, "pile": 1, "from_pile": 2},
                    {"action": "pass"},
                ]
            },
        ),
    ],
)
def test_each_kind_of_choice_becomes_its_reply(choice, reply):
    assert client(lambda view: choice).post("/", json=FIRST_REQUEST).json == reply


@pytest.mark.parametrize("choice", [None, True, "pass", [], [0], {"move": 0}])
def test_anything_else_gets_a_500_that_says_what_to_return(choice):
    reply = client(lambda view: choice).post("/", json=FIRST_REQUEST)
    assert reply.status_code == 500
    assert "the bot returned" in reply.text


@pytest.mark.parametrize(
    "body",
    [b"", b"\xff", b"[]", b"{}", b"[" * 100_000, json.dumps(FIRST_REQUEST | {"hand": "x"})],
    ids=["empty", "binary", "list", "no type", "deep", "mistyped"],
)
def test_a_body_that_is_no_message_gets_a_400(body):
    assert client().post("/", data=body).status_code == 400


def test_a_message_type_of_the_future_is_acknowledged():
    reply = client(lambda view: 1 / 0).post("/", json={"type": "half_time"})
    assert (reply.status_code, reply.json) == (200, {})


def test_the_closing_message_goes_to_its_handler_and_not_to_the_bot():
    seen = []
    assert client(lambda view: 1 / 0).post("/", json=GAME_OVER).status_code == 200
    client(on_game_over=seen.append).post("/", json=GAME_OVER)
    assert [(each.game, each.winners, each.history[0].seat) for each in seen] == [("abc", [0], 0)]


@pytest.mark.parametrize(
    ("header", "status"),
    [("Bearer s3", 200), ("bearer s3", 200), ("Bearer s", 401), ("Basic s3", 401), ("é", 401)],
)
def test_the_token_is_checked(header, status):
    assert client(token="s3\n").get("/", headers={"Authorization": header}).status_code == status


def test_a_token_given_in_code_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "s3")
    assert client().get("/").status_code == 401
    assert client(token="").get("/").status_code == 200


@pytest.mark.parametrize("options", [{"bot": 3}, {"concurrency": 0}, {"version": 2}])
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(options))} must be"):
        client(**options)
