"""docs/guides/tutorial.md works when followed, and prints what it says."""

import re
import sys
from contextlib import ExitStack

import httpx
import pytest

from arena.bots.launch import free_port
from tests.support.connecting import Running, join_through
from tests.support.cup import shorten_round, wait_until
from tests.support.doc_blocks import blocks, shell
from tests.support.tools import require

pytestmark = pytest.mark.slow


def test_following_the_tutorial(tmp_path):
    require("bash")
    port, output = str(free_port(())), ""
    for language, text in blocks("guides/tutorial.md"):
        if language == "sh":
            # A busy machine must not fail a check. CI checks the starter with no options.
            script = re.sub(r"(?m)^arena check .*", r"\g<0> --games 1 --move-ms 20000", text)
            # The bot is still the weaker one here, which compare's exit code says.
            script = re.sub(r"(?m)^arena compare .* --out games$", r"\g<0> || true", script)
            status, output = shell(script.replace("8000", port), tmp_path)
            assert status == 0, output
        elif language == "python":
            bot = tmp_path / "my-bot" / "bot.py"
            (old,) = re.findall(r"def choose.*?\n(?=\n\n\S)", bot.read_text(), re.DOTALL)
            bot.write_text(bot.read_text().replace(old, text))
        elif language not in ("console", "powershell"):  # those need terminals of their own
            assert text.strip() in output
    assert f"Passed: http://127.0.0.1:{port}" in output


def test_the_tutorial_reaches_a_clubs_ladder_with_no_host(tmp_path):
    require("bash")
    play, *setting_up, serve, connect = (
        line.removeprefix("$ ")
        for language, text in blocks("guides/tutorial.md")
        if language == "console"
        for line in text.splitlines()
    )
    assert shell("\n".join(["arena new my-bot", *setting_up]), tmp_path)[0] == 0
    shorten_round(tmp_path / "ladder.toml")
    with ExitStack() as stack:

        def start(line):
            running = Running(sys.executable, "-m", *line.split(), cwd=tmp_path)
            stack.callback(running.close)
            return running

        start(play).says(r"http://127\.0\.0\.1:\d+")
        server = start(f"{serve} --port 0")
        site, code = server.says(r"join at (\S+)/join"), server.says(r"Join code: (\S+)")
        client = start(connect.replace("LINK", join_through(site, "Otters", code, trust_env=False)))
        client.says("^Connected")
        client.says("^Game ")
        wait_until(lambda: placed("Otters", httpx.get(f"{site}/leaderboard.json", trust_env=False)))


def placed(bot, response):
    return any(row["bot"] == bot and not row["provisional"] for row in response.json()["overall"])
