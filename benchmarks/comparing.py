"""Times `arena compare` of the Python starter with sample:greedy, start-up included."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import children_cpu

_ROUNDS = 3


class _Timed(NamedTuple):
    """The times of one comparison, and its counts of pairs by score."""

    wall_s: float
    cpu_s: float
    pairs: list[int]


def _compare(python: str, bot: str, folder: Path) -> _Timed:
    command = [python, "-m", "arena", "compare", bot, "sample:greedy", "--json", "report.json"]
    # With a PYTHONPATH, another environment would run this checkout.
    own = python == sys.executable
    environment = {name: v for name, v in os.environ.items() if own or name != "PYTHONPATH"}
    (folder / "report.json").unlink(missing_ok=True)
    cpu, start = children_cpu(), time.perf_counter()
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    wall_s, cpu_s = time.perf_counter() - start, children_cpu() - cpu
    if not (folder / "report.json").exists():
        sys.exit(run.stderr)
    return _Timed(wall_s, cpu_s, json.loads((folder / "report.json").read_text())["pairs"])


def time_comparisons() -> Iterator[tuple[str, str]]:
    """Measure the comparison over HTTP and as functions, and check that the results agree."""
    other = os.environ.get("BASELINE_PYTHON")
    rounds = []
    with tempfile.TemporaryDirectory() as name:
        new = [sys.executable, "-m", "arena", "new", "starter", "--lang", "python"]
        subprocess.run(new, cwd=name, check=True, capture_output=True)
        for _ in range(_ROUNDS):
            slow = _compare(other or sys.executable, "starter", Path(name))
            fast = _compare(sys.executable, "starter/bot.py:choose", Path(name))
            if fast.pairs != slow.pairs:
                sys.exit(f"The results differ: {fast.pairs} and, over HTTP, {slow.pairs}.")
            rounds.append((slow, fast))
    yield "games", str(2 * sum(fast.pairs))
    titles = f"over HTTP{', by BASELINE_PYTHON' if other else ''}", "as a function"
    for title, runs in zip(titles, zip(*rounds, strict=True), strict=True):
        wall_s, cpu_s = (statistics.median(run[part] for run in runs) for part in (0, 1))
        yield title, f"{wall_s:.1f} s, and {cpu_s:.1f} s of CPU"
    ratios = sorted(slow.wall_s / fast.wall_s for slow, fast in rounds)
    yield "times as fast", f"{statistics.median(ratios):.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})"
