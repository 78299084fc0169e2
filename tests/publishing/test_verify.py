"""`arena verify` names the first thing that is wrong."""

import gzip
import json
import shutil

import pytest

from arena.publishing.folder import Publisher, moves_digest
from arena.rules import PRESETS, custom_rules
from arena.storage.results import read_store
from tests.support.cup import arena
from tests.support.played import fill_store, tournament_of


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    variants = [PRESETS["short"], custom_rules("three", "junior-2", players=3)]
    tournament = tournament_of(folder, "abc", variants, games=4)
    publisher = Publisher(fill_store(tournament, faulty="c"), folder / "out")
    with read_store(tournament.store_path) as store:
        publisher.publish(store)
    return folder / "out"


@pytest.fixture
def folder(honest, tmp_path):
    return shutil.copytree(honest, tmp_path / "out")


def forged(folder, change):
    board = json.loads((folder / "leaderboard.json").read_text())
    games = [
        json.loads(line)
        for line in gzip.decompress((folder / "games.jsonl.gz").read_bytes()).splitlines()
    ]
    change(games, board)
    (folder / "leaderboard.json").write_text(json.dumps(board))
    lines = "".join(json.dumps(game) + "\n" for game in games)
    (folder / "games.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    return arena("verify", folder)


def with_moves(game, moves):
    game.update(moves=moves, moves_sha256=moves_digest(moves))


def rename_a_pile_throughout(games, _):
    swap = {"0": "1", "1": "0"}
    words = games[0]["moves"].split()
    games[0]["moves"] = " ".join(
        word[:-1] + swap.get(word[-1], word[-1]) if word[0] in "shd" else word for word in words
    )


def faulted(games):
    return next(game for game in games if game["faults"])


FORGERIES = {
    "illegal: a 99 is not": lambda games, _: with_moves(games[2], "x99:0 " + games[2]["moves"]),
    "before the game is over": lambda games, _: with_moves(
        games[2], games[2]["moves"].rpartition(" ")[0]
    ),
    "a move was changed": rename_a_pile_throughout,
    "its result has winners": lambda games, _: games[1].update(
        winners=[1 - games[1]["winners"][0]]
    ),
    "its result has points": lambda games, _: games[1].update(points=9999),
    "not in the seats": lambda games, _: games[1]["seats"].reverse(),
    "not dealt from the seed": lambda games, _: games[1].update(key=games[0]["key"]),
    "the seed gives it the id": lambda games, _: games[1].update(game="0" * 16),
    "with no fault": lambda games, _: with_moves(games[0], "f"),
    "had no move to fail": lambda games, _: faulted(games)["faults"].append(
        {"seat": 0, "step": 99_999, "kind": "timeout"}
    ),
    "doubled: line 4": lambda games, _: games.append(games[3]),
    "first missing is number 1 of a v b in short": lambda games, _: games.pop(1),
    "none of the games in plan.json": lambda games, _: games[0].update(number=4),
    "line 2: Object missing": lambda games, _: games[1].pop("key"),
    "does not have its SHA-256": lambda _, board: board["seeds"][0].update(seed="another"),
    "hash is not in leaderboard.json": lambda _, board: board["seeds"].clear(),
    "wins 99": lambda _, board: board["overall"][2].update(wins=99),
    "three standings give": lambda _, board: board["variants"]["three"][0].update(rating=2000),
    "order of their ranks": lambda _, board: board["overall"].reverse(),
    "each bot of plan.json once": lambda _, board: board["overall"].pop(),
    "finished is true": lambda games, board: (games.pop(), board.update(games_played=len(games))),
    "listed as void": lambda games, board: board["voids"].append(games[0] | {"reason": "none"}),
}


def test_an_honest_folder_passes(folder):
    result = forged(folder, lambda *_: None)
    assert (result.exit_code, "Replayed 18 games" in result.stdout) == (0, True)


@pytest.mark.parametrize("named", FORGERIES)
def test_a_forgery_is_named(folder, named):
    result = forged(folder, FORGERIES[named])
    assert result.exit_code == 1
    assert named in result.stdout


@pytest.mark.parametrize(
    "name", ["games.jsonl.gz", "plan.json", "leaderboard.json", "leaderboard.csv", "leaderboard.md"]
)
def test_a_cut_file_fails(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    result = arena("verify", folder)
    assert (result.exit_code, name in result.stdout) == (1, True)


def test_a_newer_format_and_a_wrong_folder_are_bad_input(folder, tmp_path):
    assert "newer" in forged(folder, lambda _, board: board.update(format=2)).stderr
    assert arena("verify", tmp_path).exit_code == 2


@pytest.mark.parametrize(
    ("name", "cell"), [("leaderboard.csv", '"{}"'), ("leaderboard.md", "| {} ")]
)
def test_a_table_with_another_winner_fails(folder, name, cell):
    text = (folder / name).read_text()
    (folder / name).write_text(text.replace(cell.format("a"), cell.format("b"), 1))
    assert f"FAILED: {name} does not match" in arena("verify", folder).stdout


def test_deals_that_no_void_explains_are_pointed_out(folder):
    def hide(games, board):
        board["seeds"][0]["seed"] = None
        games[0]["attempt"] = 57

    assert "1 game had a later deal than the first" in forged(folder, hide).stdout
