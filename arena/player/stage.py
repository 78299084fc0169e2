"""A final that the organiser steps through: one game at a time, shown to the room at a pace.

The game is stored only once it has been shown, so until then nothing can give its result away.
"""

import time

import trio

from arena.player.messages import Showing
from arena.referee.record import PlayedGame

_CATCHING_UP_S = 3.0  # for the projector, which is a poll behind


class Stage:
    def __init__(self) -> None:
        self.move_ms: int | None = None  # the pace of the step that is wanted, or under way
        self.showing: Showing | None = None
        self._skipped = trio.Event()

    async def show(self, game: PlayedGame) -> None:
        assert self.move_ms is not None
        self._skipped = trio.Event()
        self.showing = showing = Showing(game, time.time(), self.move_ms)
        try:
            with trio.move_on_after(showing.seconds + _CATCHING_UP_S):
                await self._skipped.wait()
        except BaseException:  # the game is lost with the turn
            self.showing = None
            raise
        self.showing = Showing(game, showing.started_at, self.move_ms, ended_at=time.time())

    @property
    def is_showing(self) -> bool:
        return self.showing is not None and self.showing.ended_at is None

    def skip(self) -> None:
        self._skipped.set()
