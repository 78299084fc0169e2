"""Has luck worked out by processes of their own, so that no bot's clock waits for it."""

import math
import os
from collections.abc import Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import trio

from arena.runner.analyst_main import Analysed, AnalyseGame, AnalyseStore
from arena.system.child_process import Child, usable_cores
from arena.system.errors import ArenaError

_MOST_ANALYSTS = 8
_GAMES_PER_ANALYST = 16  # fewer are not worth starting a process


def _analysts_for(games: int) -> int:
    return min(usable_cores(), _MOST_ANALYSTS, math.ceil(games / _GAMES_PER_ANALYST))


class Analysts:
    """They take every core, so use them only while no bot is on the clock."""

    def __init__(self) -> None:
        self._children: dict[int, Child[Analysed]] = {}

    async def luck_of(self, games: Sequence[AnalyseGame]) -> list[tuple[float, ...]]:
        return [each.luck for each in await self.carry_out(games, _analysts_for(len(games)))]

    async def carry_out(
        self, orders: Sequence[AnalyseGame | AnalyseStore], count: int
    ) -> list[Analysed]:
        left, answers = enumerate(orders), [Analysed()] * len(orders)

        async def work(number: int) -> None:
            if number not in self._children:
                self._children[number] = await Child.start(Analysed.__module__, Analysed)
            for at, order in left:
                try:
                    await self._children[number].send(order)
                    answers[at] = await self._children[number].receive()
                except EOFError:
                    answers[at] = Analysed(trouble="the analysis of luck was killed: run it again")
                if answers[at].trouble or answers[at].bug:
                    working.cancel_scope.cancel()

        async with trio.open_nursery() as working:
            for number in range(count):
                working.start_soon(work, number)
        for answer in answers:
            if answer.trouble or answer.bug:
                raise ArenaError(answer.trouble) if answer.trouble else RuntimeError(answer.bug)
        return answers

    async def aclose(self) -> None:
        while self._children:
            await self._children.popitem()[1].aclose(at_once=True)


class StoreAnalyst:
    """Fills a store's luck file."""

    def __init__(self, store: Path) -> None:
        self._store = os.fsencode(store.absolute())
        self._child: Child[Analysed] | None = None

    async def follow(self) -> None:
        """From now on, with the time that no bot wants. Any trouble is left for `catch_up`."""
        if self._child is None or self._child.has_ended:
            await self.aclose()
            with trio.CancelScope(shield=True), suppress(ArenaError, EOFError):
                self._child = await Child.start(Analysed.__module__, Analysed)
                await self._child.send(AnalyseStore(self._store, in_background=True))

    async def catch_up(self, games: int) -> None:
        """With about so many `games`, at full speed. A process cannot get its priority back."""
        await self.aclose()
        count = _analysts_for(games)
        async with aclosing(Analysts()) as analysts:
            orders = [AnalyseStore(self._store, part, count) for part in range(count)]
            await analysts.carry_out(orders, count)

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.abandon()
