"""One run of a tournament: from its secret, through the missing games, to the last publishing."""

import logging
import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import trio

from arena.bots.supervisor import supervising
from arena.child_process import usable_cores
from arena.config.model import Tournament
from arena.errors import ArenaError, Unfinished
from arena.event_loop import leaves, run_loop
from arena.formats.deals import seed_hash
from arena.formats.interface import Format
from arena.formats.round_robin import Plan
from arena.publishing.process import PublisherProcess
from arena.referee.pacing import Wait
from arena.referee.record import Absence, FinishedGame
from arena.runner.messages import receive_batch
from arena.runner.runner import Event, Runner, RunnerSettings, running
from arena.standings.model import Leaderboard
from arena.storage.results_writer import WritableStore, write_store
from arena.text import counted
from arena.tournament.loading import teams_of, with_teams
from arena.tournament.planning import (
    likely_mistakes,
    make_plan,
    refuse_contradictions,
    resume_format,
)

_REFRESH_S, _TEAMS_S = 1.5, 0.5
_REFRESH_REST = 10  # times as long as the last refresh took
_REQUESTS_PER_STOCK_CARD = 5
_REQUESTS_PER_WORKER = 100_000  # some 15 seconds of one core: less is not worth a process
_MOST_DEFAULT_WORKERS, _MOST_WORKERS = 8, 256


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    fresh: bool = False
    forfeit_absent: bool = False
    workers: int | None = None
    dask: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise ArenaError(f"--workers must be from 1 to {_MOST_WORKERS}, not {self.workers}")
        if self.workers is not None and self.dask is not None:
            raise ArenaError("--dask uses every worker of the cluster, so leave out --workers")


class RunSummary(NamedTuple):
    board: Leaderboard
    absent: dict[str, str]  # each with the cause


class Progress:
    """How a run tells of itself. This one only logs; the command line has one that draws a bar."""

    def say(self, message: str) -> None:
        logging.getLogger("arena").info(message)

    def begin(self, played: int, planned: int) -> None:
        """Games are about to start, and `played` are in the store already."""

    def advance(self, games: int) -> None:
        """That many more games are in the store."""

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


def run_and_publish(
    tournament: Tournament, folder: Path, options: RunOptions, progress: Progress
) -> RunSummary:
    with write_store(tournament.store_path, fresh=options.fresh) as store:
        for notice in store.notices:
            progress.say(notice)
        refuse_contradictions(tournament, store)
        return run_loop(_Run(tournament, store, folder, options, progress).run)


class _Run:
    def __init__(
        self,
        tournament: Tournament,
        store: WritableStore,
        folder: Path,
        options: RunOptions,
        progress: Progress,
    ) -> None:
        self._tournament, self._store, self._options = tournament, store, options
        self._progress, self._say = progress, progress.say
        self._format = resume_format(tournament, store)
        self._seed = secrets.token_hex(32) if tournament.seed is None else tournament.seed
        self._publisher = PublisherProcess(self._format.plan, store.path, folder, self._say)
        self._publisher.analysis = tournament.analysis
        self._versions = {bot: seen[-1] for bot, seen in store.versions().items()}
        self._to_store, self._unstored = trio.open_memory_channel[Event](math.inf)
        self._one_writer = trio.CapacityLimiter(1)
        self._games_stored, self._is_published = 0, False
        for warning in likely_mistakes(tournament, self._format.plan, store):
            self._say(warning)
        if tournament.path.resolve().is_relative_to(folder.resolve()):
            self._say(
                f"Warning: {folder} also holds the tournament file and its store, which are "
                "private. Do not put that folder on the web."
            )

    async def run(self) -> RunSummary:
        store, tournament, format = self._store, self._tournament, self._format
        store.save_plan(format.plan, tournament.max_tables, tournament.seed)
        store.reveal_seeds(fixed_too=format.is_finished)  # a crashed run left its secret unrevealed
        async with aclosing(self._publisher):
            if format.is_finished:
                self._say(
                    f"Nothing to play: the store already has all {format.games_played:,} games."
                )
                return RunSummary(await self._publisher.finish(), {})
            store.add_seed(self._seed, fixed=tournament.seed is not None)
            try:
                absent = await self._play()
            except BaseException as error:
                with (
                    suppress(ArenaError),
                    trio.CancelScope(shield=True),
                ):  # the first error says more
                    await self._wind_up(has_stored_all=False)
                if self._games_stored and all(
                    isinstance(each, ArenaError) for each in leaves(error)
                ):
                    raise Unfinished(str(next(leaves(error)))) from error
                raise
            try:
                with trio.CancelScope(shield=True):
                    board = await self._wind_up(has_stored_all=True)
            except ArenaError as error:
                raise Unfinished(str(error)) from error
            assert board is not None
            return RunSummary(board, absent)

    async def _play(self) -> dict[str, str]:
        tournament, format = self._tournament, self._format
        async with (
            supervising(tournament.log_folder, tournament.secrets) as supervisors,
            running(format, tournament.bots, supervisors, self._runner_settings()) as runner,
            trio.open_nursery() as nursery,
        ):
            await self._publisher.refresh()  # the secret's hash is out before its first game
            self._is_published = True
            if tournament.seed is None:
                self._say(f"This run's secret has the SHA-256 hash {seed_hash(self._seed)}")
            nursery.start_soon(self._keep_storing)
            nursery.start_soon(self._keep_publishing)
            if tournament.registration is not None:
                nursery.start_soon(self._follow_teams, runner)
            await runner.gather()
            self._progress.begin(format.games_played, format.plan.games_planned)
            async for event in runner:
                self._to_store.send_nowait(event)
            nursery.cancel_scope.cancel()
        for bot, breach in supervisors.breaches.items():
            if bot not in runner.absent:
                self._say(f"The sandbox ended {bot} in play, as {breach}.")
        self._tell_of_stalls(runner)
        return {
            bot: absence.cause for bot, absence in runner.absent.items() if bot in format.plan.bots
        }

    def _runner_settings(self) -> RunnerSettings:
        tournament, options = self._tournament, self._options
        return RunnerSettings(
            limits=tournament.limits,
            seed=self._seed,
            if_absent="forfeit" if options.forfeit_absent else "wait",
            attempts=Counter(void.scheduled for void in self._store.voids()),
            # A seeded run must repeat, and the rotations of a paired deal must match.
            redeal_lost_games=tournament.seed is None and tournament.deals == "independent",
            workers=options.workers or default_workers(self._format),
            dask=options.dask,
            names_logs=True,
            say=self._say,
        )

    async def _follow_teams(self, runner: Runner) -> None:
        """A team that leaves plays no more, and one that comes back plays on.

        A team that joins now waits for the next run, or a late one could hold up a final.
        """
        tournament = self._tournament
        teams = await trio.to_thread.run_sync(teams_of, tournament)
        known = {bot.name for bot in tournament.bots}
        known |= {team.name for team in teams if team.state != "entered"}
        while True:
            await trio.sleep(_TEAMS_S)
            with suppress(ArenaError):  # the site tells the organiser of a broken teams file
                teams = await trio.to_thread.run_sync(teams_of, tournament)
                now = with_teams(tournament, [team for team in teams if team.name in known])
                if {bot.name for bot in now.bots} != set(self._format.plan.bots):
                    await self._change_field(now, runner)

    async def _change_field(self, tournament: Tournament, runner: Runner) -> None:
        def replan() -> Plan:
            plan = make_plan(tournament, self._store)
            self._store.save_plan(plan, tournament.max_tables, tournament.seed)
            return plan

        plan = await trio.to_thread.run_sync(replan, limiter=self._one_writer)
        for name in sorted(set(plan.bots) ^ set(self._format.plan.bots)):
            self._say(
                f"{name} {'is back' if name in plan.bots else 'has left, and plays no more'}."
            )
        self._format.change_plan(plan)
        self._publisher.plan = plan
        runner.enter(tournament.bots)
        self._progress.end()
        self._progress.begin(self._format.games_played, plan.games_planned)

    def _tell_of_stalls(self, runner: Runner) -> None:
        if runner.excused:
            self._say(
                f"The referee itself stalled during {counted(runner.excused, 'request')}, "
                "as on a busy or sleeping machine. No bot was charged for that time, and where "
                "need be it was asked again."
            )

    async def _keep_storing(self) -> None:
        while True:
            await self._store_all(await receive_batch(self._unstored))

    async def _store_all(self, events: Iterable[Event]) -> None:
        with trio.CancelScope(shield=True):
            games = []
            for event in events:
                if isinstance(event, FinishedGame):
                    games.append(event)
                elif isinstance(event, Wait):
                    await self._write(self._store.add_wait, event.bot, event.seconds)
                elif isinstance(event, Absence):
                    await self._write(self._store.add_absence, event)
                else:
                    await self._write(self._store.end_absence, event.name)
                    await self._note_version(event.name, event.hello.version)
            if games:
                await self._write(self._store.add_games, games, self._format)
                self._games_stored += len(games)
                standing = (each.game.scheduled for each in games if each.void_reason is None)
                self._progress.advance(sum(map(self._format.includes, standing)))

    async def _write(self, change: Callable[..., None], *arguments: object) -> None:
        """On a thread, off the loop that times the bots."""
        await trio.to_thread.run_sync(change, *arguments, limiter=self._one_writer)

    async def _note_version(self, bot: str, version: str | None) -> None:
        if version is not None and version != (before := self._versions.get(bot)):
            self._versions[bot] = version
            await self._write(self._store.add_version, bot, version)
            if before is not None:
                self._say(
                    f'Warning: {bot} changed its version from "{before}" to "{version}" within '
                    "this tournament. Its earlier games stand, unless `arena redo` voids them."
                )

    async def _keep_publishing(self) -> None:
        shown, rest_s, warned = (0, self._format.plan), _REFRESH_S, False
        while True:
            await trio.sleep(rest_s)
            if shown == (self._games_stored, self._format.plan):
                continue
            shown, start = (self._games_stored, self._format.plan), trio.current_time()
            try:
                await self._publisher.refresh()
            except ArenaError as error:
                if not warned:
                    self._say(f"Warning: the games go on, but {error}")
                warned = True
            rest_s = max(_REFRESH_S, _REFRESH_REST * (trio.current_time() - start))

    async def _wind_up(self, *, has_stored_all: bool) -> Leaderboard | None:
        """Runs once no game is in play, because a revealed secret must never deal again."""
        self._to_store.close()
        try:
            await self._store_all(await receive_batch(self._unstored))
        finally:
            self._progress.end()
        self._store.reveal_seeds(fixed_too=has_stored_all and self._format.is_finished)
        return await self._publisher.finish(review=has_stored_all) if self._is_published else None
