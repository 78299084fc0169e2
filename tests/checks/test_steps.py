"""Each step of the check has a bot that fails it, or is warned by it, and no other."""

import json
import threading
import time

import pytest

from arena.bots.entrant import Hosted, Limits
from arena.checks.model import StrengthFloor
from arena.checks.probes import PROBES
from arena.rules import PRESETS, custom_rules
from tests.support.checked import (
    ILLEGAL,
    PATIENT,
    TINY,
    check,
    first_move,
    named,
    never_plays,
    scripted,
    step_of,
)
from tests.support.cup import wait_until
from tests.support.raw_bot import refusing_url

VARIANTS = (
    custom_rules("six", "short", stock=2, players=6),
    custom_rules("level-1", "junior-1", stock=2),
    custom_rules("level-2", "junior-2", stock=2),
)


def me(request):
    return request["players"][request["seat"]]


def amid_discards(request):
    last = request["history"][-1]
    return (last["action"], last["seat"]) == ("discard", request["seat"])


# Games, and other steps, also meet these now and then. So the bot trips only in the step's own.
COMMON_TRIPS = {
    "empty-hand": lambda request: not request["hand"],
    "hand-of-wilds": lambda request: set(request["hand"]) == {0},
    "wild-stock": lambda request: me(request)["stock_top"] == 0,
    "nothing-to-draw": lambda request: request["draw_size"] == 0,
    "last-stock-card": lambda request: me(request)["stock_size"] == 1,
    "deep-piles": lambda request: max(map(len, me(request)["discards"])) > 15,
    "every-seat": lambda request: request["seat"] == 5,
    "junior-stacks": lambda request: request["rules"]["style"] == "stacks",
    "junior-discard-all": amid_discards,
}


def tripping_bot(probe):
    own = {json.loads(each.body)["game"] for each in probe.questions(VARIANTS, "check", PATIENT)}
    seen = []

    def trips(request):
        seen.append((request["game"], request["step"]))
        if probe.name in COMMON_TRIPS:
            return request["game"] in own and COMMON_TRIPS[probe.name](request)
        return {
            "seat-out": any(player["out"] for player in request["players"]),
            "unknown-field": len(request["rules"]) != 13,
            "resent-request": seen.count(seen[-1]) > 1,
            "after-a-fault": request["last_fault"] is not None,
        }[probe.name]

    return lambda request: ILLEGAL if trips(request) else first_move(request)


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.name)
def test_a_position_fails_with_its_request_and_its_fix(probe):
    with scripted(tripping_bot(probe)) as bot:
        report = check(bot, variants=VARIANTS)
    assert (named(report, "fail"), report.passed) == ([probe.name], False)
    step = step_of(report, probe.name)
    assert (step.fault, step.fix, json.loads(step.reply)) == ("illegal_move", probe.fix, ILLEGAL)
    assert json.loads(step.request) in bot.requests


def test_a_good_bot_passes_every_step_of_every_preset():
    with scripted(hello={"concurrency": 3, "game_over": True, "version": "2"}) as bot:
        report = check(bot, variants=())
    assert named(report, "pass") == [step.name for step in report.steps]
    assert {f"games-{name}" for name in PRESETS} < set(named(report, "pass"))
    assert (report.passed, report.version, report.concurrency) == (True, "2", 3)
    assert bot.busiest <= 3


def test_a_bot_that_needs_a_hand_is_told_so_and_nothing_else():
    def needs_a_hand(request):
        return {"move": 0} if request["rules"]["hand"] else (500, b"")

    with scripted(needs_a_hand) as bot:
        assert named(check(bot, variants=VARIANTS), "fail") == ["junior-stacks", "games-level-1"]


@pytest.mark.usefixtures("skipped_pauses")
def test_present():
    with refusing_url() as url:
        report = check(Hosted(name="Otters", url=url), limits=Limits(startup_s=1))
    assert named(report, "fail") == ["present"]
    assert {step.detail for step in report.steps[1:]} == {"the bot is not present"}


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ((500, b"oops"), "http_status"),
        ((200, b"<html>"), "bad_reply"),
        ({"move": 99}, "illegal_move"),
        ({"move": -1}, "illegal_move"),
        (None, "unreachable"),
    ],
)
def test_first_move(reply, kind):
    with scripted(lambda _: reply) as bot:
        report = check(bot)
    assert named(report, "fail") == ["first-move"]
    assert step_of(report, "first-move").fault == kind
    assert {step.detail for step in report.steps[3:]} == {"the first move failed"}


def test_a_plan_is_judged_to_the_end_of_the_turn_and_no_further():
    def overlong(request):
        last = request["legal_moves"][-1]
        return {"moves": [last, ILLEGAL["move"]] if last["action"] != "play" else [last]}

    def broken(request):
        return {"moves": [request["legal_moves"][-1], ILLEGAL["move"]]}

    with scripted(overlong) as bot:
        assert check(bot).passed
    with scripted(broken) as bot:
        report = check(bot, variants=VARIANTS[2:])
    assert "moves[1] of the plan" in step_of(report, "first-move").detail


@pytest.mark.parametrize("rules", VARIANTS, ids=lambda rules: rules.name)
def test_games(rules):
    def tires(request):
        asked = sum(each["game"] == request["game"] for each in bot.requests)
        return ILLEGAL if request["rules"]["name"] == rules.name and asked > 2 else {"move": 0}

    with scripted(tires) as bot:
        report = check(bot, variants=VARIANTS, games=4)
    assert named(report, "fail") == [f"games-{rules.name}"]
    assert json.loads(step_of(report, f"games-{rules.name}").request) in bot.requests


def test_game_over():
    confused = []

    def loses_its_head(request):
        if request["type"] == "game_over":
            confused.append(request)
            return {}
        return ILLEGAL if confused and confused.pop() else {"move": 0}

    with scripted(loses_its_head, {"game_over": True}) as bot:
        report = check(bot)
    assert named(report, "fail") == ["game-over"]


def test_game_over_only_warns_of_an_error_status():
    def assumes_a_move(request):
        return {"move": 0} if "legal_moves" in request else (500, b"KeyError")

    with scripted(assumes_a_move, {"game_over": True}) as bot:
        report = check(bot)
    assert (report.passed, named(report, "warning")) == (True, ["game-over"])


def test_concurrency():
    def shares_its_state(request):
        time.sleep(0.02)
        return ILLEGAL if bot.busy > 1 else {"move": 0}

    with scripted(shares_its_state, {"concurrency": 8}) as bot:
        assert named(check(bot, games=2), "fail") == ["concurrency"]


@pytest.mark.slow
def test_concurrency_warns_of_a_queue():
    one_at_a_time = threading.Lock()

    def queues(request):
        with one_at_a_time:
            time.sleep(0.1)
        return {"move": 0}

    with scripted(queues, {"concurrency": 4}) as bot:
        report = check(bot, variants=(custom_rules("one-turn", "short", max_turns=1),))
    assert (report.passed, named(report, "warning")) == (True, ["concurrency"])


def test_hello_warns_of_a_mistyped_field():
    with scripted(hello={"concurrency": "4"}) as bot:
        report = check(bot)
    assert (report.passed, named(report, "warning"), report.concurrency) == (True, ["hello"], 1)


def test_connection_warns_of_no_keep_alive():
    with scripted(protocol_version="HTTP/1.0") as bot:
        report = check(bot)
    assert (report.passed, named(report, "warning")) == (True, ["connection"])
    assert "closes the connection" in step_of(report, "connection").detail


def test_connection_warns_of_the_stall_of_http_server():
    def warning():
        step = step_of(check(bot, time_limit_s=0), "connection")
        return step.status == "warning" and step

    # The stall takes only 40 ms, which a busy machine can hide from one check.
    with scripted(disable_nagle_algorithm=False) as bot:
        step = wait_until(warning, timeout=60)
    assert "disable_nagle_algorithm" in step.fix
    assert "-Dsun.net.httpserver.nodelay=true" in step.fix
    assert "stalls" in step.detail


def test_latency_warns_of_a_move_that_needs_the_bank():
    def ponders_once(request):
        time.sleep(0.3 if "added_later" in request else 0)
        return {"move": 0}

    with scripted(ponders_once) as bot:
        report = check(bot, limits=Limits(move_ms=100, bank_ms=60_000))
    assert (report.passed, named(report, "warning")) == (True, ["latency"])


@pytest.mark.parametrize(
    ("script", "rival", "failed"),
    [(never_plays, first_move, ["strength"]), (first_move, never_plays, [])],
)
def test_strength(script, rival, failed):
    with scripted(script) as bot, scripted(rival) as opponent:
        floor = StrengthFloor(against=Hosted(name="o", url=opponent.url), min_score=0.5, games=4)
        report = check(bot, floors=(floor,), variants=(TINY,))
    assert named(report, "fail") == failed
    assert (report.score < 0.5) == bool(failed)
    assert len({r["game"] for r in opponent.requests if "practice" not in r["game"]}) == 4
