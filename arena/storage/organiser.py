"""The organiser's file: the private link, and the log of actions, which the scheduler follows.

So an action that has been taken is carried out even if the server is killed meanwhile.
"""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from arena.storage.database import Schema, reading, transaction, writing

_FORMAT_1 = (
    "CREATE TABLE link (secret TEXT NOT NULL)",  # in the clear, since each start prints it
    """CREATE TABLE actions (
        serial INTEGER PRIMARY KEY,
        at TEXT NOT NULL,
        content TEXT NOT NULL,  -- JSON
        outcome TEXT,  -- NULL while it waits for the scheduler
        refused INTEGER NOT NULL DEFAULT 0
    )""",
)
SCHEMA = Schema(
    noun="organiser's file",
    mark=b"SkBg",
    remedy="delete it, which loses only the link, the log and what was started or paused",
    migrations=(_FORMAT_1,),
)


class Action(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: str
    round: str = ""  # its slug
    bot: str = ""
    game: str = ""
    only_forfeits: bool = False
    reason: str = ""
    pace: str = ""


class Logged(NamedTuple):
    serial: int
    at: datetime
    action: Action
    outcome: str | None
    refused: bool

    @property
    def key(self) -> str:
        """A name that no other action has, even in a file that was deleted and begun anew."""
        return f"{self.serial} {self.at.isoformat()}"


class OrganiserFile:
    """Within one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def link(self) -> str | None:
        row = self._database.execute("SELECT secret FROM link").fetchone()
        return str(row[0]) if row else None

    def reissue_link(self) -> str:
        link = secrets.token_hex(16)
        self._database.execute("REPLACE INTO link (rowid, secret) VALUES (1, ?)", (link,))
        return link

    def add(self, action: Action, outcome: str | None) -> int | None:
        """Returns its serial."""
        return self._database.execute(
            "INSERT INTO actions (at, content, outcome) VALUES (?, ?, ?)",
            (
                datetime.now(UTC).isoformat(),
                msgspec.json.encode(action).decode(),
                outcome,
            ),
        ).lastrowid

    def settle(self, serial: int, outcome: str, *, refused: bool) -> None:
        query = "UPDATE actions SET outcome = ?, refused = ? WHERE serial = ?"
        self._database.execute(query, (outcome, refused, serial))

    def log(self) -> list[Logged]:
        """Oldest first."""
        rows = self._database.execute("SELECT * FROM actions ORDER BY serial")
        return [
            Logged(serial, datetime.fromisoformat(at), msgspec.json.decode(text, type=Action), *end)
            for serial, at, text, *end in rows
        ]


def organiser_path(file: Path) -> Path:
    """Of the round or season `file`."""
    return file.with_name(f"{file.stem}.organiser.db")


@contextmanager
def reading_organiser(file: Path) -> Iterator[OrganiserFile]:
    with reading(organiser_path(file), SCHEMA) as database:
        yield OrganiserFile(database)


@contextmanager
def editing_organiser(file: Path) -> Iterator[OrganiserFile]:
    path = organiser_path(file)
    with writing(path, SCHEMA) as (database, _), transaction(database, path, SCHEMA):
        yield OrganiserFile(database)
