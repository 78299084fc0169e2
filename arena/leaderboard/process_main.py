"""What the publishing process runs, and the messages that it takes and sends."""

import os
import traceback
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from arena.errors import ArenaError
from arena.leaderboard.model import Leaderboard
from arena.tournament.parent import Parent
from arena.tournament.plan import Plan
from arena.tournament.store import read_store


class Order(Struct):
    plan: Plan | None  # sent only once
    store: bytes
    folder: bytes
    last: bool


class Answer(Struct):
    board: Leaderboard | None = None  # sent only after the last order
    trouble: str | None = None
    bug: str | None = None


def _serve(parent: Parent[Order]) -> None:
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
            parent.send(Answer())
            order = parent.receive()
    finally:
        publisher.close()
    parent.send(Answer(board))


if __name__ == "__main__":
    with suppress(AttributeError, OSError):
        os.nice(5)
    coordinator: Parent[Order] = Parent(Order)
    try:
        _serve(coordinator)
    except ArenaError as error:
        coordinator.send(Answer(trouble=str(error)))
    except Exception:
        coordinator.send(Answer(bug=f"publishing failed:\n{traceback.format_exc()}"))
    os._exit(0)
