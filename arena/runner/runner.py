"""Plays whatever a format has due: wakes the bots, hands games to workers, and yields results."""

import math
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self, TypeAlias

import trio

from arena.bots.entrant import Entrant, Hosted, Limits
from arena.bots.http.bot import ReadyBot
from arena.bots.supervisor import BotSupervisor, Supervisors
from arena.bots.waking import Absent
from arena.formats.deals import Scheduled
from arena.formats.interface import Format
from arena.referee.pacing import MOST_WAITS, Pace, Wait
from arena.referee.record import Absence, FinishedGame, GameRecord
from arena.runner.cluster import run_cluster
from arena.runner.dispatch import Assignment, Dispatcher
from arena.runner.memory import MemoryBudget
from arena.runner.messages import BotDown, Finished, Latencies, PlayGame
from arena.runner.pool import PoolEvent, WorkerJoined, WorkerLost, WorkerPool
from arena.runner.slots import Worker
from arena.text import counted, duration

# The first games wait for the last bot only while others keep arriving this closely.
_GATHER_S = 2.0
_QUIET_WAIT_S, _STOPPING_S = 3.0, 0.02
_MOST_OUTAGES_PER_GAME = 3  # after these its result stands, or two broken bots would never finish
_OUTAGE = "Every seat was out of reach at once, so the referee dealt the game again."


@dataclass(frozen=True, kw_only=True)
class RunnerSettings:
    limits: Limits
    seed: str
    # An absent bot's games wait for another run, or are forfeited. Or the run stops, and the
    # games that finished since that bot went down do not count.
    if_absent: Literal["wait", "forfeit", "stop"] = "wait"
    attempts: Mapping[Scheduled, int] = field(default_factory=dict)  # deals that were voided
    redeal_lost_games: bool = False  # bots have seen some of their cards
    workers: int = 1
    dask: str | None = None
    memory_mb: float = math.inf  # for all the launched bots that run at once
    names_logs: bool = False  # they outlast the command
    say: Callable[[str], object] = lambda _: None


class _Woken(NamedTuple):
    bot: str
    outcome: ReadyBot | Absent | None  # None: it was changed meanwhile


class _OpenGame(NamedTuple):
    assignment: Assignment
    order: PlayGame
    attempt: int


Event: TypeAlias = ReadyBot | Absence | Wait | FinishedGame
# None only makes the runner look for games to start.
_Message: TypeAlias = PoolEvent | _Woken | None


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
    ) -> None:
        self.absent: dict[str, Absent] = {}  # one that is in here as it enters is not woken
        self.excused = 0
        self._format, self._supervisors, self._settings = format, supervisors, settings
        self._nursery, self._say = nursery, settings.say
        self._post, self._inbox = trio.open_memory_channel[_Message](math.inf)
        self._pool = WorkerPool(settings.limits, self._post)
        self._workers_ready = trio.Event()
        self._dispatcher = Dispatcher(format)
        self._attempts = Counter(settings.attempts)
        # Each entered bot is in one of these three, or absent.
        self._asleep: dict[str, None] = {}  # to be woken once it has games left, and none open
        self._waking: dict[str, trio.CancelScope] = {}
        self._present: dict[str, ReadyBot] = {}
        self._entered: dict[str, BotSupervisor] = {}
        self._called: set[str] = set()
        self._held: set[str] = set()
        self._forfeiting: set[str] = set()
        self._memory = MemoryBudget(settings.memory_mb)
        self._stopping = 0  # bots of the last wave, whose memory is not free yet
        self._open: dict[str, _OpenGame] = {}
        self._paces: dict[str, Pace] = {}
        self._outages: Counter[Scheduled] = Counter()
        self._uncounted: deque[FinishedGame] = deque()
        self._events: deque[Event] = deque()
        nursery.start_soon(self._start_workers)
        nursery.start_soon(self._watch_crashes)

    def enter(self, entrants: Iterable[Entrant] = ()) -> None:
        """Takes in newcomers and changed bots, and asks the format anew what is due."""
        for entrant in entrants:
            name = entrant.name
            if name not in self._entered:
                if name not in self.absent:
                    self._asleep[name] = None
                self._leave(name)
            elif entrant != self._entered[name].latest:
                self._called.add(name)
                if name in self._waking and isinstance(self._entered[name].entrant, Hosted):
                    self._waking[name].cancel()  # or it would wait on at its old address
            self._entered[name] = self._supervisors.of(entrant)
            self._memory.enter(entrant)
        under_way = [each.assignment.game for each in self._open.values()]
        self._dispatcher.reload(under_way + [each.game.scheduled for each in self._uncounted])
        self._wake_those_needed()
        self._post.send_nowait(None)

    def call(self, bots: Iterable[str]) -> None:
        """Wakes them anew once their open games are over, even if absent or with no games left."""
        self._called.update((self._entered.keys() & bots) - self._waking.keys())
        self._wake_those_needed()
        self._post.send_nowait(None)

    def forfeit(self, bots: Iterable[str]) -> None:
        """From now on these bots forfeit their games, whether or not they are entered."""
        before, self._forfeiting = self._forfeiting, set(bots)
        self._reseat(before ^ self._forfeiting)

    def hold(self, bots: Iterable[str]) -> None:
        """From now on these bots are not woken and start no game, and the runner waits for them."""
        before, self._held = self._held, set(bots)
        self._reseat(before ^ self._held)

    def _reseat(self, bots: Iterable[str]) -> None:
        for name in bots:
            self._leave(name)
            if name in self._present and name not in self._held | self._forfeiting:
                self._dispatcher.arrive(name, self._present[name].concurrency)
            self._post.send_nowait(None)

    def _forfeits(self, name: str) -> bool:
        is_absent = name in self.absent and self._settings.if_absent == "forfeit"
        return is_absent or name in self._forfeiting

    def _leave(self, name: str) -> None:
        self._dispatcher.leave(name, forfeits=self._forfeits(name))

    def is_in_a_game(self, bot: str) -> bool:
        return self._dispatcher.has_open_games(bot)

    @property
    def waking(self) -> set[str]:
        """With those that are called, and wait to be woken."""
        return self._called.union(self._waking)

    def drain(self) -> None:
        """Finishes the games in play and the rest of their deals, and starts no other."""
        self._dispatcher.drain()
        self._post.send_nowait(None)

    async def gather(self) -> None:
        """Waits for the workers, and for most bots, so that all start about together."""
        await self._workers_ready.wait()
        while self._waking and not (self._must_stop or self._dispatcher.is_draining):
            with trio.move_on_after(_GATHER_S if self._present else math.inf) as waiting:
                self._handle(await self._inbox.receive())
            if waiting.cancelled_caught:
                return

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while True:
            self._wake_those_needed()
            self._count_finished_games()
            if self._events:
                return self._events.popleft()
            if self._must_stop:
                raise StopAsyncIteration
            self._start_games()
            self._start_next_wave()
            if self.is_idle:
                raise StopAsyncIteration
            self._handle(await self._inbox.receive())

    @property
    def is_idle(self) -> bool:
        """Whether iterating would end at once. `enter` and `call` make it busy again."""
        dispatcher = self._dispatcher
        waking = (self._waking or self._called & self._held) and not dispatcher.is_draining
        has_mail = self._inbox.statistics().current_buffer_used
        waits = any(dispatcher.has_games_left(bot) for bot in self._held if bot not in self.absent)
        return self._must_stop or not (self._open or waking or has_mail or waits)

    @property
    def _must_stop(self) -> bool:
        if self._settings.if_absent == "stop" and self.absent:
            return True
        return self._format.is_finished

    def _start_games(self) -> None:
        for assignment in self._dispatcher.assignments():
            game = assignment.game
            deal = self._format.deal(self._settings.seed, game, self._attempts[game])
            bots = [(self._present[name], slots) for name, slots in assignment.slots.items()]
            paces = {name: self._paces[name] for name in assignment.slots if name in self._paces}
            order = PlayGame(deal, self._format.variants[game.variant], bots, paces)
            self._open[deal.game] = _OpenGame(assignment, order, self._attempts[game])
            self._pool.order(assignment.worker, order)

    def _handle(self, message: _Message) -> None:
        match message:
            case Finished(game_id, record):
                self._finish(self._open.pop(game_id), record)
            case Latencies(means):
                self._dispatcher.note_latency(means)
            case BotDown(name):
                self._bot_down(name)
            case Wait(name, seconds, pace):
                self._paces[name] = pace
                self._events.append(message)
                self._say(
                    f"{name} has hit a rate limit. It gets wait {pace.waits} of {MOST_WAITS}, for "
                    f"{duration(seconds)}, and then {pace.per_minute:,.0f} requests a minute."
                )
            case _Woken(name, outcome):
                self._woken(name, outcome)
            case WorkerJoined(worker):
                self._dispatcher.slots.workers.append(worker)
                # Waking them again shows whether its machine can reach them.
                for name in self._pool.untried_from(worker):
                    self._bot_down(name)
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
        if not record.outage or self._outages[scheduled] == _MOST_OUTAGES_PER_GAME:
            self._dispatcher.finish(opened.assignment)
            self._uncounted.append(finished)
            return
        self._outages[scheduled] += 1
        self._dispatcher.put_back(opened.assignment)
        if self._settings.if_absent != "stop":  # a match lists no voids, and keeps its cards
            self._attempts[scheduled] += 1
            self._events.append(finished._replace(void_reason=_OUTAGE))

    def _count_finished_games(self) -> None:
        if self._settings.if_absent == "stop" and len(self._present) < len(self._entered):
            return
        while self._uncounted:
            game = (finished := self._uncounted.popleft()).game
            for series in self._format.record(game.scheduled, game.winners):
                self._dispatcher.add(series)
            self._events.append(finished)

    def _wake_those_needed(self) -> None:
        dispatcher, always = self._dispatcher, self._settings.if_absent == "stop"
        for name in self._called - self._waking.keys() - self._asleep.keys():
            self._present.pop(name, None)
            self.absent.pop(name, None)
            self._asleep[name] = None
            self._leave(name)
        needed = [
            name
            for name in self._asleep
            if always or name in self._called or dispatcher.has_games_left(name)
            if not (dispatcher.has_open_games(name) or name in self._held or self._forfeits(name))
        ]
        for name in self._memory.admit(needed) if needed else ():
            del self._asleep[name]
            self._called.discard(name)
            self._waking[name] = trio.CancelScope()
            self._nursery.start_soon(self._wake, name)

    def _start_next_wave(self) -> None:
        """Once the launched bots that run have played all that they can, others take over."""
        dispatcher, wave = self._dispatcher, self._memory.wave
        if not self._memory.has_waiting(self._asleep) or dispatcher.is_draining:
            return
        if not wave.isdisjoint(self._waking) or any(map(dispatcher.has_open_games, wave)):
            return
        ready = (self._asleep.keys() | self._present.keys()) - self._held
        groups = [[bot] for bot in self._called] + [
            [bot for bot in members if not self._forfeits(bot)]
            for members in dispatcher.pairings_left()
        ]
        for name in self._memory.next_wave(filter(ready.issuperset, groups)):
            self._bot_down(name)
            self._stopping += 1
            self._nursery.start_soon(self._stop, name)
        self._wake_those_needed()

    async def _stop(self, name: str) -> None:
        await self._entered[name].stop()
        self._stopping -= 1

    async def _wake(self, name: str) -> None:
        limits, tell_at = self._settings.limits, trio.current_time() + _QUIET_WAIT_S

        def tell_once(cause: str) -> None:
            nonlocal tell_at
            if trio.current_time() > tell_at:
                tell_at = math.inf
                wait_s = limits.startup_for(self._entered[name].entrant)
                self._say(f"Waiting up to {wait_s:g} s for {name}: {cause}.")

        rules = next(iter(self._format.variants.values()))
        outcome: ReadyBot | Absent | None = None
        with self._waking[name]:
            while self._stopping:  # noqa: ASYNC110, it takes a moment
                await trio.sleep(_STOPPING_S)
            try:
                outcome = await self._entered[name].wake(rules, limits, tell_once)
            except Absent as absence:
                outcome = absence
        if isinstance(outcome, ReadyBot):
            await self._workers_ready.wait()
            if notice := await self._pool.find_routes(outcome):
                self._say(notice)
        self._post.send_nowait(_Woken(name, outcome))

    def _woken(self, name: str, outcome: ReadyBot | Absent | None) -> None:
        del self._waking[name]
        if outcome is None:
            self._asleep[name] = None
        elif isinstance(outcome, Absent):
            self.absent[name] = outcome
            now = datetime.now(UTC)
            self._events.append(Absence(name, now, outcome.cause, outcome.request, outcome.reply))
            self._say(f"{name} is absent: {outcome}")
            self._leave(name)
        else:
            self._present[name] = outcome
            self._reseat([name])
            self._events.append(outcome)

    def _bot_down(self, name: str) -> None:
        if self._present.pop(name, None):
            self._leave(name)
            self._asleep[name] = None

    async def _watch_crashes(self) -> None:
        async for name in self._supervisors.crashes:
            if name in self._entered:
                bot = self._entered[name]
                what = (
                    f"is restarted, as {bot.breach}" if bot.breach else "crashed and is restarted"
                )
                log = f" Its log is {bot.log}." if self._settings.names_logs else ""
                self._say(f"{name} {what}.{log}")
                self._post.send_nowait(BotDown(name))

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
        lost = [each for each in self._open.values() if each.assignment.worker is worker]
        self._say(
            f"Lost {worker.name}. Its {counted(len(lost), 'unfinished game')} will be played again."
        )
        for assignment, order, _ in lost:
            del self._open[order.deal.game]
            self._dispatcher.put_back(assignment)
            self._attempts[assignment.game] += self._settings.redeal_lost_games
        self._dispatcher.mark_all_ready()


@asynccontextmanager
async def running(
    format: Format, entrants: Iterable[Entrant], supervisors: Supervisors, settings: RunnerSettings
) -> AsyncIterator[Runner]:
    """Bots and workers start to wake at once. Leaving this abandons the games in play."""
    async with trio.open_nursery() as nursery:
        runner = Runner(format, supervisors, settings, nursery)
        runner.enter(entrants)
        yield runner
        nursery.cancel_scope.cancel()
