"""The teams file: its format, and creating and opening it."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from arena.errors import ArenaError
from arena.files import PARTIAL_SUFFIX, explaining_write_errors

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"SkBt", "big")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE teams (
    number INTEGER PRIMARY KEY,  -- rows are never deleted, so a name is never given out twice
    name TEXT NOT NULL UNIQUE,
    url TEXT NOT NULL,
    token TEXT NOT NULL,
    link_sha256 TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL CHECK (state IN ('entered', 'withdrawn', 'removed'))
);
"""


class TeamsFileError(ArenaError):
    """Trouble with the file itself. It is for the organiser to read, and not for a team."""


@contextmanager
def transaction(path: Path, *, writing: bool) -> Iterator[sqlite3.Connection]:
    """All of it happens or none. Only `writing` makes a missing file."""
    if writing and not os.path.lexists(path):
        _create(path)
    with _explaining_errors(path), closing(_connect(path)) as database, database:
        database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        _check(database, path)
        yield database


def _empty() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.executescript(_SCHEMA)
    return database


def _connect(path: Path) -> sqlite3.Connection:
    if not os.path.lexists(path):
        return _empty()
    # Even a reader may have to roll back what a killed writer left.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)


def _create(path: Path) -> None:
    """The file appears whole, private from its first byte, and never over another's."""
    try:
        with explaining_write_errors(path), closing(_empty()) as empty:
            path.parent.mkdir(parents=True, exist_ok=True)
            handle, name = tempfile.mkstemp(PARTIAL_SUFFIX, f".{path.name}.", path.parent)
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(empty.serialize())
                    file.flush()
                    os.fsync(handle)
                _move_unless_taken(Path(name), path)
            finally:
                Path(name).unlink(missing_ok=True)
    except ArenaError as error:
        raise TeamsFileError(str(error)) from error


def _move_unless_taken(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)
    except OSError:
        if not path.exists():  # a file system without hard links
            partial.rename(path)


def _check(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise _damaged(path, "it lacks the mark of one")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise TeamsFileError(
            f"{path} has format {version}, from a newer version of skipbo-arena. This one reads "
            f"teams up to format {FORMAT}, and left it as it is. Upgrade skipbo-arena."
        )
    if version < 1:
        raise _damaged(path, f"its format is {version}")
    if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise _damaged(path, verdict.splitlines()[-1])


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        garbled = str(error).startswith(("no such", "Could not decode", "unsupported file format"))
        if garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise _damaged(path, error) from error
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            raise TeamsFileError(
                f"cannot use {path}: {error}. The teams in it are safe. "
                "Check its permissions and the free space, then try again."
            ) from error
        raise


def _damaged(path: Path, cause: object) -> TeamsFileError:
    return TeamsFileError(
        f"{path} is damaged or is no teams file ({cause}), and was left as it is. "
        "Put a backup in its place, or name another file as teams_file under [registration]."
    )
