"""A failure of one of the arena's own processes is no bot's fault, and no way out for a bot."""

import json
import re
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

import httpx
import psutil
import pytest

from arena.bots.interface import MOST_ARENA_FAILURES
from arena.storage.results import read_store
from tests.support.club import PATIENCE_S
from tests.support.connecting import Night, eventually
from tests.support.cup import arena
from tests.support.raw_bot import http
from tests.support.sandboxed import arena_as, write_bot
from tests.support.tools import require_sandbox

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these signals are POSIX's")

# The bot's server is a grandchild of its monitor, as it is under `npm start`.
UNDER_A_SHELL = ["sh", "-c", "$PYTHON bot.py; true"]
LONG_GAMES = {"variants": ["classic"], "limits": {"strikes": 1}}  # so that each bot is asked
COMMAND_LINES = {
    "process monitor": "-m arena.bots.process_monitor",
    "sandbox monitor": "-m arena.sandbox.monitor",
    "bubblewrap": "bwrap --die-with-parent",
    "worker": "-m arena.runner.worker",
    "publisher": "-m arena.system.worker publishing",
    "luck worker": "-m arena.system.worker luck",
    "relay": "-m arena.bots.relay.server",
    "site worker": "-m arena.system.worker site",
    "scheduler": "-m arena.tournament.scheduler",
}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Processes:
    """Every process that the given commands were ever seen to have."""

    def __init__(self):
        self.seen, self.killed = [], set()

    def under(self, command):
        found = psutil.Process(command.process.pid).children(recursive=True)
        self.seen += found
        return found

    def find(self, command, kind):
        for process in self.under(command):
            with suppress(psutil.Error):
                if (
                    COMMAND_LINES[kind] in " ".join(process.cmdline())
                    and process not in self.killed
                ):
                    return process
        return None

    def kill(self, command, kind=None):
        """Kill one helper of a command, or the command itself."""
        self.under(command)
        if kind is None:
            command.process.kill()
        else:
            (helper := eventually(lambda: self.find(command, kind))).kill()
            self.killed.add(helper)


@pytest.mark.slow
def test_each_kind_of_process_is_killed_in_mid_game(tmp_path, serve_bot):
    require_sandbox()
    unhurried = "def on_move(): time.sleep(0.002)"  # which leaves the cores to processes that start
    write_bot(tmp_path / "bots" / "Sandboxed", unhurried)
    write_bot(tmp_path / "own", unhurried)
    own = f'{{name = "Launched", cwd = "own", command = {json.dumps(UNDER_A_SHELL)}}}'
    store, processes = tmp_path / "cup.arena.db", Processes()

    def games(after=0):
        with read_store(store) as results:
            return [stored.game for stored in results.games(after)]

    def all_play_on():
        """Wait until each bot has finished more games than it can have had in play."""
        before = len(games())

        def fewest():
            played = Counter(bot for game in games(before) for bot in game.seats)
            return min(played[bot] for bot in ("Sandboxed", "Launched", "Otters"))

        eventually(lambda: fewest() > 2)

    answering, is_held = threading.Lock(), threading.Event()

    def on_move(_):
        if answering.locked():
            is_held.set()
        with answering:
            return http()

    @contextmanager
    def in_mid_move():
        """Keep the connected bot from answering a request that it has been sent."""
        is_held.clear()
        with answering:
            assert is_held.wait(PATIENCE_S)
            yield

    def think():
        with httpx.Client(base_url=night.url, trust_env=False, timeout=PATIENCE_S) as browser:
            token = re.search(r'name="form_token" value="(\w+)"', browser.get("/play").text)[1]
            form = {"form_token": token, "variant": "tiny", "bot": "greedy"}
            table = browser.post("/play", data=form).headers["Location"]
            while (state := browser.get(f"{table}/state").json())["seat"] is not None:
                if state["moves"]:
                    move = {"position": state["start"], "move": state["moves"][0]}
                    browser.post(f"{table}/move", json=move)
        assert state["winners"]

    with Night(tmp_path) as night:
        night.club.write(top=f'bot_dirs = "bots/*"\nanalysis = true\nbots = [{own}]')
        night.edit("games = 2", "games = 100000")
        night.serve()
        client = night.connect(night.join(), serve_bot(on_move).url)
        run = night.run("--workers", "2")
        all_play_on()
        for kind in ("luck worker", "publisher", "worker"):
            processes.kill(run, kind)
        run.says("^Lost worker")
        all_play_on()
        for count, kind in enumerate(("process monitor", "sandbox monitor", "bubblewrap"), 1):
            while run.said.count("had in play are played again") < count:  # it was between games
                processes.kill(run, kind)
                eventually(partial(processes.find, run, kind))
                all_play_on()
        with in_mid_move():
            processes.kill(night.server, "relay")
        run.says("^The link to Otters was down")
        with in_mid_move():
            processes.kill(night.server)
        night.serve("--play")
        client.says("^Connected", times=3)
        all_play_on()
        assert "crashed" not in run.said
        processes.kill(run)
        night.server.says("This run's secret")
        all_play_on()
        think()
        processes.kill(night.server, "site worker")
        processes.kill(night.server, "scheduler")
        think()
        night.server.says("This run's secret", times=2)
        all_play_on()
        processes.under(night.server)
    eventually(lambda: not any(map(is_alive, processes.seen)))
    assert not any(game.faults or game.forfeits for game in games())
    board = night.board()
    assert list(board["waits"]) == ["Otters"] and not board["voids"]


@pytest.mark.slow
def test_a_bot_that_kills_its_monitor_soon_pays_for_it(cup, steady):
    code = "def on_move(): os.kill(os.getppid(), 9), os._exit(0)"
    bot = {"command": "$PYTHON bot.py", "cwd": str(write_bot(cup.folder / "bot", code))}
    cup.write({"quitter": bot, "a": steady.url}, games=2, **LONG_GAMES)
    said = cup.run().stderr
    assert said.count("had in play are played again") == MOST_ARENA_FAILURES
    assert "it now counts as the bot's crash" in said
    assert cup.row("quitter")["forfeits"] == 2


@pytest.mark.slow
def test_a_sandboxed_bot_that_kills_all_it_can_has_only_crashed(cup, steady):
    require_sandbox()
    write_bot(cup.folder / "bots" / "quitter", "def on_move(): os.kill(0, 9)")
    cup.write({"a": steady.url}, games=2, bot_dirs="bots/*", tables="[sandbox]", **LONG_GAMES)
    run = arena_as("ordinary", cup.folder, "run", "cup.toml")
    assert run.returncode == 0 and "played again" not in run.stderr, run.stderr
    assert cup.row("quitter")["forfeits"] == 2


ONCE = """
def kill_once(pid):
    if not Path("killed").exists():
        Path("killed").touch()
        os.kill(pid, 15)
        time.sleep(100)
"""


@pytest.mark.slow
def test_checks_and_comparisons_blame_no_bot_either(tmp_path):
    server = write_bot(tmp_path / "server", ONCE + "def on_move(): kill_once(os.getppid())")
    checked = arena("check", server, "--variant", "short")
    assert checked.exit_code == 2 and "That is no fault of server" in checked.stderr

    (server / "killed").unlink()
    (function := tmp_path / "function.py").write_text(
        f"import os, time\nfrom pathlib import Path\n{ONCE}\n"
        "def choose(view): return kill_once(os.getpid()) or 0\n"
    )
    options = "--variant", "short", "--max-games", 2, "--no-luck", "--move-ms", 30_000
    compared = arena("compare", f"{function}:choose", server, *options)
    assert (server / "killed").exists() and (tmp_path / "killed").exists()
    assert "played again" in compared.output and "faults" not in compared.output


@pytest.mark.slow
def test_a_build_whose_monitor_is_killed_is_run_again(cup, steady):
    bot = write_bot(cup.folder / "bots" / "built", build="$PYTHON build.py")
    (bot / "build.py").write_text(
        f"import os, time\nfrom pathlib import Path\n{ONCE}\nkill_once(os.getppid())\n"
    )
    cup.write({"a": steady.url}, games=2, bot_dirs="bots/*").run()
    assert (bot / "killed").exists() and cup.row("built")["games"] == 2
