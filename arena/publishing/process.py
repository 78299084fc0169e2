"""Publishes from a process of its own, so that ratings and pages never delay a bot's clock."""

import os
from collections.abc import Callable
from pathlib import Path

import trio

from arena.child_process import Child
from arena.errors import ArenaError
from arena.formats.plan import Plan
from arena.publishing.process_main import PublishOrder, PublishReport
from arena.standings.model import Leaderboard


class PublisherProcess:
    def __init__(self, plan: Plan, store: Path, folder: Path, say: Callable[[str], None]) -> None:
        self.plan = plan  # it may be replaced between two refreshes
        self.analysis = self._reviews = False
        self.is_unfinished = False  # it has refreshed the folder, and not finished it
        self._childs_plan: Plan | None = None
        self._say = say
        self._warnings: list[str] = []
        self._paths = os.fsencode(store.absolute()), os.fsencode(folder.absolute())
        self._child: Child[PublishReport] | None = None

    async def refresh(self) -> None:
        await self._publish(last=False)

    async def finish(self, *, review: bool = True) -> Leaderboard:
        self._reviews = review and self.analysis
        if self._reviews:
            self._say("Reviewing a sample of the games.")
        board = await self._publish(last=True)
        await self.aclose()  # it has ended
        assert board is not None
        return board

    async def _publish(self, *, last: bool) -> Leaderboard | None:
        # A refresh that was cut short would leave the next one to read every game again.
        with trio.CancelScope(shield=True):
            try:
                answer = await self._ask(last)
            except EOFError:  # something killed it, and a new one can start from the store
                answer = await self._ask(last)
            if answer.trouble or answer.bug:
                await self.aclose()
                raise ArenaError(answer.trouble) if answer.trouble else RuntimeError(answer.bug)
        for warning in answer.warnings:
            if last or warning not in self._warnings:
                self._say(warning)
        self._warnings, self.is_unfinished = answer.warnings, not last
        return answer.board

    async def _ask(self, last: bool) -> PublishReport:
        plan = None
        if self._childs_plan is not self.plan:
            await self.aclose()
        if self._child is None:
            self._childs_plan = plan = self.plan
            self._child = await Child.start(PublishOrder.__module__, PublishReport)
        try:
            await self._child.send(
                PublishOrder(plan, *self._paths, last, self.analysis, self._reviews)
            )
            return await self._child.receive()
        except EOFError:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.aclose()
