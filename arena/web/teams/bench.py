"""Runs teams' bot tests: off the request threads, a few at a time, and never beside a run."""

import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from arena.errors import ArenaError
from arena.event_loop import run_loop
from arena.storage.results_writer import is_locked
from arena.text import printable_lines
from arena.web.teams.trial import Trial, carry_out

AT_ONCE = 4
_LOOK_EVERY_S = 0.2
_RUN_STARTED = "The tournament started to play, so the test made way."
_log = logging.getLogger(__name__)


class Bench:
    """Keeps each team's latest test. With one a team, the queue is no longer than the field."""

    def __init__(self, work: Callable[[Trial], Awaitable[None]] = carry_out) -> None:
        self._work = work
        self._latest: dict[str, Trial] = {}
        self._queue: deque[Trial] = deque()
        self._workers = 0
        self._lock = threading.Lock()

    def latest(self, team: str) -> Trial | None:
        return self._latest.get(team)

    def place_in_queue(self, trial: Trial) -> int | None:
        with self._lock:
            return self._queue.index(trial) + 1 if trial in self._queue else None

    def submit(self, trial: Trial) -> None:
        """Does nothing while the team has a test under way."""
        with self._lock:
            earlier = self._latest.get(trial.bot.name)
            if earlier is not None and not earlier.over.is_set():
                return
            self._latest[trial.bot.name] = trial
            self._queue.append(trial)
            if self._workers < AT_ONCE:
                threading.Thread(target=self._work_off_queue, daemon=True).start()
                self._workers += 1

    def stop(self, team: str, reason: str) -> None:
        with self._lock:
            trial = self._latest.get(team)
            if trial is None or trial.over.is_set():
                return
            trial.stopped = reason
            if trial in self._queue:
                self._queue.remove(trial)
                trial.over.set()

    def _work_off_queue(self) -> None:
        while trial := self._next():
            try:
                run_loop(partial(self._supervise, trial))
            except Exception as error:
                expected = isinstance(error, ArenaError)
                cause = printable_lines(str(error))
                _log.error("A bot test failed: %s", cause, exc_info=not expected)
                trial.stopped = "The test broke, and not through your bot. Tell the organiser."
            finally:
                trial.over.set()

    def _next(self) -> Trial | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            self._workers -= 1
            return None

    async def _supervise(self, trial: Trial) -> None:
        async def work() -> None:
            await self._work(trial)
            nursery.cancel_scope.cancel()

        if _must_stop(trial):
            return
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            while not _must_stop(trial):  # noqa: ASYNC110, as a run is another process
                await trio.sleep(_LOOK_EVERY_S)
            nursery.cancel_scope.cancel()


def _must_stop(trial: Trial) -> bool:
    if trial.stopped is None and is_locked(trial.tournament.store_path):
        trial.stopped = _RUN_STARTED
    return trial.stopped is not None
