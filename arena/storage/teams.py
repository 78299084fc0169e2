"""The teams file, which holds the teams that entered themselves and outlives any round."""

import hashlib
import hmac
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from arena.errors import ArenaError
from arena.storage.database import Schema, check_pages, reading, transaction, writing
from arena.text import name_key

State = Literal["entered", "withdrawn", "removed"]
UploadState = Literal["checking", "unchecked", "passed", "failed"]

_FORMAT_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE teams (
        number INTEGER PRIMARY KEY,  -- rows are never deleted, so a name is never given out twice
        name TEXT NOT NULL UNIQUE,
        url TEXT NOT NULL,
        token TEXT NOT NULL,
        link_sha256 TEXT NOT NULL UNIQUE,
        state TEXT NOT NULL CHECK (state IN ('entered', 'withdrawn', 'removed'))
    )""",
)
_FORMAT_2 = (
    "ALTER TABLE teams ADD COLUMN upload TEXT",  # the id of the upload that is the team's bot
    """CREATE TABLE uploads (
        id TEXT PRIMARY KEY,  -- the name of its folder
        team INTEGER NOT NULL,
        number INTEGER NOT NULL,  -- from 1 for each team
        filename TEXT NOT NULL,
        at TEXT NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('checking', 'unchecked', 'passed', 'failed')),
        verdict TEXT NOT NULL,
        log TEXT NOT NULL,
        bot TEXT  -- what its bot.toml says, as JSON
    )""",
)
SCHEMA = Schema(
    noun="teams file",
    mark=b"SkBt",
    remedy="name another file as teams_file under [registration]",
    migrations=(_FORMAT_1, _FORMAT_2),
)
_SECRET_BYTES = 16
_CODE_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"  # nothing to mistake on a projector
_TEAMS = """SELECT number, name, url, token, state, upload,
    (SELECT bot FROM uploads WHERE id = upload) FROM teams"""
KEPT_UPLOADS = 5  # of a team's that passed, and as many of its others


@dataclass(frozen=True)
class Team:
    number: int
    name: str
    url: str = field(repr=False)
    token: str = field(repr=False)
    state: State
    upload: str | None = None
    uploaded_bot: str | None = field(default=None, repr=False)  # that upload's, as JSON


@dataclass(frozen=True)
class Upload:
    id: str
    number: int
    filename: str
    at: str  # in ISO 8601
    state: UploadState
    verdict: str
    log: str


class TeamsFile:
    """The teams and the settings, within one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def teams(self) -> list[Team]:
        """Every team that ever joined, in that order."""
        return [Team(*row) for row in self._database.execute(f"{_TEAMS} ORDER BY number")]

    def named(self, name: str) -> Team | None:
        key = name_key(name)
        return next((team for team in self.teams() if name_key(team.name) == key), None)

    def with_link(self, link: str, *, removed: bool = False) -> Team | None:
        """A removed team's link opens nothing, so it is found only if that is asked for."""
        query = f"{_TEAMS} WHERE link_sha256 = ? AND (state = 'removed') = ?"
        row = self._database.execute(query, (_hashed(link), removed)).fetchone()
        return Team(*row) if row else None

    def places_taken(self) -> int:
        """A withdrawn team keeps its place, or joining and withdrawing could fill the disk."""
        return sum(team.state != "removed" for team in self.teams())

    def add(self, name: str, url: str, claim: str | None = None) -> str:
        """Enters a team. Returns the secret of its private link, which is not kept.

        `claim` is a secret of whoever enters it, for which `claimed_link` gives the link again.
        """
        if self.named(name):
            raise name_taken()
        token = _new_secret()
        link = _link_for(token, claim or _new_secret())
        self._database.execute(
            "INSERT INTO teams (name, url, token, link_sha256, state) VALUES (?, ?, ?, ?, ?)",
            (name, url, token, _hashed(link), "entered"),
        )
        return link

    def claimed_link(self, team: Team, claim: str) -> str | None:
        """The link that `add` gave for this `claim`, if it still opens the page."""
        link = _link_for(team.token, claim)
        return link if self.with_link(link) else None

    def set_url(self, team: Team, url: str) -> None:
        """A team's bot is the one that it chose last, so this and `use_upload` undo each other."""
        self._update(team, "url", url)
        self._update(team, "upload", None)

    def use_upload(self, team: Team, upload: Upload) -> None:
        self._update(team, "url", "")
        self._update(team, "upload", upload.id)

    def uploads(self, team: Team) -> list[Upload]:
        """Newest first."""
        query = """SELECT id, number, filename, at, state, verdict, log FROM uploads
            WHERE team = ? ORDER BY number DESC"""
        return [Upload(*row) for row in self._database.execute(query, (team.number,))]

    def add_upload(self, team: Team, filename: str) -> Upload:
        # The id is random, or a teams file from a backup could give out a folder's name again.
        number = 1 + max((each.number for each in self.uploads(team)), default=0)
        row = f"{team.number}-{secrets.token_hex(8)}", team.number, number, filename
        self._database.execute(
            "INSERT INTO uploads VALUES (?, ?, ?, ?, ?, 'checking', '', '', NULL)",
            (*row, datetime.now(UTC).isoformat(timespec="seconds")),
        )
        return self.uploads(team)[0]

    def settle_upload(self, upload: Upload, bot: str | None) -> None:
        query = "UPDATE uploads SET state = ?, verdict = ?, log = ?, bot = ? WHERE id = ?"
        self._database.execute(query, (upload.state, upload.verdict, upload.log, bot, upload.id))

    def forget_old_uploads(self, team: Team) -> None:
        """Failures never push out an upload that passed, and nothing pushes out the team's bot."""
        query = """DELETE FROM uploads WHERE id IN (
            SELECT id FROM uploads WHERE team = :team AND (state = 'passed') = :passed
            ORDER BY id IS (SELECT upload FROM teams WHERE number = :team) DESC, number DESC
            LIMIT -1 OFFSET :kept)"""
        for passed in (True, False):
            values = {"team": team.number, "passed": passed, "kept": KEPT_UPLOADS}
            self._database.execute(query, values)

    def set_state(self, team: Team, state: State) -> None:
        self._update(team, "state", state)

    def reissue_link(self, team: Team) -> str:
        link = _new_secret()
        self._update(team, "link_sha256", _hashed(link))
        return link

    def reissue_token(self, team: Team) -> None:
        self._update(team, "token", _new_secret())

    def client(self, team: Team) -> str | None:
        """The id of the `arena connect` that the team started last."""
        return self._setting(f"client {team.number}")

    def set_client(self, team: Team, client: str) -> None:
        self._set(f"client {team.number}", client)

    def is_open(self) -> bool:
        return self._setting("registration") != "closed"

    def set_open(self, is_open: bool) -> None:
        self._set("registration", "open" if is_open else "closed")

    def drawn_code(self) -> str | None:
        return self._setting("join_code")

    def draw_code(self) -> str:
        letters = "".join(secrets.choice(_CODE_ALPHABET) for _ in range(8))
        code = f"{letters[:4]}-{letters[4:]}"
        self._set("join_code", code)
        return code

    def site(self) -> str | None:
        """The address at which the site was last served."""
        return self._setting("site")

    def set_site(self, address: str) -> None:
        self._set("site", address)

    def _update(self, team: Team, column: str, value: str | None) -> None:
        query = f"UPDATE teams SET {column} = ? WHERE number = ?"
        self._database.execute(query, (value, team.number))

    def _setting(self, name: str) -> str | None:
        query = "SELECT value FROM settings WHERE name = ?"
        row = self._database.execute(query, (name,)).fetchone()
        return str(row[0]) if row else None

    def _set(self, name: str, value: str) -> None:
        self._database.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))


@contextmanager
def reading_teams(path: Path | None) -> Iterator[TeamsFile]:
    """No file means no teams, and none is made."""
    with reading(path, SCHEMA) as database:
        check_pages(database)
        yield TeamsFile(database)


@contextmanager
def editing_teams(path: Path) -> Iterator[TeamsFile]:
    """Other writers wait, so what is checked inside still holds when it is acted on."""
    with writing(path, SCHEMA) as (database, _), transaction(database, path, SCHEMA):
        yield TeamsFile(database)


def name_taken() -> ArenaError:
    return ArenaError(
        "that name is taken. Choose another, or if it is yours, ask the organiser for a new link."
    )


def _new_secret() -> str:
    # Hexadecimal survives chat programs, shells and double-clicks.
    return secrets.token_hex(_SECRET_BYTES)


def _link_for(token: str, claim: str) -> str:
    """The token makes it random whatever the claim, and the claim is not kept."""
    digest = hmac.digest(token.encode(), claim.encode(errors="replace"), "sha256")
    return digest[:_SECRET_BYTES].hex()


def _hashed(link: str) -> str:
    """A link is 128 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(link.encode(errors="replace")).hexdigest()
