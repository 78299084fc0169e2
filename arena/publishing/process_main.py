"""What the publishing process runs, and the messages that it takes and sends."""

import os
import traceback
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from arena.formats.plan import Plan
from arena.lifecycle.events import Place
from arena.publishing.publication import publication_of
from arena.standings.model import Leaderboard
from arena.storage.analysis import LuckFile
from arena.storage.results import Publication, read_store, vanished
from arena.system.errors import ArenaError
from arena.system.parent_process import Parent


class PublishOrder(Struct):
    """Asks for the store to be published as it is now."""

    draft: Plan | None  # sent only once
    store: bytes
    folder: bytes
    last: bool
    review_moves: int = 0


class PublishReport(Struct, kw_only=True):
    """The answer to an order: what was published, or why nothing was."""

    publication: Publication | None = None
    places: tuple[Place, ...] | None = None  # if they are final
    board: Leaderboard | None = None  # sent only after the last order
    warnings: list[str] = []
    has_analysis: bool = False
    games_to_analyse: int = 0
    trouble: str | None = None
    bug: str | None = None


def _serve(parent: Parent[PublishOrder]) -> None:
    from arena.publishing.folder import Publisher

    order = parent.receive()
    assert order.draft is not None
    store_path, folder = Path(os.fsdecode(order.store)), Path(os.fsdecode(order.folder))
    if not store_path.exists():  # or the publisher would make its folder anew
        raise vanished(store_path)
    with closing(Publisher(order.draft, folder)) as publisher:
        while True:
            with read_store(store_path, must_exist=True) as store:
                luck_bytes = LuckFile(store_path).size()
                board = publisher.publish(store)
                if order.review_moves:
                    publisher.review(store, order.review_moves)
                report = PublishReport(
                    publication=publication_of(store, luck_bytes, folder, publisher.files),
                    places=board.places,
                    board=board if order.last else None,
                    warnings=publisher.warnings,
                    has_analysis=board.analysis is not None,
                    games_to_analyse=board.games_to_analyse,
                )
            if order.last:
                break
            parent.send(report)
            order = parent.receive()
    parent.send(report)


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
