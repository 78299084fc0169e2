"""A round that is open for play. It is played in turns, and each turn has a secret of its own."""

import dataclasses
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import trio
from msgspec.structs import replace

from arena.bots.entrant import Entrant, Launched
from arena.bots.supervisor import supervising
from arena.bots.waking import Absent
from arena.child_process import usable_cores
from arena.config.model import Tournament
from arena.errors import ArenaError, Unfinished
from arena.event_loop import leaves
from arena.formats.deals import seed_hash
from arena.formats.interface import Format, RoundFormat
from arena.formats.ladder import Ladder
from arena.formats.plan import Plan
from arena.publishing.process import PublisherProcess
from arena.runner.runner import Runner, RunnerSettings, running
from arena.standings.model import Leaderboard
from arena.stats.ratings import FIRST_MODEL
from arena.storage.results_writer import WritableStore
from arena.text import counted
from arena.tournament.planning import likely_mistakes, make_plan, refuse_contradictions
from arena.tournament.recording import Recorder
from arena.tournament.registration import freeze_uploads

_REFRESH_S = 1.5
_REFRESH_REST = 10  # times as long as the last refresh took
_REQUESTS_PER_STOCK_CARD = 5
_REQUESTS_PER_WORKER = 100_000  # some 15 seconds of one core: less is not worth a process
_MOST_DEFAULT_WORKERS, _MOST_WORKERS = 8, 256

_Result = TypeVar("_Result")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    fresh: bool = False
    forfeit_absent: bool = False
    close: bool = False
    workers: int | None = None
    dask: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise ArenaError(f"--workers must be from 1 to {_MOST_WORKERS}, not {self.workers}")
        if self.workers is not None and self.dask is not None:
            raise ArenaError("--dask uses every worker of the cluster, so leave out --workers")


class Progress:
    """How a run tells of itself. This one only logs; the command line has one that draws a bar."""

    def say(self, message: str) -> None:
        logging.getLogger("arena").info(message)

    def show(self, played: int, planned: int) -> None:
        """The store has `played` games. The first call since `end` comes before any new one."""

    def end(self) -> None:
        """No more games will come."""


def default_workers(format: Format, cores: int | None = None) -> int:
    """At most half the cores: the bots, the store and the publisher need some too."""
    cards = sum(
        len(numbers) * len(members) * format.variants[variant].stock
        for variant, members, numbers in format.due()
    )
    worthwhile = cards * _REQUESTS_PER_STOCK_CARD // _REQUESTS_PER_WORKER
    return max(1, min((cores or usable_cores()) // 2, worthwhile, _MOST_DEFAULT_WORKERS))


class Round:
    """`update` and `pause` may be called at any time, and the rest between turns."""

    def __init__(
        self,
        tournament: Tournament,
        store: WritableStore,
        publisher: PublisherProcess,
        progress: Progress,
    ) -> None:
        self.tournament = tournament
        self.absent: dict[str, Absent] = {}  # in the last turn, or so far in this one
        self._store, self._progress, self._say = store, progress, progress.say
        self._recorder = Recorder(publisher.plan, store, self._say)
        self._publisher = publisher
        self._runner: Runner | None = None
        self._is_paused = False

    async def recover(self) -> None:
        """Saves the plan, and reveals any secret that a killed run left."""
        await self._recorder.change_plan(self.plan, self.tournament)
        await self._recorder.reveal(is_finished=self.format.is_finished)

    @property
    def format(self) -> RoundFormat:
        return self._recorder.format

    @property
    def plan(self) -> Plan:
        return self.format.plan

    @property
    def is_open_ladder(self) -> bool:
        return isinstance(self.format, Ladder) and not self.plan.closed

    async def play(self, options: RunOptions, call: Iterable[str] = ()) -> None:
        """One turn: plays what is due, and what becomes due, until nothing can be played.

        The bots in `call` are woken even if they have no games, which is how a ladder finds
        their versions.
        """
        fixed, stored = self.tournament.seed, self._recorder.games_stored
        seed, self._is_paused = fixed or secrets.token_hex(32), False
        await self._recorder.write(lambda: self._store.add_seed(seed, fixed=bool(fixed)))
        if self.tournament.registration and not self.is_open_ladder:
            await self._recorder.write(lambda: freeze_uploads(self.tournament, self._store))
        try:
            await self._play(seed, options, call)
        except BaseException as error:
            with suppress(ArenaError):  # the first error says more
                await self._end_turn(has_stored_all=False)
            is_ours = all(isinstance(each, ArenaError) for each in leaves(error))
            if self._recorder.games_stored > stored and is_ours:
                raise Unfinished(str(next(leaves(error)))) from error
            raise
        try:
            await self._end_turn(has_stored_all=True)
            if self.tournament.season and self.format.is_finished:
                await self.close()
        except ArenaError as error:
            raise Unfinished(str(error)) from error

    async def _play(self, seed: str, options: RunOptions, call: Iterable[str]) -> None:
        tournament, format = self.tournament, self.format
        settings = self._runner_settings(seed, options)
        async with (
            supervising(tournament.log_folder, tournament.secrets) as supervisors,
            running(format, tournament.bots, supervisors, settings) as runner,
            trio.open_nursery() as nursery,
        ):
            self._runner, self.absent = runner, runner.absent
            self._tell_runner()
            runner.call(call)
            await self.publish()  # the secret's hash is out before its first game
            if tournament.seed is None:
                self._say(f"This run's secret has the SHA-256 hash {seed_hash(seed)}")
            nursery.start_soon(self._keep_storing)
            nursery.start_soon(self._keep_publishing)
            await runner.gather()
            if not self.is_open_ladder:  # whose games are known once its bots are stored
                self._show_progress()
            is_busy = True
            while is_busy:  # a ladder names more games once those before are stored
                async for event in runner:
                    self._recorder.take(event)
                is_busy = await self._store_events() or not runner.is_idle
            nursery.cancel_scope.cancel()
        for bot, breach in supervisors.breaches.items():
            if bot not in runner.absent:
                self._say(f"The sandbox ended {bot} in play, as {breach}.")
        if runner.excused:
            self._say(
                f"The referee itself stalled during {counted(runner.excused, 'request')}, "
                "as on a busy or sleeping machine. No bot was charged for that time, and where "
                "need be it was asked again."
            )

    def _runner_settings(self, seed: str, options: RunOptions) -> RunnerSettings:
        tournament = self.tournament
        return RunnerSettings(
            limits=tournament.limits,
            seed=seed,
            # An open ladder finds other rivals for those of an absent bot.
            if_absent="forfeit" if options.forfeit_absent and not self.is_open_ladder else "wait",
            attempts=self._recorder.attempts,
            # A seeded run must repeat, and the rotations of a paired deal must match.
            redeal_lost_games=tournament.seed is None and tournament.deals == "independent",
            workers=options.workers or default_workers(self.format),
            dask=options.dask,
            names_logs=True,
            say=self._say,
        )

    def _tell_runner(self) -> None:
        if self._runner is not None:
            self._runner.enter(self.tournament.bots)
            # A plan that is fixed keeps a team that has left.
            self._runner.forfeit(self.plan.entered - {bot.name for bot in self.tournament.bots})
            if self._is_paused:
                self._runner.drain()

    def _show_progress(self) -> None:
        self._progress.show(self.format.games_played, self.format.games_planned)

    async def _store_events(self) -> bool:
        has_stored = await self._recorder.store()
        if has_stored and self._runner is not None:
            if self.is_open_ladder:
                self._runner.enter()
            self._show_progress()
        return has_stored

    async def _keep_storing(self) -> None:
        while True:
            await self._recorder.wait()
            await self._store_events()

    async def _keep_publishing(self) -> None:
        def news() -> object:
            return self._recorder.games_stored, self.plan, self._publisher.analysed

        shown, rest_s, warned = news(), _REFRESH_S, False
        while True:
            await trio.sleep(rest_s)
            if shown == news():
                continue
            shown, start = news(), trio.current_time()
            try:
                await self.publish()
            except ArenaError as error:
                if not warned:
                    self._say(f"Warning: the games go on, but {error}")
                warned = True
            rest_s = max(_REFRESH_S, _REFRESH_REST * (trio.current_time() - start))

    async def _end_turn(self, *, has_stored_all: bool) -> None:
        """Runs once no game is in play, because a revealed secret must never deal again."""
        self._runner = None
        with trio.CancelScope(shield=True):
            try:
                await self._recorder.store()
            finally:
                self._progress.end()
            await self._recorder.reveal(is_finished=has_stored_all and self.format.is_finished)

    def pause(self) -> None:
        """Ends the turn once the games in play, and the rest of their deals, are over."""
        self._is_paused = True
        self._tell_runner()

    def call(self, bots: Iterable[str]) -> None:
        """Within a turn, what `play` does with them as it starts."""
        if self._runner is not None:
            self._runner.call(bots)

    async def update(self, tournament: Tournament) -> None:
        """Takes the bots as they are entered now. A team that leaves plays no more."""
        before = self.tournament
        held = {bot.name: bot for bot in before.bots if self._keeps_its_upload(bot)}
        bots = (held.get(bot.name, bot) if _is_upload(bot) else bot for bot in tournament.bots)
        self.tournament = dataclasses.replace(tournament, bots=tuple(bots))
        was_in, is_in = ({bot.name for bot in each.bots} for each in (before, tournament))
        for name in sorted(was_in ^ is_in):
            self._say(f"{name} {'is in' if name in is_in else 'has left, and plays no more'}.")
        # A bracket is drawn anew until its first game, but not under a runner that plays it.
        if was_in != is_in and not (self._runner and self.plan.format_name == "knockout"):
            await self._change_plan(
                await self._recorder.write(lambda: make_plan(tournament, self._store))
            )
        self._tell_runner()

    def _keeps_its_upload(self, bot: Entrant) -> bool:
        """A newer one waits until this one is placed, so no unlucky start can be dropped."""
        if isinstance(self.format, Ladder) and not self.plan.closed:
            return _is_upload(bot) and self.format.is_placing(bot.name)
        return _is_upload(bot) and self._runner is not None

    async def _change_plan(self, plan: Plan) -> None:
        if plan != self.plan:
            await self._recorder.change_plan(plan, self.tournament)
            self._publisher.plan = plan

    async def close(self) -> None:
        """Keeps the table as it is, whatever happens to teams later.

        A ladder has its closing games to play first, and a knockout plays on to its winner.
        """
        if not self.plan.closed:
            can_end = self.plan.format_name in ("round-robin", "gauntlet")
            ends_early = can_end and not self.format.is_finished
            if ends_early and self.plan.rating_model == FIRST_MODEL:  # whose folders are format 1
                raise ArenaError(
                    "a round that was begun with release 0.1 cannot be closed before its end. "
                    "Forfeit its absent bots instead."
                )
            await self._change_plan(replace(self.plan, closed=True, ended_early=ends_early))
            await self._recorder.reveal(is_finished=self.format.is_finished)

    async def void(self, change: Callable[[WritableStore], _Result]) -> _Result:
        """Lets `change` void games, and goes on from what is left."""
        result = await self._recorder.write(lambda: change(self._store))
        self._recorder = Recorder(self.plan, self._store, self._say)
        await self._publisher.aclose()
        return result

    async def publish(self) -> None:
        await self._publisher.refresh()

    async def finish(self, *, review: bool = True) -> Leaderboard:
        """Publishes for the last time."""
        return await self._publisher.finish(review=review)


def _is_upload(bot: Entrant) -> bool:
    return bot.of_team and isinstance(bot, Launched)


def _exposure(tournament: Tournament, folder: Path) -> Iterator[str]:
    if tournament.path.resolve().is_relative_to(folder.resolve()):
        yield (
            f"Warning: {folder} also holds the tournament file and its store, which are "
            "private. Do not put that folder on the web."
        )


@asynccontextmanager
async def open_round(
    tournament: Tournament, store: WritableStore, folder: Path, progress: Progress
) -> AsyncIterator[Round]:
    """If it is left by an error, what was played is still published."""
    for notice in store.notices:
        progress.say(notice)
    refuse_contradictions(tournament, store)
    plan = make_plan(tournament, store)
    for warning in [*likely_mistakes(tournament, plan, store), *_exposure(tournament, folder)]:
        progress.say(warning)
    async with aclosing(PublisherProcess(plan, store.path, folder, progress.say)) as publisher:
        opened = Round(tournament, store, publisher, progress)
        await opened.recover()
        try:
            yield opened
        except BaseException:
            if publisher.is_unfinished:
                with suppress(ArenaError):
                    await opened.finish(review=False)
            raise
