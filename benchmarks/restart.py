"""Checks whether finished work is redone when a season restarts, or when a team joins a ladder.

It uses the arena only through its commands, its site and its published folder.
"""

import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.noting_bot import NotingBot, noting_bot
from benchmarks.rig import node_bots

_PAIRS = 7
_CLOSED_ROUNDS = 10
# The first versions of these bots play 500 games, and so does each later set of versions.
_LADDER_BOTS, _PLACING_GAMES, _SETS_OF_VERSIONS = 20, 50, 10
_POLL_S, _TIMEOUT_S = 1.0, 300
_IDLE_S, _IDLE_SHARE = 0.5, 0.1  # a server is idle once it uses this share of a core for this long

# A stock of 5 is the smallest that the analysis judges.
_ROUND = """variants = ["tiny"]
games = 2
analysis = true
seed = "benchmark"
starts_at = 2020-01-01T00:00:00
[variant.tiny]
base = "short"
stock = 5
"""
_LADDER = f"""format = "ladder"
variants = ["tiny"]
games = {_PLACING_GAMES}
[variant.tiny]
base = "short"
stock = 1
[registration]
join_code = "benchmark"
allow_networks = ["127.0.0.1"]
"""


def restart() -> Iterator[tuple[str, str]]:
    """Yield the two ratios. Each should be at most 1.3."""
    with tempfile.TemporaryDirectory() as name, node_bots(2, concurrency=8) as urls:
        folder = Path(name)
        with ThreadPoolExecutor(2) as pool:
            playing = pool.map(partial(_play_ladder, folder, urls), (1, _SETS_OF_VERSIONS))
            seasons = dict(pool.map(partial(_play_season, folder, urls), (1, _CLOSED_ROUNDS)))
            ladders = list(playing)
        yield (
            f"up to the first game, after {_CLOSED_ROUNDS} closed rounds over 1",
            _ratio(_restart_costs(seasons, urls[0])),
        )
        few, many = (_published(ladder)["games_played"] for ladder in ladders)
        yield (
            f"placing a new team, after {many:,} games over {few:,}",
            _ratio(_joining_costs(ladders, urls[0])),
        )


def _ratio(pairs: Sequence[Sequence[float]]) -> str:
    """Describe pairs of CPU seconds, each with the short history's first."""
    ratios = [long / short for short, long in pairs]
    short, long = map(statistics.median, zip(*pairs, strict=True))
    return (
        f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}), "
        f"{long:.2f} s over {short:.2f} s of CPU"
    )


def _play_season(folder: Path, urls: Sequence[str], count: int) -> tuple[Path, list[str]]:
    """Play a season of `count` rounds. Return its file, and the names of its rounds' files."""
    season = folder / f"season-{count}" / "season.toml"
    rounds = [f"week-{number}.toml" for number in range(count)]
    for round in rounds:
        _write_tournament(season.with_name(round), _ROUND, urls)
    season.write_text(f"rounds = {json.dumps(rounds)}")
    _run(season)
    return season, rounds


def _restart_costs(seasons: Mapping[Path, Sequence[str]], url: str) -> list[list[float]]:
    """Return pairs of the CPU seconds up to a first game, in each of the two seasons."""
    with noting_bot() as noting:
        return [
            [_cost_of_restart(season, closed, [url, noting]) for season, closed in seasons.items()]
            for _ in range(_PAIRS)
        ]


def _cost_of_restart(season: Path, closed: Sequence[str], urls: Sequence[str]) -> float:
    """Serve the `closed` rounds and a new one that is due, until the noting bot has to move."""
    NotingBot.version += 1
    due = f"due-{NotingBot.version}.toml"
    _write_tournament(season.with_name(due), _ROUND, urls)
    season.write_text(f"rounds = {json.dumps([*closed, due])}")
    with _serving(season) as server:
        server.wait_until(lambda: NotingBot.version in NotingBot.asked)
        return server.cpu_seconds()


def _play_ladder(folder: Path, urls: Sequence[str], sets: int) -> Path:
    """Place so many sets of versions of the same bots on a ladder, and return its file."""
    ladder = folder / f"ladder-{sets}" / "cup.toml"
    for version in range(sets):
        bots = [f"{urls[at % len(urls)]}?version={version}" for at in range(_LADDER_BOTS)]
        _write_tournament(ladder, _LADDER, bots)
        _run(ladder)
    return ladder


def _joining_costs(ladders: Sequence[Path], url: str) -> list[list[float]]:
    """Return pairs of the CPU seconds that a new team costs, on each of the two ladders."""
    with _serving(ladders[0]) as short, _serving(ladders[1]) as long:
        # The first pair is left out, as it may pay for work that a server puts off at its start.
        pairs = [
            [_cost_of_joining(server, f"team {number}", url) for server in (short, long)]
            for number in range(1 + _PAIRS)
        ]
    return pairs[1:]


def _cost_of_joining(server: "_Server", team: str, url: str) -> float:
    """Enter a team, and poll the standings until its placing is published and the server idle."""

    def is_placed() -> bool:
        board = _published(server.file)
        games = sum(row["games"] for row in board["overall"] if row["bot"] == team)
        return games >= _PLACING_GAMES and all(seed["seed"] for seed in board["seeds"])

    with httpx.Client(base_url=server.url, trust_env=False, timeout=_TIMEOUT_S) as browser:
        server.wait_until(server.is_listening)
        browser.get("/").raise_for_status()
        token = re.findall(r'name="form_token" value="(\w+)"', browser.get("/join").text)[0]
        server.wait_until(server.is_idle)
        start = server.cpu_seconds()
        form = {"form_token": token, "code": "benchmark", "name": team, "url": url}
        if not (reply := browser.post("/join", data=form)).is_redirect:
            sys.exit(f"The team could not join:\n{reply.text}")
        server.wait_until(lambda: browser.get("/").is_success and is_placed(), _POLL_S)
        browser.get("/").raise_for_status()
    server.wait_until(server.is_idle)
    return server.cpu_seconds() - start


def _write_tournament(file: Path, settings: str, urls: Sequence[str]) -> None:
    bots = (f'[[bots]]\nname = "bot {at}"\nurl = "{url}"\n' for at, url in enumerate(urls))
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join([settings, *bots]))


def _run(file: Path) -> None:
    command = [sys.executable, "-m", "arena", "run", str(file), "--workers", "1"]
    if (run := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(run.stderr)


def _published(file: Path) -> Any:
    return json.loads((file.parent / "leaderboards" / file.stem / "leaderboard.json").read_bytes())


class _Server:
    """A running `arena serve --play`, with every process that it starts."""

    def __init__(self, file: Path, port: int, process: subprocess.Popen[bytes], log: Path) -> None:
        self.file, self.url = file, f"http://127.0.0.1:{port}"
        self._process, self._log = process, log

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._process.pid)
            return [root, *root.children(recursive=True)]
        return []

    def cpu_seconds(self) -> float:
        """Return the CPU time so far. That of a process that has ended counts as its parent's."""
        while True:
            with suppress(psutil.NoSuchProcess):  # its time has just moved to its parent
                return sum(sum(each.cpu_times()[:4]) for each in self.processes())

    def is_listening(self) -> bool:
        with suppress(httpx.ConnectError):
            return httpx.get(self.url, trust_env=False, timeout=_TIMEOUT_S).is_success
        return False

    def is_idle(self) -> bool:
        before = self.cpu_seconds()
        time.sleep(_IDLE_S)
        # On a busy machine, a process may have work and yet get no time.
        with suppress(psutil.NoSuchProcess):
            is_running = any(each.status() == psutil.STATUS_RUNNING for each in self.processes())
            return not is_running and self.cpu_seconds() - before < _IDLE_S * _IDLE_SHARE
        return False

    def wait_until(self, condition: Callable[[], bool], pause_s: float = 0.02) -> None:
        deadline = time.monotonic() + _TIMEOUT_S
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The server has ended, or is stuck:\n{self._log.read_text()}")
            time.sleep(pause_s)


@contextmanager
def _serving(file: Path) -> Iterator[_Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "arena", "serve", str(file), "--play", f"--port={port}"]
    with (
        (log := file.with_name("server.log")).open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        server = _Server(file, port, process, log)
        try:
            yield server
        finally:
            helpers = server.processes()[1:]
            process.terminate()
            psutil.wait_procs(helpers, timeout=10)  # or the next server could find a store in use
