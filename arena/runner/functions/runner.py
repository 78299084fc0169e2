"""Plays a match in which a bot is a function, on a worker for each core."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import msgspec
import trio

from arena.bots.entrant import Entrant, Function, Sample
from arena.formats.deals import Scheduled
from arena.formats.interface import Series
from arena.formats.match import Match
from arena.referee.blame import FailureLimit, excuses_lost_worker
from arena.referee.record import FinishedGame
from arena.runner.functions.messages import (
    Answered,
    Failed,
    Interrupted,
    Load,
    Loaded,
    Play,
    Played,
    Report,
    timeout,
)
from arena.runner.messages import RunnerSettings
from arena.system.child_process import Child, usable_cores
from arena.system.errors import ArenaError

if TYPE_CHECKING:  # slow to import, and two functions need none of them
    from arena.bots.http.bot import ReadyBot
    from arena.bots.supervisor import Supervisors
    from arena.bots.waking import Absent

_WORKER = "arena.runner.functions.worker"
_LOOK_S = 0.1
# A late function gets this long to return by itself, which spares starting another worker.
_GRACE_S = 0.3
_ENDED = "the function ended its process, as os._exit or a crash in compiled code does"

_read_line = msgspec.json.Decoder(Answered | float).decode


class _Worker:
    """One process at a time. If a function hangs or ends it, the next takes up its game."""

    def __init__(self, load: Load) -> None:
        self._load, self._journal = load, Path(load.journal)
        self._child: Child[Report] | None = None
        self._deaths_excused = 0

    async def start(self) -> Loaded:
        self._journal.write_bytes(b"")
        child: Child[Report] = await Child.start(_WORKER, Report)
        self._child = child
        names = " and ".join(each.file for each in self._load.functions) or "the sample bots"
        try:
            with trio.move_on_after(seconds := self._load.limits.startup_s):
                await child.send(self._load)
                loaded = _unless_failed(await child.receive())
                assert isinstance(loaded, Loaded)
                return loaded
        except EOFError:
            raise ArenaError(f"importing {names} ended the process") from None
        raise ArenaError(
            f"importing {names} took over {seconds:g} s. Raise --startup-s, or if a file starts "
            'a server, put that under `if __name__ == "__main__":`.'
        )

    async def play(self, order: Play) -> Played | Interrupted:
        while True:
            assert self._child is not None
            async with trio.open_nursery() as watching:
                watching.start_soon(self._cancel_on_hang, watching.cancel_scope)
                report, has_ended = None, False
                try:
                    await self._child.send(order)
                    report = await self._child.receive()
                except EOFError:
                    has_ended = True
                watching.cancel_scope.cancel()
            if isinstance(report := _unless_failed(report), Played | Interrupted):
                return report
            exit_code = await self._child.exit_code() if has_ended else None
            await self.aclose()
            lines = self._lines()
            order.so_far = [line for line in lines if isinstance(line, Answered)]
            deadline_s = lines[-1] if lines and isinstance(lines[-1], float) else None
            if has_ended and excuses_lost_worker(
                exit_code, in_function=deadline_s is not None, excused=self._deaths_excused
            ):
                self._deaths_excused += 1  # the next worker asks for the same move again
            elif deadline_s is not None:
                order.so_far.append(
                    Answered(0.0, None, ("unreachable", _ENDED))
                    if has_ended
                    else Answered(deadline_s, None, timeout(deadline_s))
                )
            elif has_ended:
                raise ArenaError("a worker keeps being ended while no function was being asked")
            await self.start()

    async def _cancel_on_hang(self, scope: trio.CancelScope) -> None:
        # Counted in looks, so that a stall of the whole machine does not pass for a hang.
        size, still_s = 0, 0.0
        while True:
            await trio.sleep(_LOOK_S)
            before, size = size, self._journal.stat().st_size
            still_s = still_s + _LOOK_S if size == before else 0.0
            last = self._lines()[-1:] if still_s > _GRACE_S else []
            if any(isinstance(each, float) and still_s > each + _GRACE_S for each in last):
                scope.cancel()

    def _lines(self) -> list[Answered | float]:
        return [_read_line(line) for line in self._journal.read_bytes().split(b"\n")[:-1]]

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(ProcessLookupError):
                await child.aclose(at_once=True)


def _unless_failed(report: Report | None) -> Report | None:
    if isinstance(report, Failed):
        raise (RuntimeError if report.is_bug else ArenaError)(report.text)
    return report


class FunctionRunner:
    """Like `Runner` with `if_absent="stop"`. At most one of the bots is a server."""

    def __init__(
        self, match: Match, supervisors: "Supervisors | None", settings: RunnerSettings
    ) -> None:
        """Only a server needs `supervisors`."""
        self.absent: dict[str, Absent] = {}
        self.versions: dict[str, str | None] = {}
        self.files: set[str] = set()  # that the functions have read, if that is watched
        self._match, self._supervisors, self._settings = match, supervisors, settings
        self._servers: dict[str, ReadyBot] = {}
        self._entrants: dict[str, Entrant] = {}
        self._workers: list[_Worker] = []
        self._waking, self._failures = trio.Lock(), FailureLimit(settings.say)
        self._journals = TemporaryDirectory(prefix="arena-", ignore_cleanup_errors=True)

    async def start(self, bots: Sequence[Entrant | Function], *, watch_reading: bool) -> None:
        """Wakes the server, if there is one, and loads the functions."""
        for bot in bots:
            if not isinstance(bot, Function | Sample):
                self._entrants[bot.name] = bot
                await self._wake(bot.name)
        if self.absent:
            return
        functions = [bot for bot in bots if isinstance(bot, Function)]
        samples = [bot for bot in bots if isinstance(bot, Sample)]
        count = min([usable_cores(), *(each.concurrency for each in self._servers.values())])

        async def start_one(number: int) -> None:
            journal = str(Path(self._journals.name, f"journal-{number}"))
            worker = _Worker(
                Load(functions, samples, self._settings.limits, journal, watch_reading)
            )
            self._workers.append(worker)
            loaded = await worker.start()
            self.versions |= loaded.versions
            self.files.update(loaded.files)

        async with trio.open_nursery() as starting:
            for number in range(count):
                starting.start_soon(start_one, number)

    async def play(self, on_finished: Callable[[FinishedGame], object]) -> None:
        """Until the match is over or waits for luck, or a bot is absent. The match hears first."""
        to_play, unplayed = trio.open_memory_channel[Scheduled](math.inf)

        def add(due: Iterable[Series]) -> None:
            for variant, members, numbers in due:
                for number in numbers:
                    to_play.send_nowait(Scheduled(variant, members, number))

        async def keep_playing(worker: _Worker) -> None:
            while not (self._match.is_finished or self._match.to_analyse or self.absent):
                finished = await self._play_game(worker, game := await unplayed.receive())
                if finished is None:
                    to_play.send_nowait(game)
                elif not (self._match.is_finished or self.absent):
                    add(self._match.record(game, finished.game.winners))
                    on_finished(finished)
            playing.cancel_scope.cancel()

        add(self._match.due())
        async with trio.open_nursery() as playing:
            for worker in self._workers:
                playing.start_soon(keep_playing, worker)

    async def _play_game(self, worker: _Worker, scheduled: Scheduled) -> FinishedGame | None:
        """Play a game. Return None if the arena has failed, so that it must be played again."""
        seed, servers = self._settings.seed, {**self._servers}
        deal, rules = self._match.deal(seed, scheduled, 0), self._match.variants[scheduled.variant]
        encoded = {name: msgspec.msgpack.encode(ready) for name, ready in servers.items()}
        played = await worker.play(Play(deal, rules, encoded, []))
        async with self._waking:  # no game counts while it is in doubt whether a bot is there
            for name in played.down if isinstance(played, Played) else [played.bot]:
                if name in servers and servers[name] is self._servers[name] and not self.absent:
                    if isinstance(played, Interrupted):
                        self._failures.note(name, played.failure)
                    await self._wake(name)
        if isinstance(played, Interrupted):
            return None
        self.files.update(played.files)
        return played.record.finished(scheduled, deal, 0, seed, self.versions)

    async def _wake(self, name: str) -> None:
        from arena.bots.waking import Absent

        assert self._supervisors is not None
        rules, limits = next(iter(self._match.variants.values())), self._settings.limits
        try:
            ready = await self._supervisors.of(self._entrants[name]).wake(rules, limits)
            ready = self._failures.apply(ready)
        except Absent as absence:
            self.absent[name] = absence
            self._settings.say(f"{name} is absent: {absence}")
        else:
            self._servers[name], self.versions[name] = ready, ready.hello.version

    async def aclose(self) -> None:
        for worker in self._workers:
            await worker.aclose()
        self._journals.cleanup()
