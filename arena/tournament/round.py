"""A round that is open for play. It is played in turns, and each turn has a secret of its own."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import trio
from msgspec.structs import replace

from arena.bots.supervisor import supervising
from arena.config.model import Tournament
from arena.errors import ArenaError, Unfinished
from arena.event_loop import leaves
from arena.formats.deals import Scheduled, seed_hash
from arena.formats.interface import RoundFormat
from arena.formats.knockout import Knockout
from arena.formats.plan import Plan
from arena.formats.round_robin import RoundRobin
from arena.publishing.process import PublisherProcess
from arena.referee.record import FinishedGame, PlayedGame
from arena.runner.runner import running
from arena.runner.settings import RunnerSettings
from arena.standings.model import Leaderboard
from arena.stats.models import FIRST_MODEL
from arena.storage.results_writer import WritableStore
from arena.text import counted
from arena.tournament.attendance import Attendance
from arena.tournament.options import Progress, RunOptions, default_workers
from arena.tournament.planning import likely_mistakes, make_plan, refuse_contradictions
from arena.tournament.recording import Recorder
from arena.tournament.registration import freeze_uploads

_REFRESH_S = 1.5
_REFRESH_REST = 10  # times as long as the last refresh took

_Result = TypeVar("_Result")
_Show = Callable[[PlayedGame], Awaitable[None]]


class Round:
    """`play`, `conclude`, `close`, `void`, `publish` and `finish` are for between turns."""

    def __init__(
        self,
        tournament: Tournament,
        store: WritableStore,
        publisher: PublisherProcess,
        progress: Progress,
    ) -> None:
        self.revision = 0  # it grows with each turn, and with each change between turns
        self._store, self._progress, self._say = store, progress, progress.say
        self._recorder = Recorder(publisher.plan, store, self._say)
        self.attendance = Attendance(tournament, self._recorder)
        self._publisher = publisher
        self._is_paused = False
        self._playable: tuple[object, bool] = None, False
        self._changing = trio.Lock()  # the plan

    async def recover(self) -> None:
        """Saves the plan, and reveals any secret that a killed run left."""
        await self._recorder.change_plan(self.plan, self.tournament)
        await self._recorder.reveal(is_finished=self.format.is_finished)

    @property
    def tournament(self) -> Tournament:
        return self.attendance.tournament

    @property
    def format(self) -> RoundFormat:
        return self._recorder.format

    @property
    def plan(self) -> Plan:
        return self.format.plan

    @property
    def is_open_ladder(self) -> bool:
        return self.plan.is_open_ladder

    @property
    def hangs_on_teams(self) -> bool:
        """Whether a team that leaves or comes back changes its results."""
        return self.format.games_played > 0 and not (self.plan.closed and self.format.is_finished)

    @property
    def can_play(self) -> bool:
        """Whether a turn would have anything to do."""
        if self.attendance.to_call:
            return True
        # It is asked often, and a round robin that is held up has many pairings to go through.
        state = self.revision, self.plan, self.format.games_played, self._holding_up
        if state != self._playable[0] or not isinstance(self.format, RoundRobin):
            self._playable = state, self._next_playable() is not None
        return self._playable[1]

    @property
    def _holding_up(self) -> set[str]:
        return self.attendance.absent.keys() - self.attendance.forfeiting

    def _next_playable(self) -> Scheduled | None:
        missing = self._holding_up
        for variant, members, numbers in self.format.due():
            if missing.isdisjoint(members):
                return Scheduled(variant, members, numbers.start)
        return None

    async def step(self, options: RunOptions, show: _Show) -> None:
        """A turn of a knockout's next game alone, which is stored only after `show` has had it."""
        format = self.format
        assert isinstance(format, Knockout)
        format.only = self._next_playable()
        try:
            if format.only is not None:
                await self.play(options, show)
        finally:
            format.only = None

    async def play(self, options: RunOptions, show: _Show | None = None) -> None:
        """One turn: plays what is due, and what becomes due, until nothing can be played."""
        self.revision += 1
        fixed, stored = self.tournament.seed, self._recorder.games_stored
        seed, self._is_paused = fixed or secrets.token_hex(32), False
        await self._recorder.write(lambda: self._store.add_seed(seed, fixed=bool(fixed)))
        if self.tournament.registration and not self.is_open_ladder:
            await self._recorder.write(lambda: freeze_uploads(self.tournament, self._store))
        try:
            await self._play(seed, options, show)
        except BaseException as error:
            with suppress(ArenaError):  # the first error says more
                await self._end_turn(has_stored_all=False)
            is_ours = all(isinstance(each, ArenaError) for each in leaves(error))
            if self._recorder.games_stored > stored and is_ours:
                raise Unfinished(str(next(leaves(error)))) from error
            raise
        try:
            await self._end_turn(has_stored_all=True)
            await self._close_if_due()
        except ArenaError as error:
            raise Unfinished(str(error)) from error

    async def conclude(self) -> None:
        """A round can also finish between turns, as when the team that held it up leaves."""
        if self.format.is_finished:
            self.attendance.end_forfeits()
            await self._recorder.reveal(is_finished=True)
            await self._close_if_due()

    async def _close_if_due(self) -> None:
        if self.tournament.season and self.format.is_finished:
            await self.close()

    async def _play(self, seed: str, options: RunOptions, show: _Show | None) -> None:
        tournament, format = self.tournament, self.format
        settings = self._runner_settings(seed, options)
        async with (
            supervising(tournament.log_folder, tournament.secrets) as supervisors,
            running(format, (), supervisors, settings) as runner,
            trio.open_nursery() as nursery,
        ):
            with self.attendance.directing(runner):
                if self._is_paused:
                    runner.drain()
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
                        if show and isinstance(event, FinishedGame) and not event.void_reason:
                            await show(event.game)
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
            memory_mb=options.memory_mb,
            names_logs=True,
            say=self._say,
        )

    def _show_progress(self) -> None:
        self._progress.show(self.format.games_played, self.format.games_planned)

    async def _store_events(self) -> bool:
        has_stored = await self._recorder.store()
        if has_stored and self.attendance.runner is not None:
            if self.is_open_ladder:
                self.attendance.runner.enter()
            self._show_progress()
        return has_stored

    async def _keep_storing(self) -> None:
        while True:
            await self._recorder.wait()
            await self._store_events()

    async def _keep_publishing(self) -> None:
        def news() -> object:
            return self._recorder.games_stored, self.plan, self.revision, self.analysed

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
        with trio.CancelScope(shield=True):
            try:
                await self._recorder.store()
            finally:
                self._progress.end()
            await self._recorder.reveal(is_finished=has_stored_all and self.format.is_finished)

    def pause(self) -> None:
        """Ends the turn once the games in play, and the rest of their deals, are over."""
        self._is_paused = True
        if self.attendance.runner is not None:
            self.attendance.runner.drain()

    async def announce(self, kind: str, text: str) -> str:
        """Stores an action of the organiser's, to be published. Returns `text`."""
        await self._recorder.write(lambda: self._store.add_ruling(kind, text))
        self.revision += 1
        return text

    async def update(self, tournament: Tournament) -> None:
        """Takes the bots as they are entered now. A team that leaves plays no more."""
        async with self._changing:
            before, attendance = self.tournament.bots, self.attendance
            attendance.take(tournament)
            if (bots := self.tournament.bots) == before:
                return
            was_in, is_in = {bot.name for bot in before}, {bot.name for bot in bots}
            for name in sorted(was_in ^ is_in):
                self._say(f"{name} {'is in' if name in is_in else 'has left, and plays no more'}.")
            # A bracket is drawn anew until its first game, but not under a runner that plays it.
            if was_in != is_in and not (attendance.runner and self.plan.format_name == "knockout"):
                plan = await self._recorder.write(lambda: make_plan(tournament, self._store))
                await self._change_plan(plan)
            attendance.tell_runner()
            attendance.call(bot.name for bot in set(bots).difference(before))

    async def _change_plan(self, plan: Plan) -> None:
        if plan != self.plan:
            await self._recorder.change_plan(plan, self.tournament)
            self._publisher.plan = plan

    async def close(self) -> None:
        """Keeps the table as it is, whatever happens to teams later.

        A ladder has its closing games to play first, and a knockout plays on to its winner.
        """
        async with self._changing:
            if self.plan.closed:
                return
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
        before, self.revision = self._recorder, self.revision + 1
        self._recorder = await before.write(lambda: Recorder(self.plan, self._store, self._say))
        self._recorder.found, self.attendance.recorder = before.found, self._recorder
        self.attendance.end_forfeits()
        await self._publisher.aclose()
        return result

    @property
    def analysed(self) -> int:
        return self._publisher.analysed

    async def publish(self) -> None:
        await self._publisher.refresh()

    async def finish(self, *, review: bool = True) -> Leaderboard:
        """Publishes for the last time."""
        return await self._publisher.finish(self.tournament.review_moves if review else 0)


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
