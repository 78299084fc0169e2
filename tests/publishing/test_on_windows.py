"""What Excel, pipes and network drives need on Windows, simulated."""

import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from arena.publishing.folder import Publisher
from arena.storage.results import read_store
from arena.tournament.loading import load_tournament
from arena.tournament.planning import make_plan
from arena.web.app import create_app
from tests.support.cup import Cup, arena
from tests.support.raw_bot import RawBot


@pytest.fixture(scope="module")
def cup(tmp_path_factory):
    with RawBot() as bot:
        cup = Cup(tmp_path_factory.mktemp("cup")).write({"Möwen": bot.url, "水獭": bot.url})
        cup.run()
    return cup


def test_both_sites_offer_the_csv_with_a_byte_order_mark(cup):
    plain, live = (cup.out / "leaderboard.csv").read_bytes(), create_app(cup.path).test_client()
    assert plain.startswith(b"variant,") and live.get("/leaderboard.csv").data == plain
    marked = (cup.out / "leaderboard-excel.csv").read_bytes()
    assert marked == live.get("/leaderboard-excel.csv").data == b"\xef\xbb\xbf" + plain
    assert 'href="leaderboard-excel.csv"' in (cup.out / "index.html").read_text("utf-8")


def test_a_pipe_gets_utf8_whatever_the_code_page(cup):
    command = [sys.executable, "-m", "arena", "leaderboard", cup.path, "--format", "csv"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert output.splitlines() == (cup.out / "leaderboard.csv").read_bytes().splitlines()


def test_a_file_that_is_open_does_not_hold_up_the_rest(cup, tmp_path, monkeypatch):
    def replace(self, target, original=Path.replace):
        if target.name == "leaderboard.csv":
            raise PermissionError(13, "Access is denied")
        return original(self, target)

    with read_store(cup.store) as store:
        publisher = Publisher(make_plan(load_tournament(cup.path), store), tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            patch.setattr("arena.system.files._RETRY_PAUSES_S", [0])
            publisher.publish(store)
        (warning,) = publisher.warnings
        assert "leaderboard.csv" in warning and "close it" in warning
        assert (tmp_path / "index.html").exists() and (tmp_path / "leaderboard.json").exists()
        publisher.publish(store)
    assert (publisher.warnings, (tmp_path / "leaderboard.csv").exists()) == ([], True)


def test_files_that_are_open_for_a_moment_are_replaced_all_the_same(cup, tmp_path, monkeypatch):
    denied = set()

    def replace(self, target, original=Path.replace):
        if target.name not in denied:
            denied.add(target.name)
            raise PermissionError(13, "Access is denied")
        return original(self, target)

    monkeypatch.setattr(Path, "replace", replace)
    with read_store(cup.store) as store:
        publisher = Publisher(make_plan(load_tournament(cup.path), store), tmp_path)
        publisher.publish(store)
        publisher.close()
    assert {"leaderboard.json", "games.jsonl.gz", "index.html"} <= denied
    assert (publisher.warnings, arena("verify", tmp_path).exit_code) == ([], 0)


@pytest.mark.parametrize("command", ["run", "leaderboard"])
def test_a_store_on_a_network_drive_is_refused_with_the_cause(cup, monkeypatch, command):
    share = PureWindowsPath(r"\\server\share")
    monkeypatch.setattr(Path, "as_uri", lambda path: (share / path.name).as_uri())
    result = arena(command, cup.path)
    assert (result.exit_code, "is on a network drive" in result.stderr) == (2, True)
