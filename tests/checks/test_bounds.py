"""The check ends, repeats itself, and goes nowhere that it should not."""

import sys
import textwrap
import threading

import psutil
import pytest
from msgspec.structs import replace

from arena.bots.entrant import Hosted, Launched, Limits
from arena.checks.model import StrengthFloor
from arena.rules import PRESETS
from arena.sdk.starters import write_starter
from tests.support.checked import ILLEGAL, check, named, scripted, step_of
from tests.support.raw_bot import refusing_url


def scored(bot):
    return [request for request in bot.requests if not request["game"].startswith("practice-")]


def test_the_same_seed_sends_the_same_requests():
    sent = []
    for seed in ("a", "a", "b"):
        with scripted() as bot:
            check(bot, seed=seed)
        sent.append(scored(bot))
    assert sent[0] == sent[1] != sent[2]


def test_a_bot_meets_only_the_chosen_rules_and_never_itself():
    with scripted() as bot:
        report = check(bot, variants=(PRESETS["junior-1"],), games=2)
    assert {request["rules"]["name"] for request in bot.requests} == {"junior-1"}
    assert {"hand-of-wilds", "seat-out", "junior-discard-all"} < set(named(report, "skipped"))
    seats = {(request["game"], request["seat"]) for request in bot.requests}
    assert len(seats) == len({game for game, _ in seats})


def test_games_are_played_side_by_side():
    with scripted(hello={"concurrency": 2}) as bot:
        check(bot, games=2)
    games = [request["game"] for request in bot.requests]
    one, other = list(dict.fromkeys(games))[-2:]
    assert games.index(other) < len(games) - 1 - games[::-1].index(one)


def test_a_server_of_one_connection_at_a_time_is_never_crowded():
    with scripted(hello={"game_over": True}, threads=False) as bot:
        floor = StrengthFloor(against=Hosted(name="itself", url=bot.url), min_score=0.5, games=2)
        report = check(bot, floors=(floor,), games=2)
    assert (report.passed, named(report, "warning"), report.score) == (True, [], 0.5)


@pytest.mark.slow
def test_a_hanging_bot_gets_one_scored_request():
    released = threading.Event()
    with scripted(lambda _: released.wait(60) and None) as bot:
        report = check(bot, limits=Limits(move_ms=50, bank_ms=0))
        released.set()
    assert step_of(report, "first-move").fault == "timeout"
    assert len({request["game"] for request in scored(bot)}) == 1


def test_a_bot_that_keeps_hanging_up_is_given_up():
    with scripted(lambda request: {"move": 0} if request["step"] == 0 else None) as bot:
        report = check(bot)
    assert len(named(report, "fail")) == 3
    assert report.steps[-1].detail == "the bot gave no reply in 3 steps"


def test_what_there_is_no_time_for_is_named():
    with scripted(hello={"concurrency": 2}) as bot:
        report = check(bot, time_limit_s=0)
    for name in ("deep-piles", "concurrency"):
        assert step_of(report, name).detail == "time ran out, as the bot is slow"
    assert named(report, "warning") == ["games-tiny"]
    assert len(scored(bot)) == 1


@pytest.mark.usefixtures("skipped_pauses")
def test_the_address_rule_holds():
    with scripted() as bot:
        entrant = Hosted(name="Otters", url=bot.url, trusted=False)
        report = check(entrant)
        assert (named(report, "fail"), bot.logins) == (["present"], set())
        assert check(replace(entrant, allow_networks=("127.0.0.1/32",))).passed


@pytest.mark.usefixtures("skipped_pauses")
def test_an_absent_opponent_is_named():
    with scripted() as bot, refusing_url() as url:
        floor = StrengthFloor(against=Hosted(name="night-owl", url=url), min_score=0)
        report = check(bot, floors=(floor,))
    assert "the opponent, night-owl, is absent" in step_of(report, "strength").detail


def test_the_floor_warns_of_an_opponents_faults_and_keeps_the_token_from_it():
    with scripted() as bot, scripted(lambda _: ILLEGAL) as opponent:
        floor = StrengthFloor(against=Hosted(name="o", url=opponent.url), min_score=0, games=2)
        report = check(Hosted(name="Otters", url=bot.url, token="ours"), floors=(floor,))
    assert (report.passed, named(report, "warning")) == (True, ["strength"])
    assert (bot.logins, opponent.logins) == ({"Bearer ours"}, {None})


@pytest.mark.slow
def test_a_crashed_bot_shows_its_last_words_and_is_started_again(tmp_path):
    write_starter(tmp_path, "python")
    crash = """
        if "added_later" in view:
            print("what is this, " + TOKEN, flush=True)
            os._exit(1)
    """
    source, line = (tmp_path / "bot.py").read_text(), '    moves = view["legal_moves"]\n'
    crash = textwrap.indent(textwrap.dedent(crash), "    ")
    (tmp_path / "bot.py").write_text(source.replace(line, crash + line))
    command = (sys.executable, str(tmp_path / "bot.py"))
    report = check(Launched(name="Otters", command=command, token="swordfish"))
    assert named(report, "fail") == ["unknown-field"]
    assert step_of(report, "unknown-field").log.splitlines()[0] == "what is this, [token]"
    assert step_of(report, "games-tiny").status == "pass"
    assert not [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == [*command]]
