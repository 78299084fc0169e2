"""Publishes a season's own files from a process of its own, so that no bot's clock waits for it."""

import os
import traceback
from contextlib import aclosing
from pathlib import Path

from msgspec import Struct

from arena.config.model import Season
from arena.standings.season import SeasonBoard
from arena.system.child_process import Child
from arena.system.errors import ArenaError
from arena.system.parent_process import Parent


class _Report(Struct, kw_only=True):
    """What the child published, or why it could not."""

    board: SeasonBoard | None = None
    files: tuple[str, ...] = ()
    error: str | None = None
    bug: str | None = None


async def publish_season(file: Path, folder: Path) -> tuple[SeasonBoard, tuple[str, ...]]:
    """Publish the table that the rounds' stores give. Return it, and the files that show it."""
    child: Child[_Report] = await Child.start(__name__, _Report)
    async with aclosing(child):
        try:
            await child.send([os.fsencode(path.absolute()) for path in (file, folder)])
            report = await child.receive()
        except EOFError:
            raise ArenaError("the publishing of the season was killed: run it again") from None
    if report.board is None:
        raise ArenaError(report.error) if report.error else RuntimeError(report.bug)
    return report.board, report.files


def _publish(file: Path, folder: Path) -> _Report:
    from arena.publishing import season as season_files  # it brings the whole site
    from arena.tournament.loading import load_file
    from arena.tournament.planning import read_season_standings

    if not isinstance(season := load_file(file), Season):
        raise ArenaError(f"{file} is no longer a season's file.")
    board = read_season_standings(season, folder)
    return _Report(board=board, files=season_files.publish_season(board, folder))


if __name__ == "__main__":
    parent: Parent[list[bytes]] = Parent(list[bytes])
    try:
        parent.send(_publish(*(Path(os.fsdecode(path)) for path in parent.receive())))
    except ArenaError as error:
        parent.send(_Report(error=str(error)))
    except Exception:
        parent.send(_Report(bug=f"publishing the season failed:\n{traceback.format_exc()}"))
    os._exit(0)
