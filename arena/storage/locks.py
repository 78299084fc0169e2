"""File locks that keep a second run off a results store, and a second server off a server's files.

The operating system frees each lock when its process ends, so a crash leaves none behind. Testing
a lock means taking it for an instant, and both kinds of lock take care that nobody mistakes such a
test for a real holder.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from arena.storage.database import side_file
from arena.system.errors import ArenaError
from arena.system.files import explaining_write_errors

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOCK_SUFFIX = ".lock"
_GUARD_SUFFIX = ".guard.lock"  # a second lock, which everyone holds while trying a server's
# Held while a store's lock is tested, or two of our threads would each take the other for a run.
testing_store_lock = threading.RLock()


@contextmanager
def locking_store(path: Path) -> Iterator[None]:
    """Hold the lock of the store at `path`, or raise `ArenaError` if someone else holds it."""
    with ExitStack() as stack:
        with explaining_write_errors(path):
            try:  # the wait outlasts any test by `is_locked`
                stack.enter_context(_file_lock(_store_lock_file(path)).acquire(timeout=1))
            except TimeoutError:
                raise ArenaError(
                    f"{path} is in use: another `arena run` is already running on it, or "
                    "`arena serve --play`. Wait for that one to end, or stop it."
                ) from None
        yield


def is_locked(path: Path) -> bool:
    """Return whether a run or a scheduler holds the lock of the store at `path`."""
    if not _store_lock_file(path).exists():
        return False
    try:
        with testing_store_lock, _file_lock(_store_lock_file(path)).acquire(blocking=False):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


@contextmanager
def holding(path: Path, refusal: str) -> Iterator[None]:
    """Hold a server's lock on the file `path`, or raise `refusal` if another server holds it."""
    with ExitStack() as stack:
        with explaining_write_errors(path), _server_lock(path, _GUARD_SUFFIX):
            try:
                stack.enter_context(_server_lock(path).acquire(blocking=False))
            except TimeoutError:
                raise ArenaError(refusal) from None
        yield


def is_served(path: Path) -> bool:
    """Return whether an `arena serve` holds its lock on the file `path`."""
    if not side_file(path.resolve(), _LOCK_SUFFIX).exists():
        return False
    try:
        with _server_lock(path, _GUARD_SUFFIX), _server_lock(path).acquire(blocking=False):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _store_lock_file(path: Path) -> Path:
    return path.resolve().with_suffix(_LOCK_SUFFIX)


def _server_lock(path: Path, suffix: str = _LOCK_SUFFIX) -> "BaseFileLock":
    return _file_lock(side_file(path.resolve(), suffix))


def _file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and most commands take no lock

    return FileLock(path)
