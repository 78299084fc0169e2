"""This module records the status of each bot in a round: asleep, waking, present or absent.

A bot is asleep until a runner needs it and wakes it, which means starting it or calling it until it
answers. It is then present, or absent if it never answered.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from arena.bots.entrant import Entrant

if TYPE_CHECKING:
    from arena.bots.http.bot import ReadyBot
    from arena.bots.waking import Absent


class BotRegistry:
    """The status of each of a round's bots. It outlasts each runner that plays the bots.

    Each bot in `entrants` is in exactly one of `asleep`, `waking`, `present` and `absent`. A bot
    that cannot be reached at all, as when its folder is missing, is only in `absent`.
    """

    def __init__(self, earlier_absences: Mapping[str, str] | None = None) -> None:
        self.entrants: dict[str, Entrant] = {}
        self.asleep: dict[str, None] = {}  # an ordered set. Each bot is woken once it has a game
        self.waking: set[str] = set()
        self.present: dict[str, ReadyBot] = {}
        # These are not woken again unless a caller asks for that.
        self.absent: dict[str, Absent] = {}
        self.to_wake: set[str] = set()  # these are woken anew, even if they have no game to play
        self.forfeiting: frozenset[str] = frozenset()
        # What each bot's latest waking found: why it was absent, or None if it was present.
        self.last_found: dict[str, str | None] = dict(earlier_absences or {})
        self._on_change: Callable[[Collection[str]], None] | None = None

    @contextmanager
    def in_play(self, on_change: Callable[[Collection[str]], None]) -> Iterator[None]:
        """Call `on_change` with the names of the bots that change, while a runner plays.

        When the block ends, the bots that the runner woke are marked as asleep.
        """
        self._on_change = on_change
        try:
            on_change([*self.entrants, *self.forfeiting])
            yield
        finally:
            self._on_change = None
            self.to_wake |= self.waking
            for bot in [*self.waking, *self.present]:
                self.mark_asleep(bot)

    def enter(self, entrants: Iterable[Entrant]) -> list[str]:
        """Add or replace bots, and return the names of those that are new or have changed."""
        changed = [each for each in entrants if each != self.entrants.get(each.name)]
        for entrant in changed:
            if entrant.name in self.present or entrant.name in self.waking:
                self.to_wake.add(entrant.name)
            else:
                self.mark_asleep(entrant.name)
            self.entrants[entrant.name] = entrant
        names = [each.name for each in changed]
        self._notify(names)
        return names

    def keep_only(self, bots: Collection[str], unavailable: Mapping[str, str]) -> None:
        """Remove all but `bots`, and mark those in `unavailable` as absent for the given cause."""
        from arena.bots.waking import Absent  # slow to import

        gone = [bot for bot in self.entrants | self.absent if bot not in bots]
        changed = [bot for bot in gone if bot in self.entrants]
        for bot in gone:
            self.entrants.pop(bot, None)
            self.to_wake.discard(bot)
            self._forget(bot)
        for bot, cause in unavailable.items():
            self.mark_absent(bot, Absent(cause))
        self._notify(changed)

    def set_forfeiting(self, bots: frozenset[str]) -> None:
        """Set which bots forfeit their remaining games, and so are not woken."""
        changed, self.forfeiting = self.forfeiting ^ bots, bots
        self.to_wake -= bots
        self._notify(changed)

    def wake(self, bots: Iterable[str]) -> None:
        """Have the bots woken anew, even if they are absent.

        Waking a bot finds out its version, so this is how a ladder learns of new versions.
        """
        names = (self.entrants.keys() & bots) - self.waking - self.forfeiting
        self.to_wake |= names
        for bot in names & self.absent.keys():
            self.mark_asleep(bot)
        self._notify(names)

    def causes_of_absence(self) -> dict[str, str]:
        """Return why each bot was absent when it was last woken, even if it is being woken now."""
        known = self.entrants | self.absent
        return {bot: cause for bot in sorted(known) if (cause := self.last_found.get(bot))}

    def is_awaited(self, bot: str) -> bool:
        """Return whether the bot was absent, and its games wait for it."""
        return bool(self.last_found.get(bot)) and bot not in self.forfeiting

    def mark_asleep(self, bot: str) -> None:
        self._forget(bot)
        self.asleep[bot] = None

    def mark_waking(self, bot: str) -> None:
        self._forget(bot)
        self.to_wake.discard(bot)
        self.waking.add(bot)

    def mark_present(self, ready: ReadyBot) -> None:
        self._forget(ready.name)
        self.present[ready.name], self.last_found[ready.name] = ready, None

    def mark_absent(self, bot: str, absence: Absent) -> None:
        self._forget(bot)
        self.absent[bot], self.last_found[bot] = absence, absence.cause

    def _forget(self, bot: str) -> None:
        self.waking.discard(bot)
        for bots in (self.asleep, self.present, self.absent):
            bots.pop(bot, None)

    def _notify(self, bots: Collection[str]) -> None:
        if bots and self._on_change is not None:
            self._on_change(bots)
