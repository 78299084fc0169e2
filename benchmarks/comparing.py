"""Times `arena compare` of the Python starter with sample:greedy, start-up included."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import children_cpu

_ROUNDS = 3
_WAYS = {"over HTTP": "starter", "as a function": "starter/bot.py:choose"}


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
    """Measure the comparison over HTTP and as functions, and check that all results agree."""
    pythons = list(filter(None, (sys.executable, os.environ.get("BASELINE_PYTHON"))))
    runs: dict[tuple[str, str], list[_Timed]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        new = [sys.executable, "-m", "arena", "new", "starter", "--lang", "python"]
        subprocess.run(new, cwd=name, check=True, capture_output=True)
        for _, way, python in itertools.product(range(_ROUNDS), _WAYS, pythons):
            runs[way, python].append(_compare(python, _WAYS[way], Path(name)))
    results = {tuple(run.pairs) for each in runs.values() for run in each}
    if len(results) > 1:
        sys.exit(f"The results differ: {results}.")
    yield "games", str(2 * sum(results.pop()))
    for way in _WAYS:
        own = runs[way, sys.executable]
        wall_s = statistics.median(run.wall_s for run in own)
        cpu_s = statistics.median(run.cpu_s for run in own)
        yield way, f"{wall_s:.1f} s, and {cpu_s:.1f} s of CPU"
        for other in pythons[1:]:
            yield f"{way}, time over BASELINE_PYTHON's", _ratio(own, runs[way, other])
    yield "HTTP's time over a function's", _ratio(*(runs[way, sys.executable] for way in _WAYS))


def _ratio(runs: Sequence[_Timed], others: Sequence[_Timed]) -> str:
    """Describe the median and the range of the ratios between the times of each round."""
    ratios = sorted(run.wall_s / other.wall_s for run, other in zip(runs, others, strict=True))
    return f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
