"""This module has the function that the publishing worker runs. `process.py` calls it.

Both processes import this module, so it imports little: the worker need not import trio, and the
parent process need not import NumPy or Jinja.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from arena.formats.plan import Plan
from arena.lifecycle.events import Place
from arena.publishing.publication import publication_of
from arena.standings.model import Leaderboard
from arena.storage.analysis import LuckFile
from arena.storage.results import Publication, read_store, vanished

if TYPE_CHECKING:
    from arena.publishing.folder import Publisher

# In the worker, the publisher lasts from call to call, so that each call reads only the new games.
_publisher: "Publisher | None" = None


class PublishReport(Struct, kw_only=True):
    """What the worker published in one call."""

    publication: Publication
    places: tuple[Place, ...] | None  # the bots' final ranks, or None if ranks can still change
    board: Leaderboard | None  # sent only by the last call
    warnings: list[str]
    has_analysis: bool
    games_to_analyse: int


def publish_store(
    store_path: Path, folder: Path, draft: Plan | None, last: bool, review_moves: int
) -> PublishReport:
    """Publish the store as it is now.

    This runs in the worker. The first call must give `draft`, which is the plan (format, bots,
    variants and settings) to show if the round has not begun. Unless `review_moves` is 0, a sample
    of games with about that many moves is also reviewed for lucky cards and mistakes.
    """
    from arena.publishing.folder import Publisher  # slow to import

    global _publisher
    if _publisher is None:
        assert draft is not None
        if not store_path.exists():  # otherwise the publisher would recreate a deleted folder
            raise vanished(store_path)
        _publisher = Publisher(draft, folder)
    with ExitStack() as cleanup:
        cleanup.callback(_publisher.close)
        with read_store(store_path, must_exist=True) as store:
            luck_bytes = LuckFile(store_path).size()
            board = _publisher.publish(store)
            if review_moves:
                _publisher.review(store, review_moves)
            publication = publication_of(store, luck_bytes, folder, _publisher.files)
        if not last:
            cleanup.pop_all()
    return PublishReport(
        publication=publication,
        places=board.places,
        board=board if last else None,
        warnings=_publisher.warnings,
        has_analysis=board.analysis is not None,
        games_to_analyse=board.games_to_analyse,
    )
