"""Locks that say which files a server is using. The system frees each when its process ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from arena.errors import ArenaError
from arena.files import explaining_write_errors
from arena.storage.database import side_file

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOCK_SUFFIX = ".lock"
# Testing a lock means taking it for an instant. Everyone holds this second lock while they try the
# first, so that nobody mistakes such a test for a server.
_GUARD_SUFFIX = ".guard.lock"


@contextmanager
def holding(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock on the file `path`, or raise `refusal` if someone else holds it."""
    with ExitStack() as stack:
        with explaining_write_errors(path), _lock(path, _GUARD_SUFFIX):
            try:
                stack.enter_context(_lock(path, _LOCK_SUFFIX).acquire(blocking=False))
            except TimeoutError:
                raise ArenaError(refusal) from None
        yield


def is_held(path: Path) -> bool:
    """Return whether someone holds the lock on the file `path`."""
    if not side_file(path.resolve(), _LOCK_SUFFIX).exists():
        return False
    try:
        with _lock(path, _GUARD_SUFFIX), _lock(path, _LOCK_SUFFIX).acquire(blocking=False):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _lock(path: Path, suffix: str) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and most commands take no lock

    return FileLock(side_file(path.resolve(), suffix))
