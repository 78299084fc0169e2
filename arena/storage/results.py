"""Reading the store. Games are streamed, never loaded all at once."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from arena.errors import ArenaError
from arena.formats.deals import seed_hash
from arena.formats.round_robin import Members, Plan
from arena.referee.record import Evidence, GameRecord, GameResult, PlayedGame, Seed, Void
from arena.rules import Rules
from arena.runner.messages import Job
from arena.storage.database import (
    empty_database,
    explaining_store_errors,
    locked,
    open_to_read,
    open_to_write,
    retire,
)
from arena.text import shorten

_GAMES = """
SELECT games.serial, id, variant, seats, number, attempt, sha256, key, result, moves, latency,
    void_reason
FROM games JOIN seeds ON seed = seeds.serial
"""
_names = msgspec.json.Decoder(tuple[str, ...]).decode
_result = msgspec.json.Decoder(GameResult).decode
_latency = msgspec.msgpack.Decoder(tuple[dict[int, int], ...]).decode


class StoredGame(NamedTuple):
    serial: int  # its place in the order of storing
    game: PlayedGame
    latency: tuple[dict[int, int], ...]  # a histogram for each seat
    void_reason: str | None


class StoredFault(NamedTuple):
    bot: str
    game: str
    variant: str
    evidence: Evidence


class Selection(msgspec.Struct, frozen=True):
    """The tables chosen for a variant, and what they were chosen for."""

    bots: tuple[str, ...]
    max_tables: int
    tables: tuple[Members, ...]


class Store:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database = database
        self.path = path

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        with explaining_store_errors(self.path):
            # Delegating would close the cursor of an abandoned query, maybe after its database.
            for row in self._database.execute(query, values):  # noqa: UP028
                yield row

    def _decoded(self, text: str, kind: Any = Any) -> Any:
        with explaining_store_errors(self.path):
            return msgspec.json.decode(text, type=kind)

    def setting(self, name: str) -> Any:
        for (value,) in self._rows("SELECT value FROM settings WHERE name = ?", name):
            return self._decoded(value)
        return None

    def last_serial(self) -> int:
        return int(next(self._rows("SELECT coalesce(max(serial), 0) FROM games"))[0])

    def played_rules(self, variant: str) -> Rules | None:
        """The rules that the stored games of `variant` were played by, if it has any."""
        for (rules,) in self._rows(
            """SELECT rules FROM variants WHERE name = ?1 AND (
                EXISTS (SELECT 1 FROM games WHERE variant = ?1 AND void_reason IS NULL)
                OR EXISTS (SELECT 1 FROM games WHERE variant = ?1 AND void_reason IS NOT NULL))""",
            variant,
        ):
            played: Rules = self._decoded(rules, Rules)
            return played
        return None

    def selection(self, variant: str) -> Selection | None:
        for (text,) in self._rows("SELECT selection FROM variants WHERE name = ?", variant):
            chosen: Selection | None = text and self._decoded(text, Selection)
            return chosen
        return None

    def played_tables(self, variant: str) -> list[Members]:
        query = "SELECT DISTINCT members FROM games WHERE variant = ? AND void_reason IS NULL"
        return sorted(self._decoded(members, Members) for (members,) in self._rows(query, variant))

    def bot_names(self) -> set[str]:
        """Every bot that has a game, even a voided one or one of a variant since dropped."""
        query = """SELECT DISTINCT members FROM games WHERE void_reason IS NULL
            UNION SELECT members FROM games WHERE void_reason IS NOT NULL"""  # each has an index
        return {bot for (members,) in self._rows(query) for bot in self._decoded(members, Members)}

    def played_numbers(self, variant: str) -> Iterator[tuple[Members, int]]:
        """The table and number of each standing game, each table's in ascending order."""
        with explaining_store_errors(self.path):
            for members, number in self._rows(
                "SELECT members, number FROM games WHERE variant = ? AND void_reason IS NULL "
                "ORDER BY members, number",
                variant,
            ):
                yield _names(members), number

    def seeds(self) -> list[Seed]:
        query = "SELECT sha256, secret, revealed FROM seeds ORDER BY serial"
        return [Seed(hashed, seed if shown else None) for hashed, seed, shown in self._rows(query)]

    def versions(self) -> dict[str, list[str]]:
        """The versions that each bot's hellos gave, oldest first."""
        versions: dict[str, list[str]] = {}
        for bot, version in self._rows("SELECT bot, version FROM versions ORDER BY rowid"):
            versions.setdefault(bot, []).append(version)
        return versions

    def games(self, after: int = 0) -> Iterator[StoredGame]:
        """The standing games that were stored after the serial `after`, oldest first."""
        return self._games("games.serial > ? AND void_reason IS NULL", after)

    def void_count(self) -> int:
        return int(next(self._rows("SELECT count(*) FROM games WHERE void_reason IS NOT NULL"))[0])

    def voids(self) -> list[Void]:
        return [
            Void(
                game=game.game,
                variant=game.variant,
                seats=game.seats,
                number=game.number,
                winners=game.winners,
                reason=reason or "",
            )
            for _, game, _, reason in self._games("void_reason IS NOT NULL")
        ]

    def game(self, game_id: str) -> StoredGame:
        """The game with this id, or the only one whose id starts so. It may be a voided one."""
        start = game_id.strip().lower()
        matches = self._games("id >= ?1 AND id < ?1 || '~'", start) if start.isalnum() else iter(())
        found, other = next(matches, None), next(matches, None)
        shown = shorten(game_id, 40)
        if found is None:
            raise ArenaError(
                f'{self.path} has no game "{shown}". '
                "Ids are in `arena faults`, on the bots' pages and in games.jsonl.gz."
            )
        if other is not None:
            raise ArenaError(f'several games have an id that starts "{shown}": give more of it')
        return found

    def _games(self, condition: str, *values: object) -> Iterator[StoredGame]:
        with explaining_store_errors(self.path):
            for row in self._rows(f"{_GAMES} WHERE {condition} ORDER BY games.serial", *values):
                serial, game_id, variant, seats, number, attempt, hashed, key, result = row[:9]
                moves, latency, void_reason = row[9:]
                game = PlayedGame(
                    **msgspec.structs.asdict(_result(result)),
                    game=game_id,
                    variant=variant,
                    seats=_names(seats),
                    number=number,
                    attempt=attempt,
                    seed_sha256=hashed,
                    key=key.hex(),
                    moves=zlib.decompress(moves).decode(),
                )
                yield StoredGame(serial, game, _latency(latency), void_reason)

    def faults(self, bot: str | None = None) -> Iterator[StoredFault]:
        """The faults whose evidence is still kept, by bot and oldest first."""
        with explaining_store_errors(self.path):
            for name, game, variant, content in self._rows(
                """SELECT bot, game, variant, content FROM evidence JOIN games ON id = game
                WHERE (?1 IS NULL OR bot = ?1) AND void_reason IS NULL
                ORDER BY bot, evidence.serial""",
                bot,
            ):
                evidence = msgspec.msgpack.decode(zlib.decompress(content), type=Evidence)
                yield StoredFault(name, game, variant, evidence)


@contextmanager
def read_store(path: Path | None) -> Iterator[Store]:
    """The store as it stands at one moment, whatever a run adds meanwhile. No file: no games."""
    exists, path = path is not None and path.exists(), path or Path("an empty store")
    with explaining_store_errors(path):
        database = open_to_read(path) if exists else empty_database()
        with closing(database):
            database.execute("BEGIN")
            yield Store(database, path)


EVIDENCE_PER_BOT = 100


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class WritableStore(Store):
    @contextmanager
    def _transaction(self, *, synced: bool = True) -> Iterator[sqlite3.Connection]:
        """Unsynced, a change survives any crash of ours, but maybe not a power cut."""
        with explaining_store_errors(self.path):
            self._database.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            with self._database as database:
                database.execute("BEGIN IMMEDIATE")
                yield database

    def save_plan(self, plan: Plan, max_tables: int, seed: str | None) -> None:
        settings = {"deals": plan.deals, "seed_sha256": None if seed is None else seed_hash(seed)}
        with self._transaction() as database:
            for name, value in settings.items():
                database.execute("REPLACE INTO settings VALUES (?, ?)", (name, _json(value)))
            for name, part in plan.variants.items():
                chosen = part.tables and _json(Selection(plan.bots, max_tables, part.tables))
                database.execute(
                    "REPLACE INTO variants VALUES (?, ?, ?)", (name, _json(part.rules), chosen)
                )

    def add_seed(self, seed: str, *, fixed: bool) -> None:
        with self._transaction() as database:
            database.execute(
                "INSERT OR IGNORE INTO seeds (sha256, secret, fixed) VALUES (?, ?, ?)",
                (seed_hash(seed), seed, fixed),
            )

    def reveal_seeds(self, *, fixed_too: bool) -> None:
        with self._transaction() as database:
            database.execute("UPDATE seeds SET revealed = 1 WHERE ? OR NOT fixed", (fixed_too,))

    def add_version(self, bot: str, version: str) -> None:
        with self._transaction(synced=False) as database:
            database.execute("INSERT INTO versions VALUES (?, ?)", (bot, version))

    def add_games(self, seed: str, games: Sequence[tuple[Job, GameRecord]]) -> None:
        hashed = seed_hash(seed)
        with self._transaction(synced=False) as database:
            for job, record in games:
                database.execute(
                    """INSERT INTO games (
                        id, variant, members, number, attempt, seed, seats, key, result, latency,
                        moves
                    ) SELECT ?, ?, ?, ?, ?, serial, ?, ?, ?, ?, ? FROM seeds WHERE sha256 = ?""",
                    (
                        job.game,
                        job.rules.name,
                        _json(job.members),
                        job.number,
                        job.attempt,
                        _json(job.seats),
                        job.key,
                        _json(record.result),
                        msgspec.msgpack.encode(record.latency),
                        zlib.compress(record.moves.encode()),
                        hashed,
                    ),
                )
                _add_evidence(database, job, record)

    def void(self, game_ids: Iterable[str], reason: str) -> None:
        with self._transaction() as database:
            database.executemany(
                "UPDATE games SET void_reason = ? WHERE id = ? AND void_reason IS NULL",
                [(reason, game_id) for game_id in game_ids],
            )


def _add_evidence(database: sqlite3.Connection, job: Job, record: GameRecord) -> None:
    for evidence in record.evidence:
        bot, content = job.seats[evidence.seat], zlib.compress(msgspec.msgpack.encode(evidence))
        database.execute(
            "INSERT INTO evidence (bot, game, content) VALUES (?, ?, ?)", (bot, job.game, content)
        )
        database.execute(
            """DELETE FROM evidence WHERE bot = ?1 AND serial <= (
                SELECT serial FROM evidence WHERE bot = ?1 ORDER BY serial DESC LIMIT 1 OFFSET ?2
            )""",
            (bot, EVIDENCE_PER_BOT),
        )


@contextmanager
def write_store(
    path: Path, *, fresh: bool = False, on_retired: Callable[[Path], object] = lambda _: None
) -> Iterator[WritableStore]:
    """The store, made if there is none, and held against every other writer."""
    with locked(path):
        if fresh and (retired := retire(path)):
            on_retired(retired)
        with explaining_store_errors(path):
            database = open_to_write(path)
        with closing(database):
            yield WritableStore(database, path)
