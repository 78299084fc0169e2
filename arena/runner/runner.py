"""Plays a backlog: wakes the bots, hands games to workers, and collects what they report."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

import trio

from arena.bots.supervisor import BotSupervisor, hosting
from arena.bots.waking import Absent, ReadyBot
from arena.config.model import Tournament
from arena.formats.deals import deal
from arena.runner.backlog import TableQueue
from arena.runner.dispatch import Assignment, Dispatcher
from arena.runner.messages import BotDown, Job, News, Paces, PlayGame
from arena.runner.pool import WorkerPool
from arena.runner.slots import Worker
from arena.storage.results import Store
from arena.text import counted
from arena.tournament.progress import Progress
from arena.tournament.recorder import Recorder

# Games wait for the last bot only while others keep arriving this closely.
_GATHER_S = 2.0
_QUIET_WAIT_S = 3.0


class Coordinator:
    def __init__(
        self,
        tournament: Tournament,
        tables: Sequence[TableQueue],
        seed: str,
        store: Store,
        recorder: Recorder,
        progress: Progress,
        *,
        forfeit_absent: bool,
    ) -> None:
        self.crew = WorkerPool(tournament.limits, self, progress.say)
        self.absent: dict[str, str] = {}  # bots that were given up on, and why
        self.excused = 0
        self._tournament, self._seed, self._forfeit_absent = tournament, seed, forfeit_absent
        self._recorder, self._progress = recorder, progress
        self._dispatcher = Dispatcher(tables)
        self._rules = {rules.name: rules for rules in tournament.variants}
        self._attempts = Counter(
            (void.variant, tuple(sorted(void.seats)), void.number) for void in store.voids()
        )
        self._versions = {bot: seen[-1] for bot, seen in store.versions().items()}
        self._hosts: dict[str, BotSupervisor] = {}
        self._present: dict[str, ReadyBot] = {}
        self._draining: set[str] = set()  # down, and to be woken once their open games are over
        self._waking: set[str] = set()
        self._open: dict[str, tuple[Job, Assignment]] = {}
        self._has_begun = False
        self._crew_ready, self._settled, self._over = trio.Event(), trio.Event(), trio.Event()

    async def play(self, prepare: Callable[[], Awaitable[None]], begin: Callable[[], None]) -> None:
        """Plays all that can be played. `prepare` runs while bots wake, and precedes any game."""
        tournament, needed = self._tournament, set(self._dispatcher.bots)
        entrants = [bot for bot in tournament.bots if bot.name in needed]
        async with (
            hosting(
                entrants, tournament.log_folder, secrets=tournament.secrets, on_crash=self._crashed
            ) as hosts,
            trio.open_nursery() as self._nursery,
        ):
            self._hosts = {host.entrant.name: host for host in hosts}
            for name in self._hosts:
                self._start_waking(name)
            await prepare()
            self._crew_ready.set()
            await self._gather()
            begin()
            self._has_begun = True
            self._advance()
            await self._over.wait()
            self._nursery.cancel_scope.cancel()

    async def _gather(self) -> None:
        while self._waking:
            self._settled = trio.Event()
            with trio.move_on_after(_GATHER_S) as waiting:
                await self._settled.wait()
            if waiting.cancelled_caught and self._present:
                return

    def _advance(self) -> None:
        for name in [name for name in self._draining if not self._dispatcher.has_open_games(name)]:
            if self._dispatcher.has_games_left(name) and name not in self._waking:
                self._draining.remove(name)
                self._start_waking(name)
        if not self._has_begun:
            return
        self._start_games()
        if not self._open:
            self._dispatcher.mark_all_ready()
            self._start_games()
        if not self._open and not self._waking:
            self._over.set()

    def _start_games(self) -> None:
        paired = self._tournament.deals == "paired"
        for game in self._dispatcher.assignments():
            variant, members, number = game.table.variant, game.table.members, game.number
            attempt = self._attempts[variant, members, number]
            game_id, seats, key = deal(self._seed, variant, members, number, attempt, paired=paired)
            rules = self._rules[variant]
            job = Job(
                game=game_id, rules=rules, seats=seats, number=number, attempt=attempt, key=key
            )
            self._open[game_id] = job, game
            bots = [(self._present[name], slots) for name, slots in game.slots.items()]
            self.crew.order(game.worker, PlayGame(job, bots))

    def _start_waking(self, name: str) -> None:
        self._waking.add(name)
        self._nursery.start_soon(self._wake, name)

    async def _wake(self, name: str) -> None:
        tournament, start = self._tournament, trio.current_time()
        told = False

        def tell_once(cause: str) -> None:
            nonlocal told
            if not told and trio.current_time() - start > _QUIET_WAIT_S:
                told = True
                self._progress.say(
                    f"Waiting up to {tournament.limits.startup_s:g} s for {name}: {cause}."
                )

        try:
            presence = await self._hosts[name].wake(
                tournament.variants[0], tournament.limits, tell_once
            )
        except Absent as absence:
            self.absent[name] = absence.cause
            self._progress.say(f"{name} is absent: {absence}")
            self._dispatcher.leave(name, forfeits=self._forfeit_absent)
        else:
            self._present[name] = presence
            await self._note_version(presence)
            await self._crew_ready.wait()
            await self.crew.find_routes(presence)
            if name in self._present:
                self._dispatcher.arrive(name, presence.concurrency)
        self._waking.remove(name)
        self._settled.set()
        self._advance()

    async def _note_version(self, presence: ReadyBot) -> None:
        name, version = presence.name, presence.hello.version
        before = self._versions.get(name)
        if version is not None and version != before:
            self._versions[name] = version
            await self._recorder.add_version(name, version)
            if before is not None:
                self._progress.say(
                    f'Warning: {name} changed its version from "{before}" to "{version}" within '
                    "this tournament. Its earlier games stand, unless `arena redo` voids them."
                )

    def _crashed(self, name: str) -> None:
        self._progress.say(f"{name} crashed and is restarted. Its log is {self._hosts[name].log}.")
        self._bot_down(name)
        self._advance()

    def _bot_down(self, name: str) -> None:
        if self._present.pop(name, None):
            self._dispatcher.leave(name)
            self._draining.add(name)

    def worker_joined(self, worker: Worker) -> None:
        self._dispatcher.lanes.workers.append(worker)
        # Waking them again shows whether its machine can reach them.
        for name in self.crew.untried_from(worker):
            self._bot_down(name)
        self._dispatcher.mark_all_ready()
        self._advance()

    def worker_lost(self, worker: Worker) -> None:
        self._dispatcher.lanes.workers.remove(worker)
        lost = [(job, game) for job, game in self._open.values() if game.worker is worker]
        self._progress.say(
            f"Lost {worker.name}. Its {counted(len(lost), 'unfinished game')} will be played again."
        )
        for job, game in lost:
            del self._open[job.game]
            self._dispatcher.put_back(game)
            # Bots have seen some of those cards. But a seed must repeat, and a pair must match.
            if self._tournament.seed is None and self._tournament.deals == "independent":
                self._attempts[job.rules.name, job.members, job.number] += 1
        self._dispatcher.mark_all_ready()
        self._advance()

    def reported(self, report: News) -> None:
        if isinstance(report, BotDown):
            self._bot_down(report.bot)
        elif isinstance(report, Paces):
            self._dispatcher.note_latency(report.latency)
        else:
            job, game = self._open.pop(report.game)
            self.excused += report.record.excused
            self._recorder.add(job, report.record)
            self._dispatcher.finish(game)
        self._advance()
