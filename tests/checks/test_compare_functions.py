"""`arena compare` with FILE.py:FUNCTION, Ctrl-C and --out."""

import gzip
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from arena.formats import match
from arena.stats.sequential import log_likelihood_ratio
from tests.support.checked import scripted, tiny_cup
from tests.support.cup import arena

RELEASED = Path(__file__).parents[1] / "fixtures/release-0.1/starters/python"
FIRST = "def choose(view):\n    return 0\n"


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(new, old, *options, players=2, cup=None):
        cup = cup or tiny_cup(tmp_path, players)
        result = arena("compare", new, old, "--tournament", cup, "--json", "report.json", *options)
        assert result.exit_code != 2, result.output
        return result, json.loads(Path("report.json").read_text())

    return run


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def games_in(folder):
    games = map(
        json.loads, gzip.decompress(Path(folder, "games.jsonl.gz").read_bytes()).splitlines()
    )
    return [(game["number"], game["seats"], game["moves"]) for game in games]


@pytest.mark.slow
def test_a_starter_plays_the_same_games_as_over_http(compare):
    shutil.copytree(RELEASED, "starter")
    options = "--max-games", 20, "--out"
    _, slow = compare("starter", "sample:greedy", *options, "starter/slow", players=3)
    _, fast = compare("starter/bot.py:choose", "sample:greedy", *options, "fast", players=3)
    assert fast == slow | {"new": slow["new"] | {"bot": "starter/bot.py:choose"}}
    assert games_in("fast") == games_in("starter/slow")
    assert len(games_in("fast")) == 20
    assert arena("verify", "fast").exit_code == 0
    again, _ = compare("starter", "sample:greedy", *options, "starter/slow", players=3)
    assert "Going on from the 20 games" in again.stderr


@pytest.mark.slow
def test_a_close_comparison_takes_luck_out_in_batches_and_repeats(compare, monkeypatch):
    monkeypatch.setattr(match, "PLAIN_PAIRS", 2)
    monkeypatch.setattr(match, "BATCH_PAIRS", 2)
    write("bot.py", FIRST)
    write(
        "quick.toml",
        'variants = ["quick"]\n[variant.quick]\nbase = "short"\nstock = 5\n'
        "[limits]\nmove_ms = 20000\n" + '[[bots]]\nname = "a"\nsample = "greedy"\n'
        '[[bots]]\nname = "b"\nsample = "greedy"\n',
    )

    def run(new, old, games, *options):
        return compare(new, old, "--max-games", games, *options, cup="quick.toml")

    run("bot.py:choose", "sample:greedy", 8, "--out", "kept")
    result, report = run("bot.py:choose", "sample:greedy", 14, "--out", "kept")
    assert (report["games"], report["adjusted_pairs"], len(games_in("kept"))) == (14, 5, 14)
    assert report["llr"] != log_likelihood_ratio(report["pairs"], 0, 20)
    assert report["skill_low"] < report["skill"] < report["skill_high"]
    assert "With the luck of the last 10 games taken out" in result.stdout
    assert len(Path("kept.arena.compare/compare.arena.db.luck").read_text().split()) == 10
    with scripted(lambda _: {"move": 0}) as server:
        _, over_http = run(server.url, "sample:greedy", 14)
        _, plain = run(server.url, "sample:greedy", 6, "--no-luck")
    assert over_http | {"new": report["new"]} == report
    assert (plain["adjusted_pairs"], plain["skill"]) == (0, None)
    assert plain["llr"] == log_likelihood_ratio(plain["pairs"], 0, 20)


def test_files_of_one_name_do_not_clash_and_printing_does_no_harm(compare):
    for side, index in (("new", 0), ("old", -1)):
        write(f"{side}/lib/early.py", f"INDEX = {index}")
        write(f"{side}/late.py", f"INDEX = {index}")
        write(f"{side}/index.txt", str(index))
        write(
            f"{side}/bot.py",
            f"""import os
from lib import early
print("loading", flush=True)
def choose(view):
    import late
    print("thinking"), os.write(1, b"hard")
    assert early.INDEX == late.INDEX == int(open("index.txt").read()) == {index}
    return view["legal_moves"][early.INDEX]
""",
        )
    result, report = compare("new/bot.py:choose", "old/bot.py:choose", "--elo1", 200)
    assert (result.exit_code, report["score"]) == (0, 1)
    assert report["new"]["first_fault"] is report["old"]["first_fault"] is None


@pytest.mark.parametrize(
    ("line", "kind", "detail"),
    [
        ("1 / 0", "bad_reply", "ZeroDivisionError: division by zero (bot.py, line 4)"),
        ("sys.exit(3)", "bad_reply", "SystemExit: 3"),
        ("os._exit(0)", "unreachable", "ended its process"),
        ("sum(itertools.repeat(0))", "timeout", "did not return within 1500 ms"),  # holds the GIL
    ],
)
@pytest.mark.slow
def test_a_failure_is_one_fault_and_the_game_goes_on(compare, line, kind, detail):
    write("first.py", FIRST)
    at_its_first_move = "view.seat == 1 and view.step == len(view.history)"
    write(
        "bot.py",
        f"import itertools, os, sys\ndef choose(view):\n  if {at_its_first_move}:\n    {line}\n"
        "  return 0",
    )
    cup = tiny_cup(Path())
    if kind == "timeout":  # a short clock would only add false faults to the other cases
        write(cup, cup.read_text().replace("20000", "1500\nbank_ms = 0"))
    options = "--tournament", "cup.toml", "--max-games", 2, "--out", "out"
    result = arena("compare", "bot.py:choose", "first.py:choose", *options)
    assert f"faults: 1 {kind}. The first: " in result.stdout
    assert detail in result.stdout
    # The referee stands in with the first move, which the other bot makes in that seat too.
    (_, _, moves), (_, _, with_fault) = games_in("out")
    assert moves == with_fault
    assert arena("verify", "out").exit_code == 0


@pytest.mark.usefixtures("skipped_pauses")
def test_a_function_meets_a_server_which_may_go_down(compare):
    def goes_down(request):
        return {"move": 0} if len(old.requests) < 60 else (503, b"")

    write("bot.py", FIRST)
    with scripted(goes_down, {"version": "7"}, practice=True) as old:
        result, report = compare("bot.py:choose", old.url, "--startup-s", 30)
    assert (result.exit_code, report["old"]["version"], old.busiest) == (3, "7", 1)
    assert "status 503" in report["old"]["absent"]
    assert report["games"] > 0 == sum(report["old"]["faults"].values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bot.py:chose"], 'no function "chose". Did you mean "choose"?'),
        (["broken.py:choose"], "SyntaxError: invalid syntax (broken.py, line 2)"),
        (["bots.py:choose"], 'there is no file "bots.py"'),
        (["bot.py:choose", "--sandbox"], "outside the sandbox"),
        (["bot.py:choose", "--out", "cup"], "Give --out another folder"),
    ],
)
@pytest.mark.slow
def test_refusals(compare, arguments, message):
    write("bot.py", FIRST)
    write("broken.py", "\ndef def")
    write("cup/leaderboard.json", "{}")
    result = arena("compare", "sample:greedy", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.slow
def test_kept_games_are_resumed_until_a_bot_changes(compare):
    write("helper.py", "INDEX = 0")
    write("bot.py", "def choose(view):\n    import helper\n    return helper.INDEX")
    bots = "bot.py:choose", "sample:random", "--variant", "tiny", "--variant", "junior-1"
    compare(*bots, "--max-games", 6, "--out", "out")
    write("notes.py", "no bot reads this")
    result, resumed = compare(*bots, "--elo1", 300, "--out", "out")
    assert "Going on from the 6 games" in result.stderr
    assert resumed == compare(*bots, "--elo1", 300)[1]
    assert len(games_in("out")) == len([*Path("out/games").iterdir()]) == resumed["games"] > 6
    assert json.loads(Path("out/leaderboard.json").read_text())["finished"]
    assert arena("verify", "out").exit_code == 0

    write("helper.py", "INDEX = 1")
    result, _ = compare(*bots, "--max-games", 2, "--out", "out")
    assert "helper.py" in result.stderr
    assert "Starting over" in result.stderr
    assert len(games_in("out")) == len([*Path("out/games").iterdir()]) == 2
    assert arena("verify", "out").exit_code == 0


def test_a_server_has_changed_when_its_version_has(compare):
    with scripted(hello={"version": "1"}) as new, scripted() as old:
        compare(new.url, old.url, "--max-games", 2, "--out", "out")
        compare(new.url, old.url, "--max-games", 4, "--out", "out")
        assert sum(each["step"] == 0 and "-" not in each["game"] for each in new.requests) == 2
        new.hello["version"] = "2"
        result, _ = compare(new.url, old.url, "--max-games", 2, "--out", "out")
    assert "Changed since the games in out: NEW." in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("new", ["bot.py:choose", "sample:greedy"])
@pytest.mark.slow
def test_ctrl_c_prints_and_keeps_the_result_so_far(compare, new):
    write("bot.py", FIRST)
    options = (
        "--tournament",
        tiny_cup(Path()),
        "--elo1",
        "0.001",
        "--out",
        "out",
        "--json",
        "r.json",
    )
    with scripted() as old:
        command = [sys.executable, "-m", "arena", "compare", new, old.url, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            assert b"games: NEW scores" in run.stderr.readline()
            run.send_signal(signal.SIGINT)
            printed = run.communicate()[0].decode()
    report = json.loads(Path("r.json").read_text())
    assert (run.returncode, report["interrupted"]) == (130, True)
    assert f"{report['games']} games of tiny" in printed
    assert len(games_in("out")) == report["games"] > 0
    assert not json.loads(Path("out/leaderboard.json").read_text())["finished"]
    assert arena("verify", "out").exit_code == 0
