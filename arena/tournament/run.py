"""One run of a tournament: from its secret, through the missing games, to the last publishing."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from arena.config.model import Tournament
from arena.errors import ArenaError, Unfinished
from arena.formats.deals import seed_hash
from arena.formats.round_robin import Plan
from arena.referee.admission import usable_cores
from arena.runner.backlog import TableQueue, backlog
from arena.runner.cluster import run_cluster
from arena.runner.runner import Coordinator
from arena.storage.results import WritableStore
from arena.text import counted
from arena.tournament.progress import Progress
from arena.tournament.recorder import Recorder

_REFRESH_S = 1.5
_REFRESH_REST = 10  # times as long as the last refresh took
_REQUESTS_PER_STOCK_CARD = 5
_REQUESTS_PER_WORKER = 100_000  # some 15 seconds of one core: less is not worth a process
_MOST_DEFAULT_WORKERS, _MOST_WORKERS = 8, 256


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    forfeit_absent: bool = False
    workers: int | None = None
    dask: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise ArenaError(f"--workers must be from 1 to {_MOST_WORKERS}, not {self.workers}")
        if self.workers is not None and self.dask is not None:
            raise ArenaError("--dask uses every worker of the cluster, so leave out --workers")


@dataclass
class RunSummary:
    played: int = 0
    absent: dict[str, str] = field(default_factory=dict)  # each with the cause


def default_workers(plan: Plan, tables: Sequence[TableQueue], cores: int | None = None) -> int:
    """At most half the cores: the bots, the store and the publisher need some too."""
    cards = sum(
        each.left * len(each.members) * plan.variants[each.variant].rules.stock for each in tables
    )
    worthwhile = cards * _REQUESTS_PER_STOCK_CARD // _REQUESTS_PER_WORKER
    return max(1, min((cores or usable_cores()) // 2, worthwhile, _MOST_DEFAULT_WORKERS))


class Run:
    """`publish(last)` writes the published folder from the store."""

    def __init__(
        self,
        tournament: Tournament,
        plan: Plan,
        store: WritableStore,
        options: RunOptions,
        progress: Progress,
        publish: Callable[[bool], Awaitable[object]],
    ) -> None:
        self._tournament, self._plan, self._store = tournament, plan, store
        self._options, self._progress, self._publish = options, progress, publish
        self._tables = backlog(plan, store)
        self._to_play = sum(table.left for table in self._tables)
        self._seed = secrets.token_hex(32) if tournament.seed is None else tournament.seed
        self._recorder = Recorder(
            store, self._seed, paired=plan.deals == "paired", on_stored=progress.advance
        )
        self._is_published = False

    async def play(self) -> RunSummary:
        store, tournament = self._store, self._tournament
        store.save_plan(self._plan, tournament.max_tables, tournament.seed)
        store.reveal_seeds(fixed_too=not self._to_play)  # a crashed run left its secret unrevealed
        if not self._to_play:
            self._progress.say(
                f"Nothing to play: the store already has all {self._plan.games_planned:,} games."
            )
            await self._publish(True)
            return RunSummary()
        store.add_seed(self._seed, fixed=tournament.seed is not None)
        try:
            absent = await self._play_games()
        except BaseException as error:
            with suppress(ArenaError):  # the first error says more
                await self._wind_up()
            if self._recorder.stored and (trouble := _only_trouble(error)):
                raise Unfinished(str(trouble)) from trouble
            raise
        try:
            await self._wind_up()
        except ArenaError as error:
            raise Unfinished(str(error)) from error
        return RunSummary(self._recorder.stored, absent)

    async def _play_games(self) -> dict[str, str]:
        planned, progress = self._plan.games_planned, self._progress
        coordinator = Coordinator(
            self._tournament,
            self._tables,
            self._seed,
            self._store,
            self._recorder,
            progress,
            forfeit_absent=self._options.forfeit_absent,
        )
        async with trio.open_nursery() as nursery:

            async def prepare() -> None:
                starting = await self._start_workers(coordinator, nursery)
                await self._publish(False)  # the secret's hash is out before its first game
                self._is_published = True
                if self._tournament.seed is None:
                    progress.say(f"This run's secret has the SHA-256 hash {seed_hash(self._seed)}")
                nursery.start_soon(self._keep_publishing)
                for ready in starting:
                    await ready.wait()

            nursery.start_soon(self._recorder.run)
            await coordinator.play(
                prepare, lambda: progress.begin(planned - self._to_play, planned)
            )
            nursery.cancel_scope.cancel()
        if coordinator.excused:
            progress.say(
                f"The referee itself stalled during {counted(coordinator.excused, 'request')}, "
                "as on a busy or sleeping machine. No bot was charged for that time, and where "
                "need be it was asked again."
            )
        return coordinator.absent

    async def _start_workers(
        self, coordinator: Coordinator, nursery: trio.Nursery
    ) -> list[trio.Event]:
        crew, options = coordinator.crew, self._options
        await nursery.start(crew.run_here)
        if options.dask is not None:
            nursery.start_soon(run_cluster, options.dask, crew, ready := trio.Event())
            return [ready]
        count = options.workers or default_workers(self._plan, self._tables)
        starting = [trio.Event() for _ in range(count if count > 1 else 0)]
        for number, ready in enumerate(starting, start=1):
            nursery.start_soon(crew.run_process, number, count, ready)
        return starting

    async def _keep_publishing(self) -> None:
        shown, rest_s, warned = 0, _REFRESH_S, False
        while True:
            await trio.sleep(rest_s)
            if shown == self._recorder.stored:
                continue
            shown, start = self._recorder.stored, trio.current_time()
            try:
                await self._publish(False)
            except ArenaError as error:
                if not warned:
                    self._progress.say(f"Warning: the games go on, but {error}")
                warned = True
            rest_s = max(_REFRESH_S, _REFRESH_REST * (trio.current_time() - start))

    async def _wind_up(self) -> None:
        """Runs once no game is in play, because a revealed secret must never deal again."""
        with trio.CancelScope(shield=True):
            try:
                await self._recorder.flush()
            finally:
                self._progress.end()
            self._store.reveal_seeds(fixed_too=self._recorder.stored == self._to_play)
            if self._is_published:
                await self._publish(True)


def _only_trouble(error: BaseException) -> ArenaError | None:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error if isinstance(error, ArenaError) else None
