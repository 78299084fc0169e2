"""Plays whatever a format has due: hands games to workers, and yields their results."""

import math
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple, Self, TypeAlias

import trio

from arena.bots.entrant import Entrant
from arena.bots.http.bot import ReadyBot
from arena.bots.supervisor import Supervisors
from arena.formats.deals import Scheduled
from arena.formats.interface import Format
from arena.referee.blame import MOST_OUTAGES_PER_GAME
from arena.referee.pacing import MOST_WAITS, LinkWait, Pace, Wait
from arena.referee.record import Absence, FinishedGame, GameRecord
from arena.runner.cluster import run_cluster
from arena.runner.dispatch import Assignment, Dispatcher, Worker
from arena.runner.messages import (
    BotDown,
    Finished,
    Interrupted,
    Latencies,
    PlayGame,
    RunnerSettings,
)
from arena.runner.pool import PoolEvent, WorkerJoined, WorkerLost, WorkerPool
from arena.runner.registry import BotRegistry
from arena.runner.reservations import Reservations
from arena.runner.waker import Waker, Woken
from arena.system.text import counted, duration

# The first games wait for the last bot only while others keep arriving this closely.
_GATHER_S = 2.0
_OUTAGE = "Every seat was out of reach at once, so the referee dealt the game again."


class _OpenGame(NamedTuple):
    assignment: Assignment
    order: PlayGame
    attempt: int


Event: TypeAlias = ReadyBot | Absence | Wait | LinkWait | FinishedGame
# None only makes the runner look for games to start.
_Message: TypeAlias = PoolEvent | Woken | None


class Runner:
    """Iterate over it to play. It yields woken and absent bots, waits, and finished games.

    Games start only while the caller waits for the next of these, so handle each without delay.
    """

    def __init__(
        self,
        format: Format,
        supervisors: Supervisors,
        settings: RunnerSettings,
        nursery: trio.Nursery,
        bots: BotRegistry,
        reservations: Reservations,
    ) -> None:
        self.excused = 0
        self.absent, self._bots = bots.absent, bots
        self._format, self._settings = format, settings
        self._nursery, self._say = nursery, settings.say
        self._post, self._inbox = trio.open_memory_channel[_Message](math.inf)
        self._pool = WorkerPool(settings.limits, self._post)
        self._workers_ready = trio.Event()
        self._dispatcher = Dispatcher(format)
        self._attempts = Counter(settings.attempts)
        self._open: dict[str, _OpenGame] = {}
        self._paces: dict[str, Pace] = {}
        self._outages: Counter[Scheduled] = Counter()
        self._uncounted: deque[FinishedGame] = deque()
        self._events: deque[Event] = deque()
        nursery.start_soon(self._start_workers)
        self.waker = Waker(
            format,
            self._dispatcher,
            supervisors,
            settings,
            nursery,
            bots=bots,
            reservations=reservations,
            post=self._post.send_nowait,
            find_routes=self._find_routes,
        )

    def enter(self, entrants: Iterable[Entrant] = ()) -> None:
        """Takes in newcomers and changed bots, and asks the format anew what is due."""
        self._bots.enter(entrants)
        under_way = [each.assignment.game for each in self._open.values()]
        self._dispatcher.reload(under_way + [each.game.scheduled for each in self._uncounted])
        self.waker.wake_those_needed()
        self._post.send_nowait(None)

    def drain(self) -> None:
        """Finishes the games in play and the rest of their deals, and starts no other."""
        self._dispatcher.drain()
        self._post.send_nowait(None)

    async def gather(self) -> None:
        """Waits for the workers, and for most bots, so that all start about together."""
        await self._workers_ready.wait()
        while self._bots.waking and not (self._must_stop or self._dispatcher.is_draining):
            with trio.move_on_after(_GATHER_S if self._bots.present else math.inf) as waiting:
                self._handle(await self._inbox.receive())
            if waiting.cancelled_caught:
                return

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while True:
            self.waker.wake_those_needed()
            self._count_finished_games()
            if self._events:
                return self._events.popleft()
            if self._must_stop:
                raise StopAsyncIteration
            self._start_games()
            self.waker.start_next_wave()
            if self.is_idle:
                raise StopAsyncIteration
            self._handle(await self._inbox.receive())

    @property
    def is_idle(self) -> bool:
        """Whether iterating would end at once. A change to its bots makes it busy again."""
        has_mail = self._inbox.statistics().current_buffer_used
        return self._must_stop or not (self._open or has_mail or self.waker.awaits_a_bot)

    @property
    def _must_stop(self) -> bool:
        if self._settings.if_absent == "stop":
            return bool(self.absent) or self._format.is_finished
        # A team that withdraws can finish the round, and must not undo its games in play by that.
        return self._format.is_finished and not self._open

    def _start_games(self) -> None:
        for assignment in self._dispatcher.assignments():
            game = assignment.game
            deal = self._format.deal(self._settings.seed, game, self._attempts[game])
            bots = [(self._bots.present[name], slots) for name, slots in assignment.slots.items()]
            paces = {name: self._paces[name] for name in assignment.slots if name in self._paces}
            order = PlayGame(deal, self._format.variants[game.variant], bots, paces)
            self._open[deal.game] = _OpenGame(assignment, order, self._attempts[game])
            self._pool.order(assignment.worker, order)

    def _handle(self, message: _Message) -> None:
        match message:
            case Finished(game_id, record):
                self._finish(self._open.pop(game_id), record)
            case Interrupted(game_id, name, failure):
                self.waker.note_arena_failure(name, failure)
                self._play_again(game_id)
            case LinkWait(name, seconds):
                self._events.append(message)
                self._say(f"The link to {name} was down. Its games waited {duration(seconds)}.")
            case Latencies(means):
                self._dispatcher.note_latency(means)
            case BotDown(name):
                self.waker.bot_down(name)
            case Wait(name, seconds, pace):
                self._paces[name] = pace
                self._events.append(message)
                self._say(
                    f"{name} has hit a rate limit. It gets wait {pace.waits} of {MOST_WAITS}, for "
                    f"{duration(seconds)}, and then {pace.per_minute:,.0f} requests a minute."
                )
            case Woken(name, outcome):
                if event := self.waker.woken(name, outcome):
                    self._events.append(event)
            case WorkerJoined(worker):
                self._dispatcher.slots.workers.append(worker)
                # Waking them again shows whether its machine can reach them.
                for name in self._pool.untried_from(worker):
                    self.waker.bot_down(name)
                self._dispatcher.mark_all_ready()
            case WorkerLost(worker):
                self._worker_lost(worker)
        if not self._open:
            self._dispatcher.mark_all_ready()

    def _finish(self, opened: _OpenGame, record: GameRecord) -> None:
        self.excused += record.excused
        deal, scheduled = opened.order.deal, opened.assignment.game
        versions = {bot.name: bot.hello.version for bot, _ in opened.order.bots}
        finished = record.finished(scheduled, deal, opened.attempt, self._settings.seed, versions)
        if not record.outage or self._outages[scheduled] == MOST_OUTAGES_PER_GAME:
            self._dispatcher.finish(opened.assignment)
            self._uncounted.append(finished)
            return
        self._outages[scheduled] += 1
        self._dispatcher.put_back(opened.assignment)
        if self._settings.if_absent != "stop":  # a match lists no voids, and keeps its cards
            self._attempts[scheduled] += 1
            self._events.append(finished._replace(void_reason=_OUTAGE))

    def _count_finished_games(self) -> None:
        all_are_present = len(self._bots.present) == len(self._bots.entrants)
        if self._settings.if_absent == "stop" and not all_are_present:
            return
        while self._uncounted:
            game = (finished := self._uncounted.popleft()).game
            for series in self._format.record(game.scheduled, game.winners):
                self._dispatcher.add(series)
            self._events.append(finished)

    async def _find_routes(self, bot: ReadyBot) -> None:
        await self._workers_ready.wait()
        if notice := await self._pool.find_routes(bot):
            self._say(notice)

    async def _start_workers(self) -> None:
        pool, settings = self._pool, self._settings
        await self._nursery.start(pool.run_here)
        starting = []
        if settings.dask is not None:
            starting.append(trio.Event())
            self._nursery.start_soon(run_cluster, settings.dask, pool, starting[0])
        elif settings.workers > 1:
            for number in range(1, settings.workers + 1):
                starting.append(trio.Event())
                self._nursery.start_soon(pool.run_process, number, settings.workers, starting[-1])
        for ready in starting:
            await ready.wait()
        self._workers_ready.set()

    def _worker_lost(self, worker: Worker) -> None:
        self._dispatcher.slots.workers.remove(worker)
        lost = [game for game, each in self._open.items() if each.assignment.worker is worker]
        self._say(
            f"Lost {worker.name}. Its {counted(len(lost), 'unfinished game')} will be played again."
        )
        for game_id in lost:
            self._play_again(game_id)
        self._dispatcher.mark_all_ready()

    def _play_again(self, game_id: str) -> None:
        """Put back a game that a failure of the arena has left without a result."""
        assignment = self._open.pop(game_id).assignment
        self._dispatcher.put_back(assignment)
        self._attempts[assignment.game] += self._settings.redeal_lost_games


@asynccontextmanager
async def running(
    format: Format,
    entrants: Iterable[Entrant],
    supervisors: Supervisors,
    settings: RunnerSettings,
    bots: BotRegistry | None = None,
    reservations: Reservations | None = None,
) -> AsyncIterator[Runner]:
    """Start a runner, whose bots and workers begin to wake at once.

    Leaving this abandons the games in play. A round passes its own `bots` and `reservations`,
    which outlast the runner.
    """
    bots, reservations = bots or BotRegistry(), reservations or Reservations()
    async with trio.open_nursery() as nursery:
        runner = Runner(format, supervisors, settings, nursery, bots, reservations)
        with bots.in_play(runner.waker.bots_changed), reservations.during(runner.waker):
            runner.enter(entrants)
            yield runner
        nursery.cancel_scope.cancel()
