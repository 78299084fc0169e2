"""Tells whether a published folder is whole and current, without reading a game or a page."""

import hashlib
import os
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from arena import __version__
from arena.config.model import Tournament
from arena.storage.analysis import LuckFile
from arena.storage.results import Publication, Store
from arena.system.errors import ArenaError

LEADERBOARD_FILE = "leaderboard.json"
ROUNDS = "rounds"  # in a season's folder


class _Counts(msgspec.Struct):
    games_played: int = 0


def round_folder(season_folder: Path, round: Tournament) -> Path:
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
    """Describe what has just been published from `store`."""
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
