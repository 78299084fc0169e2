"""Whole games over real sockets."""

import json
from pathlib import Path

import jsonschema
import pytest

import arena.protocol
from arena.bots.entrant import Limits
from arena.bots.http.transport import stock_transport
from arena.rules import PRESETS, Game, custom_rules
from arena.rules.notation import replay
from tests.support.raw_bot import RawBot, http
from tests.support.refereed import BRIEF, play, ready_bot

ILLEGAL = {"action": "discard", "card": 99, "pile": 0}
SCHEMA = json.loads(Path(arena.protocol.__file__).with_name("schema.json").read_text())


def erratic(request):
    """Plans, indexes and faults, all decided by the position."""
    step, legal = request.json["step"], request.json["legal_moves"]
    if step % 23 == 0:
        return http(status="500 Oops") if step % 2 else http(b"nonsense")
    if step % 17 == 0:
        return http({"moves": [legal[0], ILLEGAL]})
    return http({"move": legal[0] if step % 2 else 0})


@pytest.mark.parametrize("rules", [*PRESETS.values(), custom_rules("six", "short", players=6)])
@pytest.mark.slow
async def test_the_tuned_transport_and_httpxs_own_give_the_same_record(rules):
    limits = Limits(move_ms=30_000, strikes=5)
    with RawBot(erratic) as bot:
        seats = [bot.url] * rules.players
        tuned = await play(*seats, rules=rules, limits=limits)
        stock = await play(*seats, rules=rules, limits=limits, transport=stock_transport)
    assert tuned.result.faults
    assert (tuned.result, tuned.moves) == (stock.result, stock.moves)
    assert [(e.detail, e.reply) for e in tuned.evidence] == [
        (e.detail, e.reply) for e in stock.evidence
    ]
    game = Game(rules, b"key")
    list(replay(game, tuned.moves))
    assert game.outcome.winners == tuned.result.winners


async def test_real_traffic_fits_the_schema_and_history_tells_every_move_once():
    with RawBot(erratic) as bot:
        entered = ready_bot(bot.url, game_over=True)
        record = await play(
            entered, entered, rules=PRESETS["junior-2"], limits=Limits(30_000, 0, 99)
        )
    messages = [request.json for request in bot.requests]
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for message in messages:
        validator.validate(message)
    assert all(len(move["legal_moves"]) > 1 for move in bot.moves)
    for seat in (0, 1):
        own = [message for message in messages if message["seat"] == seat]
        assert sum(len(message["history"]) for message in own) == len(record.moves.split())
        assert (own[-1]["type"], own[-1]["winners"]) == ("game_over", list(record.result.winners))


async def test_a_fault_is_a_strike_and_the_third_forfeits(steady):
    down = []
    with RawBot(lambda _: http({"move": ILLEGAL})) as bot:
        record = await play(ready_bot(bot.url, game_over=True), steady.url, on_down=down.append)
    first, second, _ = bot.moves
    assert second["history"][0] == first["legal_moves"][0] | {"seat": 0}
    assert (first["last_fault"], second["last_fault"]["step"]) == (None, first["step"])
    assert (record.result.ending, record.result.forfeits) == ("forfeit", (0,))
    assert record.moves.endswith(" f")
    assert bot.requests[-1].json["last_fault"]["kind"] == "illegal_move"
    assert down == []  # it is wrong, not gone


async def test_a_forfeit_by_bad_statuses_reports_the_bot_as_down(steady):
    down = []
    with RawBot(lambda _: http(b"Bearer s3cret!", "503 Asleep")) as bot:
        sleeper = ready_bot(bot.url, "sleeper", token="s3cret")
        record = await play(sleeper, steady.url, on_down=down.append)
    assert down == ["sleeper"]
    assert record.evidence[0].reply == b"Bearer [token]!"


def playing_once(reply_to):
    """Answers with `reply_to` the first time that it can play, and otherwise the first move."""
    used = []

    def on_move(request):
        if used or request.json["legal_moves"][0]["action"] != "play":
            return http()
        used.append(request.json)
        return http(reply_to(request.json["legal_moves"]))

    return used, RawBot(on_move)


async def test_a_plans_earlier_moves_stand(steady):
    used, bot = playing_once(lambda legal: {"moves": [legal[0], ILLEGAL]})
    with bot:
        record = await play(bot.url, steady.url)
    ((fault,), (evidence,)) = record.result.faults, record.evidence
    assert evidence.step == fault.step == used[0]["step"] + 1
    assert evidence.detail.startswith("moves[1] of the plan: a 99 is not in your hand")


async def test_a_plans_shape_is_checked_before_any_move(steady):
    used, bot = playing_once(lambda legal: {"moves": [legal[0], {"action": "jump"}]})
    with bot:
        (fault,) = (await play(bot.url, steady.url)).result.faults
    assert (fault.kind, fault.step) == ("bad_reply", used[0]["step"])


async def test_what_is_left_of_a_plan_after_the_turn_is_ignored(steady):
    with RawBot(lambda r: http({"moves": [r.json["legal_moves"][-1], ILLEGAL]})) as bot:
        record = await play(bot.url, steady.url)
    assert not record.result.faults
    assert len(bot.moves) == BRIEF.max_turns // 2


async def test_the_others_play_on_without_an_absent_seat(steady):
    rules = custom_rules("three", "short", players=3)
    record = await play(None, steady.url, steady.url, rules=rules)
    assert (record.result.absent, record.result.forfeits) == ((0,), (0,))
    assert record.result.ending == "stock_empty"
    assert steady.moves[0]["players"][0]["out"]
