"""[sandbox], `build`, and the folders that the sandbox refuses."""

import sys
from pathlib import Path

import pytest

from arena.checks.arguments import read_conditions
from arena.sandbox.runtimes import runtime_holding, runtimes
from arena.sandbox.spec import Sandbox, require_sandbox
from arena.tournament.loading import load_tournament
from arena.tournament.registration import file_has_name, uploaded_entrant
from tests.support.cup import TRUSTED, Cup, arena
from tests.support.sandboxed import write_bot
from tests.support.season import write_season
from tests.support.tools import symlink

DIRS = 'bot_dirs = "bots/**"\n'
COMMAND = 'command = "./bot"'


def listed(name, cwd):
    return f'[[bots]]\nname = "{name}"\n{COMMAND}\ncwd = "{cwd}"\n'


def test_the_table_holds_every_launched_bot(folder):
    folder.write("bots/a/bot.toml", f'{COMMAND}\nbuild = "make bot"')
    folder.write("b/bot", "")
    cup = folder.read(DIRS + "[sandbox]\nmemory_mb = 64\n" + listed("b", "b"))
    b, _, _, a = cup.bots
    assert cup.sandbox == a.sandbox == b.sandbox == Sandbox(memory_mb=64)
    assert (a.build, b.build, cup.warnings) == (("make", "bot"), None, ())
    assert folder.read("[sandbox]").sandbox == Sandbox(512, 256, 512, 300, False)


@pytest.mark.parametrize(
    ("table", "of_folder", "of_command"),
    [
        ("", Sandbox(), None),
        ("[sandbox]\n", Sandbox(), Sandbox()),
        ("[sandbox]\nenabled = false\n", None, None),
    ],
)
def test_folders_are_sandboxed_unless_they_are_trusted(folder, table, of_folder, of_command):
    bot = folder.write("bots/a/bot.toml", COMMAND).parent
    own = folder.write("b/bot.toml", COMMAND).parent
    folder.write("bots/hosted/bot.toml", 'url = "http://127.0.0.1:9"')
    cup = folder.read(DIRS + table + listed("b", "b"))
    b, _, _, a, hosted = cup.bots
    assert (a.sandbox, b.sandbox, hosted.trusted) == (of_folder, of_command, of_folder is None)
    # A pattern that finds nothing must not hide the folders of another.
    cup.path.write_text('bot_dirs = ["typo", "bots/*"]\n' + table)
    conditions = read_conditions(cup.path, (), None, None)
    symlink(link := folder.path / "link", bot)
    sandboxed = [conditions.sandboxes(each) for each in (bot, link, own)]
    assert sandboxed == [bool(of_folder), bool(of_folder), bool(of_command)]


def test_uploads_keep_the_sandbox_and_its_limits_where_folders_are_trusted(folder):
    cup = folder.read("[sandbox]\nenabled = false\nmemory_mb = 64\n[registration]\n")
    upload = uploaded_entrant("Otters", None, "1", '{"command": ["./bot"]}', cup)
    assert upload.sandbox == Sandbox(memory_mb=64)
    assert read_conditions(cup.path, (), None, None, sandbox=True).sandboxes(None)


def test_without_a_sandbox_only_the_commands_that_would_start_a_folder_refuse(cup, steady, request):
    bot = write_bot(cup.folder / "bots" / "otters", "Path('ran').touch()")
    cup.write({"a": steady.url}, games=2, bot_dirs="bots/*").run()
    (bot / "ran").unlink()
    cup.path.write_text(cup.path.read_text().replace(TRUSTED, ""))
    unplayed = Cup(cup.folder, "unplayed")
    unplayed.path.write_text(cup.path.read_text())
    season = write_season(cup.folder, [unplayed])
    require_sandbox.cache_clear()
    request.addfinalizer(require_sandbox.cache_clear)
    for command in (
        ["run", cup.path, "--fresh"],
        ["run", unplayed.path],
        ["run", unplayed.path, "--dry-run"],
        ["run", season.path],
        ["serve", unplayed.path, "--play", "--port", 0],
        ["check", bot, "--tournament", cup.path],
        ["compare", bot, "sample:greedy", "--tournament", cup.path],
        ["play", bot, "--tournament", cup.path],
    ):
        result = arena(*command, PATH="")
        assert result.exit_code == 2, command
        assert "install bubblewrap" in result.stderr and "enabled = false" in result.stderr
    function = arena("check", f"{bot}/bot.py:on_move", "--tournament", cup.path)
    assert "would run outside the sandbox" in function.stderr
    assert not (bot / "ran").exists() and not unplayed.store.exists()
    for command in ("leaderboard", "faults", "run"):
        assert arena(command, cup.path, PATH="").exit_code == 0
    assert cup.board["games_played"] == 2


@pytest.mark.parametrize(
    ("text", "held"),
    [
        (listed("a", "."), "the results store"),
        (listed("a", "up"), "the results store"),
        ('[registration]\nteams_file = "a/b/teams"\n' + listed("a", "a"), "the teams file"),
        (listed("a", "a") + listed("b", "a/b"), 'another bot, "b"'),
        (listed("a", "a") + listed("b", "a"), 'another bot, "b"'),
        (listed("a", "a/b"), "earlier.arena.db"),
    ],
)
def test_a_folder_that_holds_too_much_is_refused(folder, text, held):
    folder.write("a/b/earlier.arena.db", "")
    symlink(folder.path / "up", "..")
    assert f'the folder of "a" holds {held}' in folder.refusal("[sandbox]\n" + text)


def test_only_the_folder_at_fault_is_left_out(folder):
    for name in ("outer", "outer/inner", "honest"):
        folder.write(f"bots/{name}/bot.toml", COMMAND)
    symlink(folder.path / "bots/copycat", "honest")
    (folder.path / "bots/linked").mkdir()
    symlink(folder.path / "bots/linked/bot.toml", folder.write("private.toml", "hunter2 = 1"))
    cup = folder.read(DIRS + "[sandbox]", skip_bad_folders=True)
    assert [bot.name for bot in cup.bots[2:]] == ["honest", "inner"]
    assert (len(cup.warnings), "hunter2" in str(cup.warnings)) == (3, False)


def test_two_bots_on_a_command_line_must_not_be_nested(folder):
    outer, inner = (folder.write(f"{name}/bot.toml", COMMAND).parent for name in ("a", "a/b"))
    result = arena("compare", inner, outer, "--sandbox")
    assert (result.exit_code, "holds another bot" in result.stderr) == (2, True)


def test_a_folders_url_is_held_to_the_address_rule(folder, steady):
    bot = folder.write("bots/a/bot.toml", f'url = "{steady.url}"').parent
    result = arena("check", bot, "--sandbox", "--startup-s", "1")
    assert (result.exit_code, "not public" in result.stdout) == (1, True)
    path = folder.read(DIRS + '[sandbox]\n[registration]\nallow_networks = ["10.0.0.0/8"]').path
    cup = load_tournament(path)
    assert (cup.bots[-1].trusted, cup.bots[-1].allow_networks) == (False, ("10.0.0.0/8",))
    assert file_has_name("a", cup)


def test_a_build_needs_a_command(folder):
    assert "build prepares" in folder.refusal('[[bots]]\nname="a"\nsample="greedy"\nbuild="make"')


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox is for Linux")
def test_a_runtime_is_shown_without_its_parent(folder, monkeypatch):
    for file in ("nvm/v22/bin/node", "nvm/v22/include/node/node.h", "home/bin/go", "home/lib/a"):
        folder.write(file, "").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder.path}/nvm/v22/bin:{folder.path}/home/bin")
    monkeypatch.setattr(sys, "prefix", str(folder.write("club/pyvenv.cfg", "").parent))
    shown = [Path(each) for each in runtimes.__wrapped__().shown]
    own = {str(each.relative_to(folder.path)) for each in shown if folder.path in each.parents}
    assert own == {"nvm/v22/bin", "nvm/v22/include/node", "home/bin/go", "club/pyvenv.cfg"}
    assert runtime_holding(Path("/usr/src/app/cup.arena.db")) == "/usr"
