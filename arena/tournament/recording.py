"""Puts what a runner yields into the store, and keeps the round's format in step with it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import trio

from arena.config.model import Tournament
from arena.formats.ladder import Ladder
from arena.formats.plan import Plan
from arena.referee.pacing import Wait
from arena.referee.record import Absence, FinishedGame
from arena.runner.runner import Event
from arena.storage.results import History
from arena.storage.results_writer import WritableStore
from arena.tournament.planning import follow_store, resume_format

_Result = TypeVar("_Result")


class Recorder:
    def __init__(self, plan: Plan, store: WritableStore, say: Callable[[str], None]) -> None:
        self._store, self._say, self._history = store, say, History()
        self.format = resume_format(plan, store, self._history)
        self.attempts = Counter(void.scheduled for void in store.voids())
        self.games_stored = 0
        # How each bot was last found: why it was absent, or None if it was present.
        self.found: dict[str, str | None] = {}
        self._versions = {bot: seen[-1] for bot, seen in store.versions().items()}
        self._unstored: list[Event] = []
        self._has_events = trio.Event()
        self._storing, self._one_writer = trio.Lock(), trio.CapacityLimiter(1)

    def take(self, event: Event) -> None:
        self._unstored.append(event)
        self._has_events.set()

    async def wait(self) -> None:
        """Until there may be something to store."""
        await self._has_events.wait()
        self._has_events = trio.Event()

    async def write(self, change: Callable[[], _Result]) -> _Result:
        """On a thread, off the loop that times the bots."""
        return await trio.to_thread.run_sync(change, limiter=self._one_writer)

    async def store(self) -> bool:
        """Stores all that was taken, and tells whether there was anything."""
        with trio.CancelScope(shield=True):
            was_busy = self._storing.locked()
            async with self._storing:
                events, self._unstored = self._unstored, []
                if events:
                    await self.write(lambda: self._store_all(events))
                    await self._catch_up()
        return was_busy or bool(events)

    async def _catch_up(self) -> None:
        if isinstance(self.format, Ladder):
            news = await self.write(lambda: list(self._history.news(self._store)))
            follow_store(self.format, news)

    async def reveal(self, *, is_finished: bool) -> None:
        """A secret that the file fixes is revealed only once the round is finished."""
        async with self._storing:
            if is_finished:
                await self.write(lambda: self._store.set_finished_plan(self.format.plan))
            await self.write(lambda: self._store.reveal_seeds(fixed_too=is_finished))
            await self._catch_up()  # it may have made games public

    def _store_all(self, events: Sequence[Event]) -> None:
        store, games = self._store, []
        versions: dict[str, str | None] = {}
        for event in events:
            if isinstance(event, FinishedGame):
                games.append(event)
                if event.void_reason is not None:
                    self.attempts[event.game.scheduled] += 1
            elif isinstance(event, Wait):
                store.add_wait(event.bot, event.seconds)
            elif isinstance(event, Absence):
                store.add_absence(event)
                versions[event.bot] = None
                self.found = self.found | {event.bot: event.cause}
            else:
                store.end_absence(event.name)
                self.found = self.found | {event.name: None}  # anew, as another thread reads it
                self._note_version(event.name, event.hello.version)
                versions[event.name] = event.hello.version or ""
        if games:
            store.add_games(games, self.format)
            self.games_stored += len(games)
        self._enter(versions)

    def _enter(self, versions: dict[str, str | None]) -> None:
        """On a ladder that is open, notes who has come, gone or changed."""
        if isinstance(ladder := self.format, Ladder) and not ladder.plan.closed:
            now = ladder.present | versions
            now = {bot: now[bot] if bot in ladder.plan.entered else None for bot in now}
            if changed := {bot: now[bot] for bot in now if now[bot] != ladder.present.get(bot)}:
                self._store.add_entry(changed)

    def _note_version(self, bot: str, version: str | None) -> None:
        if version is not None and version != (before := self._versions.get(bot)):
            self._versions[bot] = version
            self._store.add_version(bot, version)
            if before is None:
                return
            if isinstance(self.format, Ladder):
                self._say(f'{bot} has changed its version from "{before}" to "{version}".')
            else:
                self._say(
                    f'Warning: {bot} changed its version from "{before}" to "{version}" within '
                    "this tournament. Its earlier games stand, unless `arena redo` voids them."
                )

    async def change_plan(self, plan: Plan, tournament: Tournament) -> None:
        def save() -> None:
            self._store.save_plan(plan, tournament.max_tables, tournament.seed)
            self._enter({})

        async with self._storing:
            if plan.seeding != self.format.plan.seeding:  # only before a knockout's first game
                self.format = plan.format()
            else:
                self.format.change_plan(plan)
            await self.write(save)
            await self._catch_up()
