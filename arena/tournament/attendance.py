"""Which of a round's bots are entered, absent, called, held or forfeited, from turn to turn."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from arena.bots.entrant import Entrant, Launched
from arena.bots.waking import Absent
from arena.config.model import Tournament
from arena.formats.ladder import Ladder
from arena.formats.plan import Plan
from arena.runner.runner import Runner
from arena.tournament.recording import Recorder


class Attendance:
    """What it is asked during a turn goes to the runner at once, and otherwise to the next."""

    def __init__(self, tournament: Tournament, recorder: Recorder) -> None:
        self.tournament, self.recorder = tournament, recorder
        self.runner: Runner | None = None
        self.absent: dict[str, Absent] = {}  # no later turn wakes these, until they are called
        self._called: set[str] = set()  # for the next turn
        self._held: set[str] = set()
        self._forfeited: set[str] = set()

    @property
    def _plan(self) -> Plan:
        return self.recorder.format.plan

    @property
    def newcomers(self) -> set[str]:
        """The bots whose versions a ladder has yet to learn."""
        format = self.recorder.format
        return {*self._plan.bots} - format.present.keys() if isinstance(format, Ladder) else set()

    @property
    def to_call(self) -> set[str]:
        """The next turn wakes these even if they have no games, which only an open ladder needs."""
        return self._called & self._plan.entered if self._plan.is_open_ladder else set()

    @property
    def present(self) -> set[str]:
        return {bot for bot, cause in self.recorder.found.items() if cause is None}

    @property
    def missing(self) -> dict[str, str]:
        """Why each bot was absent when it was last woken, even if it has been called since."""
        found = self.recorder.found
        return {bot: cause for bot in self._plan.bots if (cause := found.get(bot))}

    @property
    def waking(self) -> set[str]:
        return self.runner.waking if self.runner else set()

    @property
    def forfeiting(self) -> set[str]:
        """A plan that is fixed keeps a team that has left."""
        return self._forfeited | self._plan.entered - {bot.name for bot in self.tournament.bots}

    def is_awaited(self, bot: str) -> bool:
        """Whether it is missing, and its games wait for it."""
        return bool(self.recorder.found.get(bot)) and bot not in self._forfeited

    def is_in_a_game(self, bot: str) -> bool:
        return self.runner is not None and self.runner.is_in_a_game(bot)

    @contextmanager
    def directing(self, runner: Runner) -> Iterator[None]:
        """What is asked after this, even while the bots stop, is for the next turn."""
        runner.absent.update(self.absent)
        self.runner, self.absent = runner, runner.absent
        try:
            self.tell_runner()
            runner.call(self.to_call)
            yield
        finally:
            self._called, self.runner = runner.waking, None

    def tell_runner(self) -> None:
        if self.runner is not None:
            self.runner.hold(self._held)
            self.runner.forfeit(self.forfeiting)
            self.runner.enter(self.tournament.bots)

    def call(self, bots: Iterable[str]) -> None:
        """Has them woken anew, even if they were absent. So a ladder finds their versions."""
        called = self._plan.entered.intersection(bots)
        self._forfeited -= called
        if self.runner is not None:
            self.runner.forfeit(self.forfeiting)
            self.runner.call(called - self.forfeiting)
        else:
            self._called |= called
            self.absent = {bot: why for bot, why in self.absent.items() if bot not in called}

    def forfeit(self, bots: Iterable[str]) -> None:
        """They forfeit their games until they are called, or until `end_forfeits`."""
        self._forfeited.update(bots)
        self.tell_runner()

    def end_forfeits(self) -> None:
        self._forfeited.clear()

    def hold(self, bots: set[str]) -> None:
        """From now on, these start no game."""
        self._held = bots
        if self.runner is not None:
            self.runner.hold(bots)

    def take(self, tournament: Tournament) -> None:
        """Takes the bots as they are entered now, except for uploads that must wait."""
        kept = {bot.name: bot for bot in self.tournament.bots if self._keeps_its_upload(bot)}
        bots = (kept.get(bot.name, bot) if _is_upload(bot) else bot for bot in tournament.bots)
        self.tournament = dataclasses.replace(tournament, bots=tuple(bots))

    def _keeps_its_upload(self, bot: Entrant) -> bool:
        """A newer one waits until this one is placed, so no unlucky start can be dropped."""
        if isinstance(format := self.recorder.format, Ladder) and not self._plan.closed:
            return _is_upload(bot) and format.is_placing(bot.name)
        return _is_upload(bot) and self.runner is not None


def _is_upload(bot: Entrant) -> bool:
    return bot.of_team and isinstance(bot, Launched)
