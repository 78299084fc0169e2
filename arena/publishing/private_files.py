"""Keeps private files out of the folders that people put on the web."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from arena.storage.database import unused_name
from arena.system.errors import ArenaError
from arena.system.files import explaining_write_errors

COMPARISON_SUFFIX = ".arena.compare"
COMPARISON_STORE, COMPARISON_TERMS = "compare.arena.db", "compare.json"
_STORES = ("*.arena.db", "*.teams.db", "*.organiser.db")  # of any tournament


def comparison_folder(published: Path) -> Path:
    """Return the folder beside `published` that holds a comparison's private files."""
    path = Path(os.path.abspath(published))  # noqa: PTH100 (`resolve` would follow a link)
    return path.parent / f"{path.name}{COMPARISON_SUFFIX}"


def prepare_to_publish(
    folder: Path, private: Mapping[Path, str], say: Callable[[str], object]
) -> None:
    """Refuse a folder that holds private files, and move out those of an earlier comparison.

    `private` describes the files that the command reads or writes, by their real paths.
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
    # The store sorts before its side files. So it moves first, and a move that was cut short is
    # not taken for a second store.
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
