"""File locks that keep two processes from working on the same files.

There are two kinds. A store lock is held by whoever writes a round's results store, such as `arena
run` or `arena serve --play`. A server lock is held by `arena serve` on a file that no second server
may use.

The operating system frees each lock when its process ends, so a crash leaves none behind. Testing
a lock means taking it for an instant, and both kinds of lock take care that nobody mistakes such a
test for a real holder.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from arena.storage.database import side_file
from arena.system.errors import ArenaError
from arena.system.files import explaining_write_errors

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOCK_SUFFIX = ".lock"
# The guard is a second lock. Everyone holds it while taking or testing a server lock, so that a
# test is never mistaken for a running server.
_GUARD_SUFFIX = ".guard.lock"
# Held while a store lock is tested. Otherwise two threads of this process that tested the lock at
# once could each mistake the other's test for a running `arena run`.
testing_store_lock = threading.RLock()


@contextmanager
def locking_store(path: Path) -> Iterator[None]:
    """Hold the lock of the store at `path`, or raise `ArenaError` if someone else holds it."""
    refusal = (
        f"{path} is in use: another `arena run` is already running on it, or "
        "`arena serve --play`. Wait for that one to end, or stop it."
    )
    with explaining_write_errors(path):
        # The wait outlasts the instant for which `is_locked` takes the lock to test it.
        held = _acquire(_store_lock_file(path), refusal, wait_s=1)
    with held:
        yield


def is_locked(path: Path) -> bool:
    """Return whether a writer, such as `arena run`, holds the lock of the store at `path`."""
    return _is_taken(_store_lock_file(path), testing_store_lock)


@contextmanager
def holding(path: Path, refusal: str) -> Iterator[None]:
    """Hold the server lock on the file `path`.

    If another server holds that lock, raise `ArenaError` with the message `refusal`.
    """
    with explaining_write_errors(path), _server_guard(path):
        held = _acquire(_server_lock_file(path), refusal, wait_s=0)
    with held:
        yield


def is_served(path: Path) -> bool:
    """Return whether an `arena serve` holds its lock on the file `path`."""
    return _is_taken(_server_lock_file(path), _server_guard(path))


def _acquire(lock_file: Path, refusal: str, wait_s: float) -> AbstractContextManager[object]:
    """Take a lock, and return a context manager that releases it."""
    try:
        return _file_lock(lock_file).acquire(timeout=wait_s)
    except TimeoutError:
        raise ArenaError(refusal) from None


def _is_taken(lock_file: Path, guard: AbstractContextManager[object]) -> bool:
    if not lock_file.exists():
        return False
    try:
        with guard, _file_lock(lock_file).acquire(blocking=False):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _store_lock_file(path: Path) -> Path:
    return path.resolve().with_suffix(_LOCK_SUFFIX)


def _server_lock_file(path: Path) -> Path:
    return side_file(path.resolve(), _LOCK_SUFFIX)


def _server_guard(path: Path) -> "BaseFileLock":
    return _file_lock(side_file(path.resolve(), _GUARD_SUFFIX))


def _file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and most commands take no lock

    return FileLock(path)
