"""Measures a running ladder: how soon a new version plays, and what many versions cost."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.noting_bot import NotingBot, noting_bot
from benchmarks.rig import node_bots
from tests.support.simulated import SimulatedLadder

_NEW_VERSIONS, _FIELD = 5, 40


def seconds_to_first_game() -> list[float]:
    """Return the times from the hello that shows a new version to that version's first move."""
    with (
        tempfile.TemporaryDirectory() as name,
        node_bots(3, concurrency=4) as urls,
        noting_bot() as changing,
    ):
        urls.append(changing)
        bots = "".join(f'[[bots]]\nname = "{at}"\nurl = "{url}"\n' for at, url in enumerate(urls))
        Path(name, "cup.toml").write_text(
            f'format = "ladder"\ngames = 2\nvariants = ["short"]\n{bots}'
        )
        board = Path(name, "leaderboards/cup/leaderboard.json")
        command = [sys.executable, "-m", "arena", "serve", f"{name}/cup.toml", "--play", "--port=0"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                for version in range(_NEW_VERSIONS + 1):
                    NotingBot.version = version
                    while not (version in NotingBot.asked and _has_revealed_all(board)):
                        if server.poll() is not None:
                            sys.exit("The server has ended.")
                        time.sleep(0.2)
            finally:
                server.terminate()
    asked, pinged = NotingBot.asked, NotingBot.pinged
    return [asked[each] - pinged[each] for each in range(1, _NEW_VERSIONS + 1)]


def _has_revealed_all(board: Path) -> bool:
    return all(seed["seed"] for seed in json.loads(board.read_text())["seeds"])


def costs_of_versions(marks: tuple[int, ...]) -> Iterator[tuple[int, float, float]]:
    """Yield each of `marks`, a number of versions, with the MB in use and a refresh's CPU time.

    The games are simulated, 20 for each version.
    """
    dice = random.Random(0)
    strengths = {f"bot {number:02}": dice.gauss(0, 200) for number in range(_FIELD)}
    ladder = SimulatedLadder(strengths)
    ladder.play()
    ladder.tally.standings()
    for version in range(1, marks[-1] + 1):
        ladder.upgrade(dice.choice(list(strengths)), f"v{version}", dice.gauss(0, 200))
        ladder.played.clear()
        if version in marks:
            seconds = []
            for _ in range(9):
                start = time.process_time()
                ladder.tally.standings()
                seconds.append(time.process_time() - start)
            yield version, psutil.Process().memory_info().rss / 1e6, statistics.median(seconds)
