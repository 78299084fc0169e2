"""Publishes from a process of its own, so that ratings and pages never delay a bot's clock."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import trio

from arena.child_process import Child
from arena.errors import ArenaError
from arena.formats.plan import Plan
from arena.publishing.process_main import PublishOrder, PublishReport
from arena.runner.analysts import StoreAnalyst
from arena.standings.model import Leaderboard
from arena.storage.luck import LuckFile
from arena.text import counted

_LOOK_S, _TELL_S = 5.0, 15.0


class PublisherProcess:
    def __init__(self, plan: Plan, store: Path, folder: Path, say: Callable[[str], None]) -> None:
        self.plan = plan  # it may be replaced between two refreshes
        self._review_moves = 0
        self._analyst, self._luck = StoreAnalyst(store), LuckFile(store)
        self._analysed, self._looked_at = 0, -math.inf
        self.is_unfinished = False  # it has refreshed the folder, and not finished it
        self._childs_plan: Plan | None = None
        self._say = say
        self._warnings: list[str] = []
        self._paths = os.fsencode(store.absolute()), os.fsencode(folder.absolute())
        self._child: Child[PublishReport] | None = None

    async def refresh(self) -> None:
        await self._publish(last=False)
        if self.plan.analysis:
            await self._analyst.follow()

    @property
    def analysed(self) -> int:
        """It changes when there is more luck to publish, but only every few seconds."""
        if (now := trio.current_time()) > self._looked_at + _LOOK_S:
            self._analysed, self._looked_at = self._luck.size(), now
        return self._analysed

    async def finish(self, review_moves: int) -> Leaderboard:
        """With any moves to review, it first waits for the analysis, which takes every core."""
        self._review_moves = review_moves if self.plan.analysis else 0
        if self._review_moves:
            await self._finish_analysis()
            self._say("Reviewing a sample of the games.")
        board = (await self._publish(last=True)).board
        await self.aclose()  # it has ended
        assert board is not None
        return board

    async def _finish_analysis(self) -> None:
        """Ctrl-C ends it at once. The results are out before it, and the next run goes on."""
        await self._analyst.aclose()
        if not (left := (await self._publish(last=False)).games_to_analyse):
            return

        async def keep_telling(left: int) -> None:
            while left:
                self._say(f"Analysing the luck of {counted(left, 'game')}.")
                await trio.sleep(_TELL_S)
                with suppress(ArenaError):  # the last publishing tells of it
                    left = (await self._publish(last=False)).games_to_analyse

        trouble = None
        async with trio.open_nursery() as telling:
            telling.start_soon(keep_telling, left)
            try:
                await self._analyst.catch_up(left)
            except ArenaError as error:  # or it would come out in a group
                trouble = error
            telling.cancel_scope.cancel()
        if trouble:
            raise trouble

    async def _publish(self, *, last: bool) -> PublishReport:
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
        return answer

    async def _ask(self, last: bool) -> PublishReport:
        plan = None
        if self._childs_plan is not self.plan:
            await self.aclose()
        if self._child is None:
            self._childs_plan = plan = self.plan
            self._child = await Child.start(PublishOrder.__module__, PublishReport)
        try:
            await self._child.send(
                PublishOrder(plan, *self._paths, last, self._review_moves if last else 0)
            )
            return await self._child.receive()
        except EOFError:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        await self._analyst.aclose()
        child, self._child = self._child, None
        if child is not None:
            await child.aclose()
