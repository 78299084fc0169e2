"""Shows a run's progress: a bar on a terminal, and a few plain lines elsewhere."""

import sys
import time
from typing import TYPE_CHECKING, NoReturn

from arena.cli import say
from arena.text import counted, duration, printable_lines
from arena.tournament.options import Progress

if TYPE_CHECKING:
    from tqdm import tqdm

_LINES = 10
_LINE_GAP_S = 2.0


def progress_for_console() -> Progress:
    return _Bar() if sys.stderr.isatty() else _Lines()


class _Lines(Progress):
    def __init__(self) -> None:
        self._before: int | None = None

    def say(self, message: str) -> None:
        say(message)

    def show(self, played: int, planned: int) -> None:
        now, left = time.monotonic(), planned - played
        if self._before is None:
            self._before = self._told = played
            self._start = self._told_at = now
            kept = f", with {played:,} already in the store" if played else ""
            say(f"Playing {counted(left, 'game')}{kept}.")
        far_enough = (played - self._told) * _LINES >= planned - self._before > 0
        if left > 0 and far_enough and now - self._told_at >= _LINE_GAP_S:
            self._told, self._told_at = played, now
            left_s = (now - self._start) * left / (played - self._before)
            say(f"{played:,} of {planned:,} games, about {duration(left_s)} left.")

    def end(self) -> None:
        self._before = None


class _Bar(Progress):
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None

    def say(self, message: str) -> None:
        if self._bar is None:
            say(message)
        else:
            self._bar.write(printable_lines(message), file=sys.stderr)

    def show(self, played: int, planned: int) -> None:
        from tqdm import tqdm

        if self._bar is None:
            self._bar = tqdm(
                total=planned,
                initial=played,
                smoothing=0.02,
                dynamic_ncols=True,
                bar_format="{percentage:3.0f}% {bar} {n:,}/{total:,} games, {remaining} remaining",
            )
        self._bar.total = planned
        self._bar.update(played - self._bar.n)

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
