"""Checks a published folder before it is written, without reading any game or page.

The checks say whether the folder is complete and current, and refuse to put private files on the
web or to overwrite the only record of a round. A "comparison" is the games of one `arena compare`.
"""

import hashlib
import os
import posixpath
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from arena import __version__
from arena.config.model import Tournament
from arena.storage.analysis import LuckFile
from arena.storage.database import unused_name
from arena.storage.results import Publication, Store
from arena.system.errors import ArenaError
from arena.system.files import explaining_write_errors

LEADERBOARD_FILE = "leaderboard.json"
ROUNDS = "rounds"  # the subfolder of a season's folder that holds its rounds
COMPARISON_SUFFIX = ".arena.compare"
COMPARISON_STORE, COMPARISON_TERMS = "compare.arena.db", "compare.json"
_STORES = ("*.arena.db", "*.teams.db", "*.organiser.db")  # the private files of any tournament


class _Counts(msgspec.Struct):
    games_played: int = 0


def round_folder(season_folder: Path, round: Tournament) -> Path:
    """Return where a round is published within its season's folder."""
    return season_folder / ROUNDS / round.slug


def has_files(folder: Path, files: Iterable[str]) -> bool:
    """Return whether `folder` holds all of `files`, which are relative paths with slashes."""
    # Listing each subfolder once is far cheaper than looking for thousands of replays one by one.
    listing = cache(lambda subfolder: set(os.listdir(folder / subfolder)))  # noqa: PTH208
    try:
        return all(name in listing(subfolder) for subfolder, name in map(posixpath.split, files))
    except OSError:
        return False


def publication_of(
    store: Store, luck_bytes: int, folder: Path, files: tuple[str, ...]
) -> Publication:
    """Return a record of what has just been published from `store`."""
    return Publication(
        revision=store.revision(),
        luck_bytes=luck_bytes,
        made_by=__version__,
        board_sha256=hashlib.sha256(_board_in(folder)).hexdigest(),
        files=files,
    )


def is_current(publication: Publication | None, store: Store, folder: Path) -> bool:
    """Return whether the folder still holds `publication`, and the store has nothing newer."""
    if publication is None:
        return False
    now = publication_of(store, LuckFile(store.path).size(), folder, publication.files)
    return now == publication and has_files(folder, publication.files)


def refuse_if_store_is_lost(round: Tournament, folder: Path) -> None:
    """Raise `ArenaError` if the round has no store, although `folder` shows games of it.

    Going on would play the round again, and publish over the only record that is left.
    """
    if not round.store_path.exists():
        with suppress(ValueError):
            if msgspec.json.decode(_board_in(folder), type=_Counts).games_played:
                raise ArenaError(
                    f"{round.store_path} has vanished, although {folder} shows games of that "
                    "round. Put the store back. To start the round over, delete that folder too."
                )


def _board_in(folder: Path) -> bytes:
    with suppress(OSError):
        return (folder / LEADERBOARD_FILE).read_bytes()
    return b""


def comparison_folder(published: Path) -> Path:
    """Return the folder beside `published` that holds a comparison's private files."""
    path = Path(os.path.abspath(published))  # noqa: PTH100 (`resolve` would follow a link)
    return path.parent / f"{path.name}{COMPARISON_SUFFIX}"


def prepare_to_publish(
    folder: Path, private: Mapping[Path, str], say: Callable[[str], object]
) -> None:
    """Refuse to publish in a folder that holds private files.

    The exception is the private files that an earlier comparison left in the folder, which are
    moved out. `private` has a description of each file that the command reads or writes, by its
    real path.
    """
    real = Path(os.path.realpath(folder))
    held = [what for path, what in private.items() if path.is_relative_to(real)]
    stores = (path.name for pattern in _STORES for path in folder.glob(pattern))
    held += [name for name in stores if name != f".{COMPARISON_STORE}"]
    if held:
        raise ArenaError(
            f"{folder} holds {held[0]}, which is private, and a published folder is meant for the "
            "web. Give --out a folder of its own."
        )
    _move_comparison_files(folder, say)


def _move_comparison_files(folder: Path, say: Callable[[str], object]) -> None:
    """Move the hidden files that release 0.2 kept in a comparison's folder to their new place."""
    # The store sorts before SQLite's side files. So the store moves first, and a move that was cut
    # short is not taken for a second store.
    hidden = sorted([*folder.glob(".compare.arena.*"), *folder.glob(f".{COMPARISON_TERMS}")])
    if not hidden:
        return
    target = comparison_folder(folder)
    with explaining_write_errors(target):
        if (folder / f".{COMPARISON_STORE}").exists() and (target / COMPARISON_STORE).exists():
            target.rename(unused_name(target, "earlier"))
        target.mkdir(mode=0o700, exist_ok=True)
        for path in hidden:
            shutil.move(path, target / path.name.removeprefix("."))
    say(f"Moved a comparison's private files from {folder} to {target}.")
