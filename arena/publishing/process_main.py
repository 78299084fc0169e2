"""What the publishing process runs, and the messages that it takes and sends."""

import os
import traceback
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from arena.errors import ArenaError
from arena.formats.plan import Plan
from arena.parent_process import Parent
from arena.standings.model import Leaderboard
from arena.storage.results import read_store


class PublishOrder(Struct):
    plan: Plan | None  # sent only once
    store: bytes
    folder: bytes
    last: bool
    review_moves: int = 0


class PublishReport(Struct):
    board: Leaderboard | None = None  # sent only after the last order
    warnings: list[str] = []
    games_to_analyse: int = 0
    trouble: str | None = None
    bug: str | None = None


def _serve(parent: Parent[PublishOrder]) -> None:
    from arena.publishing.folder import Publisher

    order = parent.receive()
    assert order.plan is not None
    store_path, folder = Path(os.fsdecode(order.store)), Path(os.fsdecode(order.folder))
    publisher = Publisher(order.plan, folder)
    try:
        while True:
            with read_store(store_path) as store:
                board = publisher.publish(store)
                if order.review_moves:
                    publisher.review(store, order.review_moves)
            if order.last:
                break
            parent.send(PublishReport(None, publisher.warnings, board.games_to_analyse))
            order = parent.receive()
    finally:
        publisher.close()
    parent.send(PublishReport(board, publisher.warnings))


if __name__ == "__main__":
    with suppress(AttributeError, OSError):
        os.nice(5)
    runner: Parent[PublishOrder] = Parent(PublishOrder)
    try:
        _serve(runner)
    except ArenaError as error:
        runner.send(PublishReport(trouble=str(error)))
    except Exception:
        runner.send(PublishReport(bug=f"publishing failed:\n{traceback.format_exc()}"))
    os._exit(0)
