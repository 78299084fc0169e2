"""This module lets the time that a bot has to wake pass without a real wait."""

from collections import defaultdict

import trio


class TrioWithoutPauses:
    """This stands in for `trio` in a module, and turns each of its pauses into a jump in time.

    Each task has its own time, so an absent bot uses up no other bot's. Replies are still awaited
    for real, which a mock clock would not do.
    """

    def __init__(self):
        self._skipped_s = defaultdict(float)

    def __getattr__(self, name):
        return getattr(trio, name)

    def current_time(self):
        return trio.current_time() + self._skipped_s[trio.lowlevel.current_task()]

    async def sleep_until(self, deadline):
        pause_s = max(0, deadline - self.current_time())
        self._skipped_s[trio.lowlevel.current_task()] += pause_s
        await trio.lowlevel.checkpoint()
