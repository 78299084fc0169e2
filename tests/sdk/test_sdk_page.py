"""docs/reference/sdk.md is true."""

import re
import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner

import arena.rules
import arena.sdk
from arena.cli import main
from tests.support.served import FIRST_REQUEST, served
from tests.support.views import staged, view_of

PAGE = (Path(__file__).parents[2] / "docs/reference/sdk.md").read_text(encoding="utf-8")
# Each example starts with its file name, and may be followed by what it prints.
EXAMPLES = re.findall(r"```python\n# (\w+\.py)\n(.*?)```(?:\s+```text\n(.*?)```)?", PAGE, re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    assert len(EXAMPLES) == PAGE.count("```python")
    for name, code, _ in EXAMPLES:
        (tmp_path / name).write_text(code)
    return tmp_path


def test_the_examples_print_what_the_page_says(folder, monkeypatch, capsys):
    monkeypatch.syspath_prepend(folder)
    for name, _, output in EXAMPLES:
        runpy.run_path(folder / name)
        assert capsys.readouterr().out == output


def test_the_first_example_serves_a_bot(folder):
    with served(EXAMPLES[0][0], cwd=folder) as (client, _):
        assert client.post("/", json=FIRST_REQUEST).json()["move"] in FIRST_REQUEST["legal_moves"]


def test_a_starter_can_drop_its_server_as_the_page_says(tmp_path):
    assert CliRunner().invoke(main, ["new", str(tmp_path)]).exit_code == 0
    start, lines = re.search(
        r"everything from `(.*?)` on.*?```py\n(.*?)```", PAGE, re.DOTALL
    ).groups()
    kept, _ = (tmp_path / "bot.py").read_text().split(start)
    (tmp_path / "bot.py").write_text(kept + lines)
    with served("bot.py", cwd=tmp_path) as (client, _):
        assert client.get("/").json()["version"] == "1"
        assert client.post("/", json=FIRST_REQUEST).json()["move"] in FIRST_REQUEST["legal_moves"]


@pytest.mark.parametrize("name", arena.sdk.__all__ + arena.rules.__all__)
def test_every_public_name_is_documented(name):
    assert re.search(rf"`{name}\b", PAGE)


def test_the_monte_carlo_example_tells_a_win_from_a_loss(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    chance_to_win = runpy.run_path(folder / "odds.py")["chance_to_win"]
    view = view_of(staged(hand=[7, 8], stock=[1], needs=[1, 1, 1, 1], rival_stock=[1]))
    assert [chance_to_win(view, view.legal_moves[index]) for index in (0, -1)] == [1, 0]
