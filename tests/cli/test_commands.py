"""The commands as people meet them."""

import json
import os
import subprocess
import sys

import pytest

import arena as public
from arena.config.model import Tournament
from arena.storage.results_writer import EVIDENCE_PER_BOT
from tests.support.cup import Cup, arena
from tests.support.raw_bot import http
from tests.support.tools import require


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from arena.cli import main; main(['--help'], standalone_mode=False);"
        "print(sorted({'numpy', 'flask', 'dask', 'trio', 'httpx'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "verify" in output
    assert output.endswith("[]\n")


def test_every_listed_command_has_help():
    from arena.cli import _COMMANDS

    assert {name: arena(name, "--help").exit_code for name in _COMMANDS} == dict.fromkeys(
        _COMMANDS, 0
    )


@pytest.mark.slow
def test_the_demo_plays_every_preset_without_a_fault(tmp_path, monkeypatch):
    """With fewer games and reviews. CI plays the whole demo, from the wheel."""
    smaller = {"games": 2, "review_moves": 200}
    monkeypatch.setattr("arena.cli.run.Tournament", lambda **keys: Tournament(**keys | smaller))
    demo = Cup(tmp_path)
    result = arena("demo", "--out", demo.out)
    assert result.exit_code == 0
    assert str(demo.out / "index.html") in result.stdout
    assert {"classic", "junior-1", "junior-2"} < set(demo.board["variants"])
    assert {len(game["seats"]) for game in demo.games} == {2, 4}
    assert not any(game["faults"] for game in demo.games)
    demo.assert_verifies()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "missing.toml"], "missing.toml"),
        (["run", "FILE", "--workers", "0"], "--workers must be from 1"),
        (["run", "FILE", "--workers", "2", "--dask", "tcp://127.0.0.1:1"], "leave out --workers"),
        (["leaderboard", "FILE", "--variant", "tinny"], 'Did you mean "tiny"?'),
        (["faults", "FILE", "--bot", "oters"], 'Did you mean "otters"?'),
        (["replay", "FILE", "abc"], 'has no game "abc"'),
        (["redo", "FILE", "--reason", "x"], "either --bot or --game"),
        (["redo", "FILE", "--bot", "otters", "--reason", " "], "--reason is published"),
        (["redo", "FILE", "--bot", "otters", "--reason", "x"], "no games yet"),
    ],
)
def test_bad_usage_gets_one_message_and_exit_2(cup, steady, arguments, words):
    cup.write({"otters": steady.url, "owls": steady.url})
    result = arena(*[cup.path if each == "FILE" else each for each in arguments])
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
    assert not cup.store.exists()


def test_faults_can_be_read_resent_and_replayed(cup, steady, serve_bot, monkeypatch):
    require("curl")
    monkeypatch.setenv("TEAM_TOKEN", "very-private")
    rude = serve_bot(lambda _: http(b"\x1b[2J'$(touch hacked)"))
    bots = {"rude\x1b'$(touch hacked)": {"url": rude.url + "a'b?c=[1]", "token_env": "TEAM_TOKEN"}}
    variant = "it's $(touch hacked)"
    tables = f'[variant."{variant}"]\nbase = "short"\n'
    cup.write(bots | {"steady": steady.url}, games=40, variants=[variant], tables=tables).run()
    assert cup.row(*bots)["faults"]["bad_reply"] == 120
    assert arena("faults", cup.path, "--bot", "steady").stdout == "No faults.\n"
    listed = arena("faults", cup.path).stdout
    assert listed.count("resend:") == EVIDENCE_PER_BOT
    assert "the body is not JSON" in listed
    assert "reply:   \\x1b[2J" in listed
    assert "\x1b" not in listed
    assert "very-private" not in listed

    heading, _, request, _, resend = listed.strip().splitlines()[-5:]
    command = resend.removeprefix("  resend:")
    subprocess.run(
        command, shell=True, check=True, cwd=cup.folder, env=os.environ | {"no_proxy": "*"}
    )
    resent = rude.requests[-1]
    assert resent.json == json.loads(request.removeprefix("  request:"))
    assert (resent.target, resent.headers["authorization"]) == ("/a'b?c=[1]", "Bearer very-private")
    assert not (cup.folder / "hacked").exists()

    of_one_game = arena("faults", cup.path, "--bot", "RUDE", "--game", resent.json["game"])
    assert of_one_game.stdout.count("resend:") == 3
    assert of_one_game.stderr.endswith(": 3 bad_reply\n")

    story = arena("replay", cup.path, resent.json["game"]).stdout
    assert resent.json["game"] in heading
    assert "FAULT, strike 3: bad_reply: the body is not JSON" in story
    assert story.count("(made by the referee)") == 2
    assert "steady wins" in story
    assert "\x1b" not in story


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_the_time_remaining(cup, steady):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with cup.write({"a": steady.url, "b": steady.url}).start(stderr=terminal) as run:
        run.communicate()
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen), os.close(terminal)
    assert "4/4 games, 00:00 remaining" in shown


def test_the_python_api(cup, steady):
    cup.write({"a": steady.url, "b": steady.url}, name="Api Cup")
    assert public.read_leaderboard(cup.path).games_played == 0
    tournament = public.load_tournament(str(cup.path))
    board = public.run_tournament(tournament)
    assert (tournament.name, board.finished, board.overall[0].games) == ("Api Cup", True, 4)
    assert public.read_leaderboard(tournament) == board
    assert all(getattr(public, name) for name in public.__all__)
    with pytest.raises(public.ArenaError, match=r"nowhere\.toml"):
        public.run_tournament(cup.folder / "nowhere.toml")


@pytest.mark.slow
def test_a_comparison_of_samples_needs_neither_numpy_nor_http():
    code = (
        "import sys, arena.cli\n"
        "try: arena.cli.main('compare sample:random sample:random --max-games 2'.split())\n"
        "finally: print(sorted({'numpy', 'httpx', 'tqdm'} & set(sys.modules)))"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "2 games of classic" in ended.stdout and ended.stdout.endswith("[]\n"), ended


def test_a_run_leaves_numpy_and_the_pages_to_its_publisher():
    code = "import sys, arena.cli.run; print(sorted({'numpy', 'jinja2'} & set(sys.modules)))"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stdout == "[]\n", ended.stderr
