"""Old formats, and a kill at each write that SQLite or the publisher makes."""

import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from arena.publishing.folder import Publisher
from arena.storage import teams
from arena.storage.database import reading, writing
from arena.storage.results import SCHEMA, read_store
from arena.storage.results_writer import write_store
from tests.support.cup import Cup, arena
from tests.support.killing import killed_at_each
from tests.support.played import fill_store, tournament_of

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version-1"
OPEN_STORE = """
from pathlib import Path
from arena.storage.results_writer import write_store
with write_store(Path("cup.arena.db")) as store:
    store.add_version("Otters", "2")
"""
JOIN = """
from pathlib import Path
from arena.storage.teams import editing_teams
with editing_teams(Path("cup.teams.db")) as teams:
    teams.add("Otters", "https://otters.example")
"""
PUBLISH = """
import msgspec
from pathlib import Path
from arena.formats.plan import Plan
from arena.publishing.folder import Publisher
from arena.storage.results import read_store
publisher = Publisher(msgspec.json.decode(Path("plan").read_bytes(), type=Plan), Path("out"))
with read_store(Path("cup.arena.db")) as store:
    publisher.publish(store)
"""


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def games_in(path):
    with read_store(path) as store:
        return list(store.games()), store.voids(), list(store.faults()), store.seeds()


CALLS = [["pwrite64"], ["link", "linkat", "unlink", "unlinkat", "ftruncate"]]


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


def test_a_migration_keeps_every_game_and_a_backup(tmp_path, steady):
    cup = Cup(shutil.copytree(VERSION_1, tmp_path / "cup"))
    before = games_in(cup.store)
    assert format_of(cup.store) == 1
    assert "A copy of the old one is" in cup.run().stderr
    (backup,) = cup.folder.glob("cup.arena.db.format-1.backup*")
    assert (format_of(cup.store), format_of(backup)) == (len(SCHEMA.migrations), 1)
    assert games_in(cup.store) == games_in(backup) == before
    assert "A copy" not in cup.run().stderr
    assert sys.platform == "win32" or backup.stat().st_mode & 0o077 == 0


def test_an_old_file_reads_as_if_it_had_the_later_tables_and_columns(tmp_path):
    with teams.editing_teams(path := tmp_path / "cup.teams.db") as file:
        file.add("Otters", "https://otters.example")
    content = path.read_bytes()
    added = ("ALTER TABLE teams ADD COLUMN motto TEXT", "CREATE TABLE songs (title TEXT)")
    later = replace(teams.SCHEMA, migrations=(*teams.SCHEMA.migrations, added))
    with reading(path, later) as database:
        assert database.execute("SELECT name, motto FROM teams").fetchall() == [("Otters", None)]
        assert database.execute("SELECT title FROM songs").fetchall() == []
    assert path.read_bytes() == content


def test_a_migration_that_fails_changes_nothing(tmp_path):
    path = shutil.copy(VERSION_1 / "cup.arena.db", tmp_path / "cup.arena.db")
    before = games_in(path)
    broken = replace(SCHEMA, migrations=(*SCHEMA.migrations, ("DELETE FROM games", "nonsense")))
    with pytest.raises(sqlite3.OperationalError), writing(path, broken):
        pass
    assert (format_of(path), games_in(path)) == (1, before)


def test_a_game_keeps_its_versions_and_its_time(cup, serve_bot, steady):
    cup.write({"a": serve_bot(hello={"version": "1.2"}).url, "b": steady.url}).run()
    for game, stored in zip(cup.games, sorted(cup.stored(), key=lambda g: g.game), strict=True):
        assert dict(zip(game["seats"], game["versions"], strict=True)) == {"a": "1.2", "b": None}
        assert game["finished_at"] == stored.finished_at.strftime("%Y-%m-%dT%H:%M:%SZ")
        assert abs(stored.finished_at.timestamp() - cup.store.stat().st_mtime) < 3600


@pytest.mark.parametrize("calls", CALLS, ids=["writing", "moving"])
@pytest.mark.parametrize("old", [False, True], ids=["creating", "migrating"])
@pytest.mark.slow
def test_a_store_survives_a_kill_at_any_write(tmp_path, empty, calls, old):
    if old:
        shutil.copy(VERSION_1 / "cup.arena.db", empty)
    before = games_in(empty / "cup.arena.db")
    for folder in killed_at_each(calls, OPEN_STORE, empty, tmp_path):
        assert games_in(folder / "cup.arena.db") == before
        with write_store(folder / "cup.arena.db"):
            pass
        backups = list(folder.glob("*.backup-?"))
        assert bool(backups) == old
        assert all(games_in(each) == before for each in [folder / "cup.arena.db", *backups])
        assert not list(folder.glob("*partial*"))


@pytest.mark.parametrize("calls", CALLS, ids=["writing", "moving"])
def test_a_teams_file_survives_a_kill_at_any_write(tmp_path, empty, calls):
    for folder in killed_at_each(calls, JOIN, empty, tmp_path):
        with teams.reading_teams(folder / "cup.teams.db") as file:
            assert [team.name for team in file.teams()] in ([], ["Otters"])
        with teams.editing_teams(folder / "cup.teams.db") as file:
            file.add("Herons", "https://herons.example")


@pytest.mark.slow
def test_publishing_survives_a_kill_at_any_file(tmp_path, empty):
    plan = fill_store(tournament_of(empty, "ab"))
    (empty / "plan").write_bytes(msgspec.json.encode(plan))
    # Each file is written under another name, so only its renaming can change the folder.
    for folder in killed_at_each(["rename", "renameat", "renameat2"], PUBLISH, empty, tmp_path):
        publisher = Publisher(plan, folder / "out")
        with read_store(folder / "cup.arena.db") as store:
            publisher.publish(store)
        publisher.close()
        assert arena("verify", folder / "out").exit_code == 0
        assert not list(folder.rglob("*partial"))
