"""Changing the store. Each change is one transaction, so a kill leaves all of it or none."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from arena.play.record import GameRecord
from arena.tournament.deals import seed_hash
from arena.tournament.jobs import Job
from arena.tournament.plan import Plan
from arena.tournament.store.database import explaining_store_errors, locked, open_to_write, retire
from arena.tournament.store.reader import Selection, Store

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
