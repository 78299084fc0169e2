"""The store's file: its format, and creating, opening, locking and retiring it."""

import itertools
import os
import sqlite3
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from arena.errors import ArenaError
from arena.files import explaining_write_errors, write_atomically

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"SkBo", "big")
_SIDE_FILES = ("-wal", "-shm")

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON
CREATE TABLE variants (name TEXT PRIMARY KEY, rules TEXT NOT NULL, selection TEXT);
CREATE TABLE versions (bot TEXT NOT NULL, version TEXT NOT NULL);
CREATE TABLE seeds (
    serial INTEGER PRIMARY KEY,
    sha256 TEXT NOT NULL UNIQUE,
    secret TEXT NOT NULL,
    fixed INTEGER NOT NULL,  -- it came from the tournament file
    revealed INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE games (
    serial INTEGER PRIMARY KEY,  -- rows are never deleted, so this only grows
    id TEXT NOT NULL UNIQUE,
    variant TEXT NOT NULL,
    members TEXT NOT NULL,
    number INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    void_reason TEXT,
    seed INTEGER NOT NULL REFERENCES seeds,
    seats TEXT NOT NULL,
    key BLOB NOT NULL,
    result TEXT NOT NULL,
    latency BLOB NOT NULL,  -- MessagePack
    moves BLOB NOT NULL  -- zlib
);
CREATE UNIQUE INDEX standing_games ON games (variant, members, number) WHERE void_reason IS NULL;
CREATE INDEX voided_games ON games (serial) WHERE void_reason IS NOT NULL;
CREATE TABLE evidence (
    serial INTEGER PRIMARY KEY,
    bot TEXT NOT NULL,
    game TEXT NOT NULL REFERENCES games (id),
    content BLOB NOT NULL  -- MessagePack in zlib
);
CREATE INDEX evidence_by_bot ON evidence (bot, serial);
"""


@contextmanager
def explaining_store_errors(path: Path) -> Iterator[None]:
    """Turns trouble with the file into a message. A bad statement of ours keeps its traceback."""
    try:
        yield
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from error
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith(
            ("no such table", "Could not decode")
        ):
            raise _damaged(path, error) from error
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            raise ArenaError(
                f"cannot use {path}: {error}. The games stored so far are safe. "
                "Check the folder's permissions and free space, then run the command again."
            ) from error
        raise


def _damaged(path: Path, cause: object) -> ArenaError:
    return ArenaError(
        f"{path} is damaged or is no results store ({cause}), and was left as it is. "
        "Put a backup in its place, or start over with `arena run --fresh`, which renames it."
    )


def empty_database() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    database.executescript(_SCHEMA)
    return database


def open_to_read(path: Path) -> sqlite3.Connection:
    # Without leave to make its side files, SQLite reads only what it is told cannot change.
    frozen = not os.access(path.parent, os.W_OK) and not _side_file(path, "-wal").exists()
    uri = f"{path.absolute().as_uri()}?mode=ro{'&immutable=1' if frozen else ''}"
    database = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)
    try:
        _check_format(database, path)
    except BaseException:
        database.close()
        raise
    return database


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise _damaged(path, "it lacks the store's mark")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise ArenaError(
            f"{path} has format {version}, from a newer version of skipbo-arena. This one reads "
            f"up to format {FORMAT}, and left it as it is. Upgrade skipbo-arena."
        )
    if version < 1:
        raise _damaged(path, f"its format is {version}")


def open_to_write(path: Path) -> sqlite3.Connection:
    if not path.exists():
        _create(path)
    # A connection that may write would alter even a file that it then refuses.
    with closing(open_to_read(path)) as reader:
        if (verdict := reader.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise _damaged(path, verdict.splitlines()[-1])
    database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    database.execute("PRAGMA journal_mode = WAL")
    return database


def _create(path: Path) -> None:
    """The file appears whole or not at all, so an empty one is always a damaged one."""
    with explaining_write_errors(path), closing(empty_database()) as empty:
        for suffix in _SIDE_FILES:
            _side_file(path, suffix).unlink(missing_ok=True)
        with empty:  # it tells a store from the one that replaced it, even under the same seed
            empty.execute("INSERT INTO settings VALUES ('identity', ?)", (f'"{uuid.uuid4()}"',))
        write_atomically(path, empty.serialize(), durable=True)
        with suppress(OSError):  # some file systems have no permissions
            path.chmod(0o600)  # it holds the secret


def retire(path: Path) -> Path | None:
    """Renames the store, if there is one, and returns its new path."""
    if not path.exists():
        return None
    if _side_file(path, "-wal").exists():
        with suppress(ArenaError, sqlite3.Error), closing(open_to_write(path)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    names = (f"{path.name}.{time.strftime('%Y%m%d')}-{count}" for count in itertools.count(1))
    target = next(each for each in map(path.with_name, names) if not each.exists())
    with explaining_write_errors(target):
        path.rename(target)
        for suffix in _SIDE_FILES:
            with suppress(FileNotFoundError):
                _side_file(path, suffix).rename(_side_file(target, suffix))
    return target


def _side_file(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _lock_file(path: Path) -> Path:
    return path.resolve().with_suffix(".lock")


def is_locked(path: Path) -> bool:
    """Whether a run is playing on the store. A crashed run holds no lock."""
    uri = f"{_lock_file(path).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=0)) as lock:
            # As a script, it lets go of the lock again without first waiting for the GIL.
            lock.executescript("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """SQLite's own lock works on every system, and ends with the process that holds it."""
    with explaining_store_errors(path):
        # The wait is for `is_locked`, which holds the lock for an instant.
        lock = sqlite3.connect(_lock_file(path), timeout=1, isolation_level=None)
    with closing(lock):
        with explaining_store_errors(path):
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise ArenaError(
                    f"{path} is in use: another `arena run` is already running on it. "
                    "Wait for that one to end, or stop it."
                ) from None
        yield
