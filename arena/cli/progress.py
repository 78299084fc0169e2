"""Shows a run's progress: a bar on a terminal, and a few plain lines elsewhere."""

import sys
import time
from typing import TYPE_CHECKING, NoReturn

from arena.cli import say
from arena.text import counted, duration, printable_lines
from arena.tournament.run import Progress

if TYPE_CHECKING:
    from tqdm import tqdm

_LINES = 10
_LINE_GAP_S = 2.0


def progress_for_console() -> Progress:
    return _Bar() if sys.stderr.isatty() else _Lines()


class _Lines(Progress):
    def say(self, message: str) -> None:
        say(message)

    def begin(self, played: int, planned: int) -> None:
        self._before = self._played = self._told = played
        self._planned = planned
        self._start = self._told_at = time.monotonic()
        kept = f", with {played:,} already in the store" if played else ""
        say(f"Playing {counted(planned - played, 'game')}{kept}.")

    def advance(self, games: int) -> None:
        self._played += games
        now, left = time.monotonic(), self._planned - self._played
        far_enough = (self._played - self._told) * _LINES >= self._planned - self._before
        if left > 0 and far_enough and now - self._told_at >= _LINE_GAP_S:
            self._told, self._told_at = self._played, now
            left_s = (now - self._start) * left / (self._played - self._before)
            say(f"{self._played:,} of {self._planned:,} games, about {duration(left_s)} left.")


class _Bar(Progress):
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None

    def say(self, message: str) -> None:
        if self._bar is None:
            say(message)
        else:
            self._bar.write(printable_lines(message), file=sys.stderr)

    def begin(self, played: int, planned: int) -> None:
        from tqdm import tqdm

        self._bar = tqdm(
            total=planned,
            initial=played,
            smoothing=0.02,
            dynamic_ncols=True,
            bar_format="{percentage:3.0f}% {bar} {n:,}/{total:,} games, {remaining} remaining",
        )

    def advance(self, games: int) -> None:
        if self._bar is not None:
            self._bar.update(games)

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
