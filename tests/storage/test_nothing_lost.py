"""Kills, full disks, and stores that must not be touched."""

import os
import shutil
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.cup import Cup, arena, wait_until

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version-1"


@pytest.mark.parametrize("deals", ["independent", "paired"])
@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_like_an_unbroken_one(tmp_path, serve_bot, deals):
    bots = dict.fromkeys("abc", serve_bot(hello={"concurrency": 3}).url)
    whole, broken = (
        Cup(tmp_path / name).write(bots, games=30, seed="kill", deals=deals) for name in ("w", "b")
    )
    whole.run()
    moments = [
        broken.store.exists,
        broken.count,
        lambda: broken.count() >= 40,
        lambda: broken.count() == 90,
    ]
    kept = []
    for moment in moments:
        with broken.start() as run:
            try:
                wait_until(moment)
            finally:
                run.kill()
        stored = broken.stored()
        assert stored[: len(kept)] == kept
        assert set(Counter(game.key for game in stored).values()) <= {2 if deals == "paired" else 1}
        kept = stored
    broken.run()
    assert broken.results() == whole.results()
    broken.assert_verifies()


@pytest.mark.slow
def test_interrupted_games_get_new_cards_and_ids(cup, serve_bot):
    stuck = serve_bot(lambda request: request.hang())
    with cup.write({"a": stuck.url, "b": stuck.url}).start() as run:
        try:
            wait_until(lambda: stuck.moves)
        finally:
            run.kill()
    steady = serve_bot()
    cup.write({"a": steady.url, "b": steady.url}).run()
    assert stuck.moves[0]["game"] not in {game["game"] for game in cup.games}
    assert [bool(seed["seed"]) for seed in cup.board["seeds"]] == [True, True]


@pytest.mark.skipif(sys.platform == "win32", reason="it limits file sizes in the POSIX way")
@pytest.mark.slow
def test_a_full_disk_leaves_the_store_whole(cup, steady):
    import resource

    # How soon the limit is reached depends on how many games each commit holds.
    cup.write(bots := {"a": steady.url, "b": steady.url}, games=100_000)
    with cup.start(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000,) * 2)
    ) as run:
        _, errors = run.communicate()
    assert run.returncode == 3, errors
    assert "free space" in errors
    assert "Traceback" not in errors
    kept = cup.stored()
    cup.write(bots, games=2 * (len(kept) // 2 + 10)).run()
    assert 0 < len(kept) < len(cup.stored()) and cup.stored()[: len(kept)] == kept
    cup.assert_verifies()


@pytest.mark.slow
def test_a_run_goes_on_when_nobody_reads_its_progress(cup, steady):
    with cup.write({"a": steady.url, "b": steady.url}).start() as run:
        run.stderr.close()
        run.stdout.read()
    assert (run.returncode, cup.board["finished"]) == (0, True)


@pytest.mark.slow
def test_a_stale_certificate_file_is_named(cup, steady):
    cup.write({"a": steady.url.replace("http", "https"), "b": steady.url})
    with cup.start(env=os.environ | {"SSL_CERT_FILE": "no-such-file"}) as run:
        errors = run.communicate()[1]
    assert (run.returncode, "SSL_CERT_FILE" in errors) == (2, True)


def test_an_unwritable_folder_is_refused_before_any_game(cup, steady):
    (cup.folder / "leaderboards").write_text("a file, not a folder")
    errors = cup.write({"a": steady.url, "b": steady.url}).run(expect=2).stderr
    assert f"cannot write {cup.out}" in errors
    assert not steady.moves


@pytest.fixture
def released(tmp_path):
    shutil.copytree(VERSION_1, tmp_path / "cup")
    return Cup(tmp_path / "cup")


def from_the_future(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


def garbled(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE variants SET rules = '{'")
        database.execute("UPDATE games SET result = '{'")
        database.execute("UPDATE evidence SET content = x'00'")


def overwritten(path):
    content = path.read_bytes()
    path.write_bytes(content[:20_480] + b"\xff" * (len(content) - 20_480))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (from_the_future, "newer version"),
        (overwritten, "damaged"),
        (garbled, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("my notes"), "damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused_untouched(released, steady, spoil, words):
    spoil(released.store)
    content = released.store.read_bytes()
    for command in (["run"], ["leaderboard"], ["faults"], ["redo", "--bot=Otters", "--reason=x"]):
        result = arena(*command, released.path)
        assert (result.exit_code, words in result.stderr) == (2, True), result.output
        assert released.store.read_bytes() == content
    released.write({"a": steady.url, "b": steady.url}).run("--fresh")
    assert content in [path.read_bytes() for path in released.folder.glob("cup.arena.db.*-1")]


def test_a_version_1_store_and_folder_open_whole(released):
    released.out = released.folder / "published"
    published = released.board | {"rating_model": "variant-mean"}, released.games
    assert "voided 1 game" in released.assert_verifies()
    assert "legal_moves runs from 0 to" in arena("faults", released.path).stdout
    assert "wins, with" in arena("replay", released.path, released.games[0]["game"]).stdout
    released.out = released.folder / "again"
    assert "Nothing to play" in released.run("--out", released.out).stderr
    added = {"waits": {}, "actions": [], "bracket": None, "entries": None, "analysis": None}
    added |= {"phase": "finished", "events": released.board["events"]}
    (void,) = published[0]["voids"]
    added["voids"] = [void | {"serial": released.board["voids"][0]["serial"]}]
    assert (released.board, released.games) == (published[0] | added, published[1])
