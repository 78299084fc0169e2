"""Bots, scripts and Python code that were written for release 0.1."""

import shutil

import pytest

from arena.rules import PRESETS, Game
from tests.compatibility import python_api, scenes
from tests.compatibility.released import FIXTURES, assert_kept, released
from tests.support.cup import arena
from tests.support.raw_bot import refusing_url
from tests.support.tools import require

NAMES = released("names.json")
_ONLY_RETURNED = ("arena.Leaderboard", "arena.Row")


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_a_released_starter_passes_the_check(tmp_path, language):
    if language == "javascript":
        require("node")
    folder = shutil.copytree(FIXTURES / "starters" / language, tmp_path / "bot")
    result = arena("check", folder, "--variant", "short", "--games", 1, "--move-ms", 30_000)
    assert result.exit_code == 0, result.output


def test_the_public_names_keep_their_signatures():
    assert_kept(NAMES, python_api.public_names())


def test_no_call_needs_a_new_argument():
    def required(described):
        return {
            name
            for name, each in described.get("parameters", {}).items()
            if "default" not in each and not each["kind"].startswith("VAR_")
        }

    now = python_api.public_names()
    for name in NAMES.keys() - _ONLY_RETURNED:
        assert required(now[name]) <= required(NAMES[name]), name
        for member, then in NAMES[name].get("attributes", {}).items():
            assert required(now[name]["attributes"][member]) <= required(then), (name, member)


def test_a_game_keeps_its_documented_attributes():
    game = Game(PRESETS["short"], b"key")
    names = "outcome rules seat step turns stocks hands discards out building draw_pile set_aside"
    assert [name for name in names.split() if not hasattr(game, name)] == []


def test_the_commands_keep_their_flags_and_arguments():
    assert_kept(released("commands.json"), scenes.commands(arena))


def test_bad_input_exits_with_2(cup):
    cup.path.write_text("gmaes = 2")
    for words in (
        ["run", cup.path],
        ["run", cup.folder / "missing.toml"],
        ["run", cup.path, "--no-such-flag"],
        ["leaderboard", cup.path],
        ["check", "sample:nobody"],
        ["compare", "sample:greedy", "sample:nobody"],
        ["no-such-command"],
    ):
        assert arena(*words).exit_code == 2, words


def test_an_absent_bot_leaves_a_run_unfinished_and_fails_a_check(cup):
    with refusing_url() as url:
        cup.write({"a": url, "b": url}, limits={"startup_s": 0.2}).run(expect=3)
        assert arena("check", url, "--variant", "short", "--startup-s", 0.2).exit_code == 1
