"""Publishes from a process of its own, so that ratings and pages never delay a bot's clock."""

import os
import traceback
from contextlib import suppress
from pathlib import Path

import trio
from msgspec import Struct

from arena.errors import ArenaError
from arena.leaderboard.model import Leaderboard
from arena.tournament.child import Child, Parent
from arena.tournament.plan import Plan
from arena.tournament.store import read_store


class _Order(Struct):
    plan: Plan | None  # sent only once
    store: bytes
    folder: bytes
    last: bool


class _Answer(Struct):
    board: Leaderboard | None = None  # sent only after the last order
    trouble: str | None = None
    bug: str | None = None


class PublisherProcess:
    def __init__(self, plan: Plan, store: Path, folder: Path) -> None:
        self.board: Leaderboard | None = None
        self._plan = plan
        self._paths = os.fsencode(store.absolute()), os.fsencode(folder.absolute())
        self._child: Child[_Answer] | None = None

    async def publish(self, last: bool) -> None:
        # A refresh that was cut short would leave the next one to read every game again.
        with trio.CancelScope(shield=True):
            try:
                answer = await self._ask(last)
            except EOFError:  # something killed it, and a new one can start from the store
                answer = await self._ask(last)
            if answer.trouble or answer.bug:
                await self.aclose()
                raise ArenaError(answer.trouble) if answer.trouble else RuntimeError(answer.bug)
        self.board = answer.board

    async def _ask(self, last: bool) -> _Answer:
        plan = None
        if self._child is None:
            self._child, plan = await Child.start(__name__, _Answer), self._plan
        try:
            await self._child.send(_Order(plan, *self._paths, last))
            return await self._child.receive()
        except EOFError:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.aclose()


def _serve(parent: Parent[_Order]) -> None:
    from arena.leaderboard.publisher import Publisher  # only this process pays for NumPy

    order = parent.receive()
    assert order.plan is not None
    store_path, folder = Path(os.fsdecode(order.store)), Path(os.fsdecode(order.folder))
    publisher = Publisher(order.plan, folder)
    try:
        while True:
            with read_store(store_path) as store:
                board = publisher.publish(store)
            if order.last:
                break
            parent.send(_Answer())
            order = parent.receive()
    finally:
        publisher.close()
    parent.send(_Answer(board))


if __name__ == "__main__":
    with suppress(AttributeError, OSError):
        os.nice(5)
    coordinator: Parent[_Order] = Parent(_Order)
    try:
        _serve(coordinator)
    except ArenaError as error:
        coordinator.send(_Answer(trouble=str(error)))
    except Exception:
        coordinator.send(_Answer(bug=f"publishing failed:\n{traceback.format_exc()}"))
    os._exit(0)
