"""Starts Node.js bots, and measures whole runs of `arena run` against them."""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil


@contextmanager
def node_bots(count: int, concurrency: int, delay_ms: int = 0) -> Iterator[list[str]]:
    """Start `count` copies of bot.js, and yield their URLs."""
    node = shutil.which("node") or sys.exit("The benchmarks need Node.js for their bots.")
    command = [node, str(Path(__file__).with_name("bot.js")), str(concurrency), str(delay_ms)]
    with ExitStack() as stack:
        urls = []
        for _ in range(count):
            bot = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(bot)
            assert bot.stdout is not None
            urls.append(f"http://127.0.0.1:{int(bot.stdout.readline())}/")
        yield urls


def posts_received(urls: Sequence[str]) -> int:
    """Return how many requests the bots at `urls` have answered in all."""
    with httpx.Client(trust_env=False, verify=False) as client:
        return sum(client.get(url).json()["posts"] for url in set(urls))


@dataclass(frozen=True)
class Measured:
    """The cost of one `arena run` with all its processes, from its first import to its exit."""

    wall_s: float
    cpu_s: float
    peak_mb: float
    store_bytes: int
    requests: int
    board: Any


def run_arena(urls: Sequence[str], settings: str, python: str = sys.executable) -> Measured:
    """Run a tournament between `urls`. `python` may be that of another version of the arena."""
    bots = [f'[[bots]]\nname = "bot {i}"\nurl = "{url}"\n' for i, url in enumerate(urls)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cup.toml").write_text("\n".join(['seed = "benchmark"', settings, *bots]))
        command = [python, "-E", "-m", "arena", "run", "cup.toml", "--workers", "1"]
        posts, cpu, start = posts_received(urls), children_cpu(), time.perf_counter()
        run = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        peak, errors = _watch_memory(run)
        if run.returncode:
            sys.exit(errors.decode())
        return Measured(
            wall_s=time.perf_counter() - start,
            cpu_s=children_cpu() - cpu,
            peak_mb=peak / 1e6,
            store_bytes=sum(path.stat().st_size for path in folder.glob("cup.arena.db*")),
            requests=posts_received(urls) - posts,
            board=json.loads((folder / "leaderboards/cup/leaderboard.json").read_text()),
        )


def children_cpu() -> float:
    """Return the CPU seconds of this process's children that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _watch_memory(run: subprocess.Popen[bytes]) -> tuple[int, bytes]:
    """Wait for the run. Return its processes' peak resident memory, and its error output."""
    root, peak = psutil.Process(run.pid), 0
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [root, *root.children()]))
        with suppress(subprocess.TimeoutExpired):
            return peak, run.communicate(timeout=0.25)[1]
