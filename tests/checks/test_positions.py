"""The awkward positions are what their steps say they are."""

import json

import pytest
from hypothesis import given

from arena.bots.entrant import Limits
from arena.checks.probes import FIRST_MOVE, PROBES
from arena.rules import PRESETS, custom_rules
from tests.support.strategies import seeded, variants

EVERY_VARIANT = (*PRESETS.values(), custom_rules("six-seats", "classic", players=6))
BY_NAME = {probe.name: probe for probe in (FIRST_MOVE, *PROBES)}


def requests(name, rules=EVERY_VARIANT):
    return [json.loads(each.body) for each in BY_NAME[name].questions(rules, "check", Limits())]


def assert_legal(question):
    game = question.game
    piles = [*game.stocks, *game.hands, *game.building, game.draw_pile]
    piles += [pile for seat in game.discards for pile in seat]
    piles += [[card] * count for card, count in enumerate(game.set_aside)]
    assert sorted(card for pile in piles for card in pile) == game.rules.deck()
    assert len(json.loads(question.body)["legal_moves"]) == len(game.legal_moves()) >= 2


@pytest.mark.parametrize("name", BY_NAME)
def test_every_step_has_legal_positions_with_a_choice(name):
    questions = BY_NAME[name].questions(EVERY_VARIANT, "check", Limits())
    assert questions
    for question in questions:
        assert_legal(question)


@seeded(8)
@given(variants())
def test_any_variant_gets_only_legal_positions_of_its_own(rules):
    for probe in BY_NAME.values():
        for question in probe.questions([rules], "any", Limits()):
            assert question.game.rules == rules
            assert_legal(question)


def test_classic_reaches_the_extremes():
    def only(name):
        (request,) = requests(name, [PRESETS["classic"]])
        return request, request["players"][request["seat"]]

    assert only("empty-hand")[0]["hand"] == []
    assert only("hand-of-wilds")[0]["hand"] == [0] * 5
    request, _ = only("nothing-to-draw")
    assert (request["draw_size"], sum(request["set_aside"])) == (0, 0)
    assert 0 < len(request["hand"]) < 5
    request, me = only("last-stock-card")
    assert (me["stock_size"], request["legal_moves"][0]["from"]) == (1, "stock")
    request, me = only("deep-piles")
    assert max(map(len, me["discards"])) > 30
    assert len(request["history"]) == request["step"]


def test_every_seat_of_six_is_asked():
    assert [each["seat"] for each in requests("every-seat", EVERY_VARIANT[-1:])] == [*range(6)]


@pytest.mark.parametrize("name", ["seat-out", "junior-stacks", "junior-discard-all"])
def test_what_cannot_arise_is_not_sent(name):
    assert requests(name, [PRESETS["classic"]]) == []
