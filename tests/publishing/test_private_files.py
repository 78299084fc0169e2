"""A published folder holds nothing private, whichever command writes it."""

import gzip
import shutil
from pathlib import Path

import pytest

from tests.support.checked import scripted, tiny_cup
from tests.support.cup import TINY, arena
from tests.support.season import write_round, write_season

PUBLIC = {".html", ".css", ".js", ".svg", ".json", ".md", ".csv", ".gz"}


def assert_public(folder, *private):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    for path in files:
        assert path.suffix in PUBLIC and not path.name.startswith("."), path
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert [text for text in private if str(text).encode() in content] == [], path


@pytest.fixture
def leaky():
    """A bot whose faults quote a private message."""
    with scripted(lambda request: {"move": "my-secret" if request["step"] < 3 else 0}) as bot:
        yield bot


@pytest.fixture
def compare(leaky, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny_cup(tmp_path).parent)
    options = ["--tournament", "cup.toml", "--max-games", 2, "--out"]
    return lambda out: arena("compare", leaky.url, leaky.url, *options, out)


def test_a_comparison_keeps_its_private_files_beside_the_folder(compare, leaky, tmp_path):
    assert "my-secret" in compare("games").stdout
    assert_public("games", "my-secret", tmp_path, leaky.url)
    assert "Going on from the 2 games" in compare("games").stderr
    assert "Give --out a folder outside it" in compare("games/more").stderr
    assert "holds the results store, which is private" in compare(".").stderr
    shutil.rmtree("games")
    assert "Starting over" in compare("games").stderr


def test_the_hidden_files_of_an_earlier_release_are_moved_out(compare, tmp_path):
    compare("games")
    for path in Path("games.arena.compare").iterdir():
        shutil.copy(path, f"games/.{path.name}")
    shutil.copytree("games", "earlier")
    for folder in ("earlier", "games"):  # the second has a store beside it too
        result = compare(folder)
        assert "Moved a comparison's private files" in result.stderr
        assert "Going on from the 2 games" in result.stderr and "my-secret" in result.stdout
        assert_public(folder, "my-secret", tmp_path)
    assert Path("games.arena.compare.earlier-1/compare.arena.db").exists()


@pytest.mark.slow
def test_a_season_and_its_review_hold_no_address_token_path_or_fault_message(leaky, tmp_path):
    bots = {"leaky": {"url": f"{leaky.url}my-path", "token_env": "KEY"}, "b": {"sample": "greedy"}}
    tables = TINY.replace("2", "5") + '[registration]\njoin_code = "my-code"\n'
    week = write_round(tmp_path, "week", bots, games=2, analysis=True, tables=tables)
    season = write_season(tmp_path, [week])
    assert arena("run", season.path, KEY="my-token").exit_code == 0
    assert sum(week.row("leaky")["faults"].values())
    assert arena("review", season.out, "--bot", "b", "--out", tmp_path / "review").exit_code == 0
    for folder in (season.out, tmp_path / "review"):
        assert_public(folder, "my-secret", "my-path", "my-token", "my-code", leaky.url, tmp_path)


def test_no_command_publishes_into_a_folder_with_private_files(tmp_path):
    week = write_round(tmp_path / "club", "week", {name: {"sample": "greedy"} for name in "ab"})
    season = write_season(week.folder, [week])
    (tmp_path / "other").mkdir()
    (tmp_path / "other/old.arena.db").touch()
    before = set(tmp_path.rglob("*"))
    for command, out in [
        (["run", week.path], week.folder),
        (["run", season.path], tmp_path),
        (["run", week.path], tmp_path / "other"),
        (["demo"], tmp_path / "other"),
        (["compare", "sample:greedy", "sample:random"], tmp_path / "other"),
    ]:
        result = arena(*command, "--out", out)
        assert (result.exit_code, "which is private" in result.stderr) == (2, True), command
    assert set(tmp_path.rglob("*")) == before
