import os
from pathlib import Path

import pytest

from arena.bots.entrant import Hosted, Launched
from arena.config.bots import read_bot_folder
from arena.system.errors import ArenaError

OTTERS = '[[bots]]\nname = "Otters"\n'
HOSTED = OTTERS + 'url = "http://otters.example"\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (OTTERS, '[[bots]] number 1 ("Otters"): url, command or sample is missing'),
        ('[[bots]]\nsample = "greedy"', "[[bots]] number 1: name is missing"),
        (HOSTED + 'command = "./bot"', "both url and command"),
        (HOSTED + 'tokn = "s3cret"', 'Did you mean "token"?'),
        (HOSTED + 'token = "s3cret"\ntoken_env = "T"', "both token and token_env"),
        (HOSTED + 'token = "s3cret\\nX: y"', "cannot carry"),
        (HOSTED + 'token = ["s3cret"]', "token must be text in quotes, not a list"),
        (HOSTED + 'token_env = "s3cret-1"', "name of an environment variable"),
        (HOSTED + "concurrency = 0", "concurrency must be at least 1"),
        (HOSTED + 'cwd = "."', "cwd is the folder that a command runs in"),
        (HOSTED + "games = 3", "move it above the first [table]"),
        (OTTERS + 'url = "otters.example/?key=s3cret"', "must start with http://"),
        (OTTERS + 'sample = "planer"', 'Did you mean "planner"?'),
        (OTTERS + 'command = ["./bot", 8000]', "list of texts"),
        (OTTERS + "command = []", "the command is empty"),
        (OTTERS + 'command = "./bot"\ncwd = "nope"', 'there is no folder "nope"'),
        ('[[bots]]\nname = "HOUSE"\nsample = "random"', '"HOUSE" in [[bots]] number 1 and "House"'),
    ],
)
def test_a_bad_bot_is_refused_without_showing_its_secrets(folder, text, complaint):
    message = folder.refusal(text)
    assert complaint in message
    assert "s3cret" not in message


def test_single_brackets_are_explained(folder):
    assert "double brackets" in folder.refusal('[bots]\nname = "Otters"', house_bots=False)


def test_a_token_and_a_folder_are_needed_only_for_playing(folder, monkeypatch):
    monkeypatch.setenv("OTTERS_TOKEN", "")
    text = OTTERS + 'command = "./bot"\ntoken_env = "OTTERS_TOKEN"\n'
    assert "token_env OTTERS_TOKEN: this environment variable is not set" in folder.refusal(text)
    bot = folder.read(text + 'cwd = "gone"', need_secrets=False).bots[0]
    assert (bot.token, bot.token_env) == (None, "OTTERS_TOKEN")


def test_a_command_runs_in_the_files_folder_or_one_written_the_windows_way(folder):
    folder.write("teams/otters/bot.js", "")
    text = OTTERS + 'command = "node bot.js"\n'
    assert folder.read(text).bots[0].cwd == str(folder.path)
    (bot, *_) = folder.read(text + r"cwd = 'teams\otters'").bots
    assert bot.cwd == str(folder.path / "teams" / "otters")


class TestBotFolders:
    def test_the_name_is_the_folders_by_default(self, folder, monkeypatch):
        otters = folder.write("otters/bot.toml", 'command = "$PYTHON bot.py"').parent
        monkeypatch.chdir(otters)
        expected = Launched(name="otters", command=("$PYTHON", "bot.py"), cwd=str(otters))
        assert read_bot_folder(otters) == read_bot_folder(Path()) == expected

    def test_a_hosted_bot(self, folder):
        folder.write("bot.toml", 'name = "Owls"\nurl = "http://owls.example/"\nconcurrency = 3')
        expected = Hosted(name="Owls", url="http://owls.example/", concurrency=3)
        assert read_bot_folder(folder.path) == expected

    @pytest.mark.parametrize("key", ["token_env", "token", "cwd", "sample"])
    def test_a_contestant_cannot_reach_the_organisers_secrets_or_folders(self, folder, key):
        folder.write("in/otters/bot.toml", f'url = "http://otters.example"\n{key} = "PATH"')
        message = folder.refusal('bot_dirs = "in/*"')
        assert f'bot.toml: unknown key "{key}". A bot.toml may never hold it' in message

    @pytest.mark.parametrize(
        ("content", "complaint"),
        [("", "command or url is missing"), ("#" * (2**20 + 1), "1 MiB"), ("url =", "line 1")],
        ids=["empty", "huge", "broken"],
    )
    def test_a_bad_file_is_named(self, folder, content, complaint):
        with pytest.raises(ArenaError, match=f"bot.toml: .*{complaint}"):
            read_bot_folder(folder.write("otters/bot.toml", content).parent)

    @pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
    def test_a_pipe_is_refused_and_not_waited_for(self, folder):
        os.mkfifo(folder.path / "bot.toml")
        with pytest.raises(ArenaError, match="a folder or a device"):
            read_bot_folder(folder.path)

    @pytest.mark.parametrize(
        "patterns", ['"in/*"', '"in/*/"', '"in/*/bot.toml"', r"'in\*'", '"**"', '["in/a", "in/*"]']
    )
    def test_matching_folders_with_a_bot_toml_enter_once_and_in_order(self, folder, patterns):
        for name in ("in/b[1]", "in/a", "in/.hidden"):
            folder.write(f"{name}/bot.toml", 'command = "./bot"')
        folder.write("in/README.md", "")
        folder.write("in/notes/ideas.txt", "")
        cup = folder.read(f"bot_dirs = {patterns}")
        assert [bot.name for bot in cup.bots[2:]] == ["a", "b[1]"]

    def test_no_submissions_yet_is_fine_but_a_mistyped_pattern_is_not(self, folder):
        (folder.path / "submissions").mkdir()
        assert len(folder.read('bot_dirs = "submissions/*"').bots) == 2
        for pattern in ("submisions/*", "submissions"):
            assert "no folder that matches" in folder.refusal(f'bot_dirs = "{pattern}"')

    def test_a_folder_cannot_take_another_bots_name(self, folder):
        folder.write("in/otters/bot.toml", 'name = "house"\ncommand = "./bot"')
        assert '"house" in the folder "otters"' in folder.refusal('bot_dirs = "in/*"')

    @pytest.mark.parametrize(
        ("file", "advice"),
        [
            ("voles/voles/bot.toml", 'It has "voles/bot.toml": move'),
            ("voles/bot.toml.txt", 'It has "bot.toml.txt"'),
            ("voles/src/voles.toml", 'It has "src/voles.toml"'),
            ("voles/bot.py", "Add one"),
            ("voles.zip", "Unpack it"),
        ],
    )
    def test_a_submission_that_gives_no_bot_is_named_with_its_near_miss(self, folder, file, advice):
        for name in ("otters/bot.toml", "otters/lib/x", "otters.zip", "README.md", file):
            folder.write(f"in/{name}", 'command = "./bot"')
        (warning,) = folder.read('bot_dirs = "in/*"').warnings
        assert "voles" in warning.partition(" is left out")[0] and advice in warning
        assert advice in folder.refusal('bot_dirs = "in/*"', house_bots=False)

    def test_any_depth_warns_only_of_folders_that_are_no_part_of_a_bot(self, folder):
        for name in ("a/otters/bot.toml", "a/otters/lib/x", "a/voles/src/bot.py"):
            folder.write(f"in/{name}", 'command = "./bot"')
        (warning,) = folder.read('bot_dirs = "in/**"').warnings
        assert "voles is left out" in warning

    @pytest.mark.parametrize("option", [{"skip_bad_folders": True}, {"need_secrets": False}])
    def test_bad_folders_can_be_left_out_and_a_name_stays_with_its_folder(self, folder, option):
        for place, name in {"a": "Otters", "b": "house", "c": "", "otters": "Otters"}.items():
            folder.write(f"in/{place}/bot.toml", f'name = "{name}"\ncommand = "./{place}"')
        cup = folder.read('bot_dirs = "in/*"', **option)
        assert [bot.command for bot in cup.bots[2:]] == [("./otters",)]
        assert sorted(each.partition(" is left out")[0][-1] for each in cup.warnings) == [*"abc"]
