"""Publishes from a process of its own, so that ratings and pages never delay a bot's clock."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import trio

from arena.formats.plan import Plan
from arena.publishing.process_main import PublishOrder, PublishReport
from arena.runner.analysts import StoreAnalyst
from arena.standings.model import Leaderboard
from arena.system.child_process import Child
from arena.system.errors import ArenaError
from arena.system.text import counted

_TELL_S = 15.0


class PublisherProcess:
    """Keeps a round's published folder current, and has the luck of its games worked out."""

    def __init__(self, store: Path, folder: Path, say: Callable[[str], None]) -> None:
        self.latest: PublishReport | None = None
        self.is_unfinished = False  # it has refreshed the folder, and not finished it
        self._draft: Plan | None = None
        self._analyst = StoreAnalyst(store)
        self._say = say
        self._paths = os.fsencode(store.absolute()), os.fsencode(folder.absolute())
        self._child: Child[PublishReport] | None = None

    async def refresh(self, draft: Plan) -> None:
        """Publish what is new. Luck that is missing is then worked out at the lowest priority.

        `draft` is the plan to show if the round has not begun.
        """
        self._draft = draft
        if (await self._publish(last=False)).has_analysis:
            await self._analyst.follow()

    async def finish(self, draft: Plan, review_moves: int) -> Leaderboard:
        """Publish for the last time.

        With any moves to review, it first waits for the analysis, which takes every core.
        """
        self._draft = draft
        if review_moves:
            await self._finish_analysis()
            self._say("Reviewing a sample of the games.")
        board = (await self._publish(last=True, review_moves=review_moves)).board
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

    async def _publish(self, *, last: bool, review_moves: int = 0) -> PublishReport:
        # A refresh that was cut short would leave the next one to read every game again.
        with trio.CancelScope(shield=True):
            try:
                answer = await self._ask(last, review_moves)
            except EOFError:  # something killed it, and a new one can start from the store
                answer = await self._ask(last, review_moves)
            if answer.trouble or answer.bug:
                await self.aclose()
                raise ArenaError(answer.trouble) if answer.trouble else RuntimeError(answer.bug)
        for warning in answer.warnings:
            if last or self.latest is None or warning not in self.latest.warnings:
                self._say(warning)
        self.latest, self.is_unfinished = answer, not last
        return answer

    async def _ask(self, last: bool, review_moves: int) -> PublishReport:
        draft = None
        if self._child is None:
            draft = self._draft
            self._child = await Child.start(PublishOrder.__module__, PublishReport)
        try:
            await self._child.send(PublishOrder(draft, *self._paths, last, review_moves))
            return await self._child.receive()
        except EOFError:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        await self._analyst.aclose()
        child, self._child = self._child, None
        if child is not None:
            await child.aclose()
