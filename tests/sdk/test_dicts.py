"""A starter's `choose` reads dicts, and can take up the SDK a step at a time."""

import copy
import json
import runpy
from pathlib import Path

import msgspec
import numpy as np
import pytest

from arena.rules import IllegalMove
from arena.sdk import Turn, deal, make_app, play_game, unseen_cards
from tests.support.cup import arena

RELEASED = Path(__file__).parents[1] / "fixtures/release-0.1/starters/python/bot.py"


def views_of(bot, rules="short"):
    views = []
    play_game([lambda view: views.append(view) or bot(view)] * 2, rules, seed=1)
    return views


def sent(view):
    return json.loads(msgspec.json.encode(view))


@pytest.fixture
def starter(tmp_path):
    arena("new", tmp_path / "bot", "--lang", "python")
    return tmp_path / "bot/bot.py"


@pytest.mark.parametrize("rules", ["short", "junior-1", "junior-2"])
def test_a_starter_makes_the_moves_that_its_server_would(starter, rules):
    for file in (RELEASED, starter):
        bot = runpy.run_path(file)
        server = bot["app"].test_client()
        over_http = views_of(lambda view: server.post(json=sent(view)).json["move"], rules)  # noqa: B023
        assert views_of(bot["choose"], rules) == over_http


def test_a_view_reads_like_its_json():
    for view in views_of(lambda view: 0)[:20]:
        plain = sent(view)
        assert view["players"] == plain["players"]
        assert (view.get("type"), view.get("more", 5), "hand" in view) == ("move", 5, True)
        assert {**view} == dict(view.items()) == dict(copy.deepcopy(view)) == view.copy() == plain
        assert [dict(move) for move in view.legal_moves] == plain["legal_moves"]
        assert np.array(view.legal_moves).shape == (len(plain["legal_moves"]),)
        with pytest.raises(KeyError):
            view["more"]


def test_a_bot_may_change_its_view():
    def meddles(view):
        first = view["legal_moves"].pop(0)
        view["hand"].clear()
        view["note"] = 1
        assert (first in view["legal_moves"], dict(view)["hand"], view["note"]) == (False, [], 1)
        return first

    assert play_game([meddles] * 2, "short", seed=1) == play_game(
        [lambda _: 0] * 2, "short", seed=1
    )


def test_looking_ahead_takes_dicts():
    for view in views_of(lambda view: 0)[:20]:
        plain, move = sent(view), view.legal_moves[-1]
        assert unseen_cards(plain) == unseen_cards(view)
        later = Turn(plain).after(plain["legal_moves"][-1])
        assert (later.key, later.moves) == (Turn(view).after(move).key, (move,))
        game, twin = deal(plain, 1), deal(view, 1)
        game.apply(plain["legal_moves"][-1])
        twin.apply(move)
        assert (game.hands, game.discards) == (twin.hands, twin.discards)
    with pytest.raises(IllegalMove, match="no move"):
        game.apply({"action": "discard"})


def test_the_starters_server_and_the_sdks_send_a_turns_plan(starter):
    def plans(view):
        turn = Turn(view)
        while not turn.stop:
            turn = turn.after(turn.legal_moves[0])
        return turn.moves

    view = next(view for view in views_of(lambda view: 0) if len(plans(view)) > 1)
    answer = (bot := runpy.run_path(starter))["answer"]
    answer.__globals__["choose"] = plans
    as_dicts = make_app(lambda view: [dict(move) for move in plans(view)])
    for app in (bot["app"], as_dicts):
        assert app.test_client().post(json=sent(view)).json == {"moves": sent(plans(view))}
