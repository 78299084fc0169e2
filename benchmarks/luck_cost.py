"""Measure the CPU time that a game's luck takes, and compare it with another release's.

BASELINE_PYTHON names the Python of the other release. Each release runs in a process of its own,
and the two take turns game by game, so that a busy machine slows both alike.
"""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack

from arena.rules import custom_rules
from benchmarks.recording import record
from sample_bots import greedy, planner

_VARIANTS = (("classic", 2), ("classic", 4), ("short", 2), ("junior-1", 2), ("junior-2", 2))
_GAMES, _REPEATS = 10, 5

# This reads a game from each line, and prints its luck and the CPU time that it took.
_WORKER = """
import json, sys, time
from arena.analysis.luck import luck_by_seat
from arena.rules import custom_rules
for preset, seats, key, moves in map(json.loads, sys.stdin):
    rules, start = custom_rules(preset, preset, players=seats), time.process_time()
    luck = luck_by_seat(rules, bytes.fromhex(key), moves)
    print(json.dumps([luck, time.process_time() - start]), flush=True)
"""


def _start(python: str) -> subprocess.Popen[str]:
    # Without -I, the other release's Python would import this checkout.
    command = [python, *([] if python == sys.executable else ["-I"]), "-c", _WORKER]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)


def _seconds(workers: list[subprocess.Popen[str]], game: str) -> list[float]:
    """Return the CPU time that each worker takes for `game`. Exit if their luck differs."""
    answers = []
    for worker in workers:
        assert worker.stdout is not None
        print(game, file=worker.stdin, flush=True)
        answers.append(json.loads(worker.stdout.readline()))
    if answers[0][0] != answers[-1][0]:
        sys.exit(f"The luck differs: {answers[0][0]}, and {answers[-1][0]} in BASELINE_PYTHON.")
    return [seconds for _, seconds in answers]


def luck_cost() -> Iterator[tuple[str, str]]:
    """Yield the time of a game's luck in each variant, and its ratio to BASELINE_PYTHON's."""
    pythons = filter(None, (sys.executable, os.environ.get("BASELINE_PYTHON")))
    with ExitStack() as stack:
        workers = [stack.enter_context(_start(python)) for python in pythons]
        for preset, seats in _VARIANTS:
            rules = custom_rules(preset, preset, players=seats)
            bots = [planner.choose, greedy.choose] * (seats // 2)
            played = [record(bots, rules, f"deal {number}") for number in range(_GAMES)]
            games = [json.dumps([preset, seats, game.key.hex(), game.moves]) for game in played]
            _seconds(workers, games[0])  # this loads the weights
            repeats = []
            for _ in range(_REPEATS):
                times = [_seconds(workers, game) for game in games]
                repeats.append([statistics.fmean(own) for own in zip(*times, strict=True)])
            figure = f"{statistics.median(each[0] for each in repeats) * 1e3:.1f} ms a game"
            if len(workers) > 1:
                ratios = sorted(own / other for own, other in repeats)
                figure += (
                    f", {statistics.median(ratios):.2f} of BASELINE_PYTHON's "
                    f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
                )
            yield f"{preset}, {seats} seats", figure
