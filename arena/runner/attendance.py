"""Which of a runner's bots are asleep, waking, present or absent, and waking those it needs."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import trio

from arena.bots.entrant import Entrant, Hosted, Sample
from arena.bots.http.bot import ReadyBot
from arena.bots.supervisor import BotSupervisor, Supervisors
from arena.bots.waking import Absent
from arena.formats.interface import Format
from arena.referee.record import Absence
from arena.runner.dispatch import Dispatcher
from arena.runner.memory import MemoryBudget
from arena.runner.messages import BotDown
from arena.runner.settings import RunnerSettings

_QUIET_WAIT_S, _POLL_S = 3.0, 0.02


class Woken(NamedTuple):
    bot: str
    outcome: ReadyBot | Absent | None  # None: it was changed meanwhile


class Attendance:
    """It tells the dispatcher who can play."""

    def __init__(
        self,
        format: Format,
        dispatcher: Dispatcher,
        supervisors: Supervisors,
        settings: RunnerSettings,
        nursery: trio.Nursery,
        *,
        post: Callable[[Woken | BotDown | None], object],
        find_routes: Callable[[ReadyBot], Awaitable[None]],
    ) -> None:
        """What it posts goes back to `woken` and `bot_down`. None says that games may start."""
        self._format, self._dispatcher, self._supervisors = format, dispatcher, supervisors
        self._settings, self._nursery, self._say = settings, nursery, settings.say
        self._post, self._find_routes = post, find_routes
        self._entered: dict[str, BotSupervisor] = {}
        # Each entered bot is in one of these four.
        self._asleep: dict[str, None] = {}  # to be woken once it has games left, and none open
        self._waking: dict[str, trio.CancelScope] = {}
        self.present: dict[str, ReadyBot] = {}
        self.absent: dict[str, Absent] = {}
        self._called: set[str] = set()
        self._held: set[str] = set()
        self._forfeiting: set[str] = set()
        self._memory = MemoryBudget(settings.memory_mb)
        self._building = 0
        supervisors.builds.taking_cores = self._taking_cores
        self._stopping = 0  # bots of the last wave, whose memory is not free yet
        nursery.start_soon(self._watch_crashes)

    @property
    def all_are_present(self) -> bool:
        return len(self.present) == len(self._entered)

    @property
    def is_waking(self) -> bool:
        return bool(self._waking)

    @property
    def waking_or_called(self) -> set[str]:
        return self._called.union(self._waking)

    @property
    def awaits_a_bot(self) -> bool:
        """One that is waking, or is held and has something to do."""
        dispatcher = self._dispatcher
        if (self._waking or self._called & self._held) and not dispatcher.is_draining:
            return True
        return any(dispatcher.has_games_left(bot) for bot in self._held if bot not in self.absent)

    def enter(self, entrants: Iterable[Entrant]) -> None:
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

    def call(self, bots: Iterable[str]) -> None:
        self._called.update((self._entered.keys() & bots) - self._waking.keys())
        self.wake_those_needed()
        self._post(None)

    def forfeit(self, bots: Iterable[str]) -> None:
        before, self._forfeiting = self._forfeiting, set(bots)
        self._reseat(before ^ self._forfeiting)

    def hold(self, bots: Iterable[str]) -> None:
        before, self._held = self._held, set(bots)
        self._reseat(before ^ self._held)

    def _reseat(self, bots: Iterable[str]) -> None:
        for name in bots:
            self._leave(name)
            bot = None if name in self._held | self._forfeiting else self.present.get(name)
            if bot and not (bot.launched and self._building):
                self._dispatcher.arrive(name, bot.concurrency)
            self._post(None)

    @asynccontextmanager
    async def _taking_cores(self) -> AsyncIterator[None]:
        """A build waits for the launched bots' games in play, and their next ones wait for it."""

        def launched() -> list[str]:
            return [
                name for name, bot in self._entered.items() if not isinstance(bot.entrant, Hosted)
            ]

        self._building += 1
        try:
            self._reseat(launched())
            while any(map(self._dispatcher.has_open_games, launched())):  # noqa: ASYNC110, builds are rare
                await trio.sleep(_POLL_S)
            yield
        finally:
            self._building -= 1
            self._reseat(launched())

    def _forfeits(self, name: str) -> bool:
        is_absent = name in self.absent and self._settings.if_absent == "forfeit"
        return is_absent or name in self._forfeiting

    def _leave(self, name: str) -> None:
        self._dispatcher.leave(name, forfeits=self._forfeits(name))

    def wake_those_needed(self) -> None:
        dispatcher, always = self._dispatcher, self._settings.if_absent == "stop"
        for name in self._called - self._waking.keys() - self._asleep.keys():
            self.present.pop(name, None)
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

    def start_next_wave(self) -> None:
        """Once the launched bots that run have played all that they can, others take over."""
        dispatcher, wave = self._dispatcher, self._memory.wave
        if not self._memory.has_waiting(self._asleep) or dispatcher.is_draining:
            return
        if not wave.isdisjoint(self._waking) or any(map(dispatcher.has_open_games, wave)):
            return
        ready = (self._asleep.keys() | self.present.keys()) - self._held
        groups = [[bot] for bot in self._called] + [
            [bot for bot in members if not self._forfeits(bot)]
            for members in dispatcher.pairings_left()
        ]
        for name in self._memory.next_wave(filter(ready.issuperset, groups)):
            self.bot_down(name)
            self._stopping += 1
            self._nursery.start_soon(self._stop, name)
        self.wake_those_needed()

    async def _stop(self, name: str) -> None:
        await self._entered[name].stop()
        self._stopping -= 1

    async def _wake(self, name: str) -> None:
        limits, tell_at = self._settings.limits, trio.current_time() + _QUIET_WAIT_S

        def tell_once(cause: str) -> None:
            nonlocal tell_at
            # Nobody can act on the advice for a sample, which is only slow to start.
            if trio.current_time() > tell_at and not isinstance(
                self._entered[name].entrant, Sample
            ):
                tell_at = math.inf
                wait_s = limits.startup_for(self._entered[name].entrant)
                self._say(f"Waiting up to {wait_s:g} s for {name}: {cause}.")

        rules = next(iter(self._format.variants.values()))
        outcome: ReadyBot | Absent | None = None
        with self._waking[name]:
            while self._stopping:  # noqa: ASYNC110, it takes a moment
                await trio.sleep(_POLL_S)
            try:
                outcome = await self._entered[name].wake(rules, limits, tell_once)
            except Absent as absence:
                outcome = absence
        if isinstance(outcome, ReadyBot):
            await self._find_routes(outcome)
        self._post(Woken(name, outcome))

    def woken(self, name: str, outcome: ReadyBot | Absent | None) -> ReadyBot | Absence | None:
        del self._waking[name]
        if outcome is None:
            self._asleep[name] = None
        elif isinstance(outcome, Absent):
            self.absent[name] = outcome
            self._say(f"{name} is absent: {outcome}")
            self._leave(name)
            return Absence(name, datetime.now(UTC), outcome.cause, outcome.request, outcome.reply)
        else:
            self.present[name] = outcome
            self._reseat([name])
        return outcome

    def bot_down(self, name: str) -> None:
        if self.present.pop(name, None):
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
                self._post(BotDown(name))
