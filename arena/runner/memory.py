"""Decides which launched bots may run, if they do not all fit into memory. Pure.

They then play in waves. A wave ends once it has played all that it can, so bots start seldom.
"""

from collections.abc import Collection, Iterable

from arena.bots.entrant import Entrant, Hosted, Launched, Sandbox

_SAMPLE_MB = 128


class MemoryBudget:
    def __init__(self, most_mb: float) -> None:
        self.wave: set[str] = set()  # the launched bots that may run now
        self._most_mb = most_mb
        self._sizes: dict[str, int] = {}

    def enter(self, bot: Entrant) -> None:
        """A bot counts as the most that the sandbox would let it use."""
        if isinstance(bot, Hosted):
            self._sizes.pop(bot.name, None)
            self.wave.discard(bot.name)
        elif isinstance(bot, Launched):
            self._sizes[bot.name] = (bot.sandbox or Sandbox()).memory_mb
        else:
            self._sizes[bot.name] = _SAMPLE_MB

    def _fit(self, bots: Iterable[str]) -> bool:
        return sum(self._sizes.get(bot, 0) for bot in bots) <= self._most_mb

    def admit(self, bots: Collection[str]) -> list[str]:
        """Those of `bots` that may be woken. Launched ones join the wave if all of them fit."""
        waiting = self._sizes.keys() & bots
        if waiting and self._fit(self.wave | waiting):
            self.wave |= waiting
        return [bot for bot in bots if bot in self.wave or bot not in waiting]

    def has_waiting(self, asleep: Iterable[str]) -> bool:
        """Whether some of these could not be woken for want of memory."""
        waiting = (self._sizes.keys() & asleep) - self.wave
        return bool(waiting) and not self._fit(self.wave | waiting)

    def next_wave(self, groups: Iterable[Collection[str]]) -> set[str]:
        """Takes the groups that could play, the most urgent first. Returns the bots to stop."""
        wanted = list(filter(None, (self._sizes.keys() & group for group in groups)))
        if not wanted or any(group <= self.wave for group in wanted):
            return set()
        before, self.wave = self.wave, wanted[0]  # even if it is too large, or it would never play
        for group in wanted:
            if self._fit(self.wave | group):
                self.wave |= group
        return before - self.wave
