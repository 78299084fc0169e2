"""Luck and skill, from the store to the folder, the live site and `arena verify`."""

import dataclasses
import json
import shutil
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest

from arena.analysis import VERSION
from arena.analysis.luck import luck_by_seat
from arena.config.model import Season, Tournament
from arena.publishing.folder import Publisher
from arena.publishing.verify import game as luck_check
from arena.runner.luck_workers import fill_luck_file
from arena.storage.analysis import LuckFile
from arena.storage.results import read_store
from arena.storage.results_writer import write_store
from arena.tournament import decisions
from arena.tournament.lineup import deadline_of
from arena.tournament.planning import read_season_standings, read_standings, seeding_of
from arena.tournament.stored_round import StoredRound
from arena.web.app import create_app
from tests.support.cup import arena
from tests.support.forger import Forger
from tests.support.pages import Html, publish, stored_games, write_tournament
from tests.support.played import fill_store

VARIANTS = """
[variant.quick]
base = "short"
stock = 5
[variant.odd]
base = "short"
stock = 2
"""


def cup_in(folder, settings='ranking = "skill"', variants=("quick", "odd"), names="abc"):
    cup = write_tournament(folder, names, f"games = 4\n{settings}{VARIANTS}", variants)
    fill_store(cup)
    return cup


def analyse(cup, games):
    file, rules = LuckFile(cup.store_path), {each.name: each for each in cup.variants}
    for game in games:
        own = rules[game.variant]
        file.add(game, own, luck_by_seat(own, bytes.fromhex(game.key), game.moves))


def verified(folder, *options):
    result = arena("verify", folder, *options)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module", autouse=True)
def _brief_reviews():
    """A run ends by reviewing mistakes, which takes far longer than working out the luck."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "arena.config.tournament_file.Tournament", partial(Tournament, review_moves=1)
        )
        yield


@pytest.fixture(scope="module")
def cup(tmp_path_factory):
    cup = cup_in(tmp_path_factory.mktemp("cup"))
    result = arena("run", cup.path)
    assert (result.exit_code, "Analysing the luck of 24 games" in result.stderr) == (0, True)
    assert 'luck stays in the results of "odd", because stock is 2' in result.stderr
    assert "Bots rank by it." in result.stdout
    return cup


@pytest.fixture
def forger(cup, tmp_path):
    return Forger(shutil.copytree(cup.published_folder, tmp_path / "out"))


def test_a_finished_run_has_every_games_luck_and_claims_nothing_of_a_doubted_variant(forger):
    board = forger.board
    assert (board["analysis"]["evaluator"], board["analysis"]["games"]) == (VERSION, 24)
    assert all(any(game["luck"]) == (game["variant"] == "quick") for game in forger.games)
    for rows in (board["overall"], board["variants"]["quick"]):
        assert all(row["skill_low"] < row["skill"] < row["skill_high"] for row in rows)
        assert sorted(rows, key=lambda row: -row["skill"]) == rows
    assert [row["skill"] for row in board["variants"]["odd"]] == [None] * 3
    for name in ("leaderboard.md", "index.html"):
        assert "The luck of odd cannot be told" in (forger.folder / name).read_text()
    assert "Recomputed the luck of each game that has it (24)" in verified(forger.folder)


def test_the_live_site_shows_what_the_folder_does(cup, forger):
    client, best = create_app(cup.path, interval_s=0).test_client(), forger.board["overall"][0]
    assert client.get("/leaderboard.json").json == forger.board
    for address in ("/index.html", "/projector.html"):
        head, first, *_ = Html(client.get(address).text).rows
        assert first[head.index("Skill")].startswith(f"{best['skill']:.0f} ")
        assert first[head.index("Rating")].startswith(f"{best['rating']:.0f} ")


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda f: f.games[0].update(luck=[0.1234, -0.1234]), "but its cards give"),
        (lambda f: f.games[0].update(luck=[0.5, 0.5]), "with a sum of 0"),
        (lambda f: f.games[0].update(luck=[]), "a figure for each seat"),
        (lambda f: f.games[0].pop("luck"), "it lacks its luck"),
        (lambda f: f.board["overall"][0].update(skill=2000), "skill 2000"),
        (lambda f: f.board["overall"][0].pop("skill"), "skill UNSET"),
        (lambda f: f.board["analysis"].update(games=25), "counts games that"),
        (lambda f: f.board["analysis"].update(doubts={}), "the doubts"),
        (lambda f: f.board["analysis"].update(ranking="results"), "ranking differs"),
    ],
)
def test_verify_finds_an_edit(forger, edit, said):
    edit(forger)
    result = forger.verify()
    assert (result.exit_code, said in result.stdout) == (1, True), result.stdout


def test_luck_that_decides_the_ranks_is_never_taken_on_trust(forger, monkeypatch):
    monkeypatch.setattr(luck_check, "SAMPLE_GAMES", 0)
    forger.games[0]["luck"] = [0.1234, -0.1234]
    result = forger.verify()
    assert "but its cards give" in result.stdout and "takes a while" in result.stderr
    forger.board["analysis"]["evaluator"] = VERSION + 1
    result = forger.verify()
    assert result.exit_code == 1 and "cannot be checked, and its ranks go by skill" in result.stdout


def test_verify_says_how_much_luck_it_has_recomputed(tmp_path, monkeypatch):
    cup = cup_in(tmp_path, "analysis = true", ["quick"], "ab")
    analyse(cup, stored_games(cup))
    forger = Forger(publish(cup))
    monkeypatch.setattr(luck_check, "SAMPLE_GAMES", 3)
    assert "a random 3 of 4 games" in verified(forger.folder)
    assert "has it (4)" in verified(forger.folder, "--all")
    forger.board["analysis"]["evaluator"] = VERSION + 1
    monkeypatch.delattr(luck_check, "luck_by_seat")
    result = forger.verify()
    assert (result.exit_code, "Luck is NOT checked" in result.stdout) == (0, True)
    assert forger.verify("--all").exit_code == 1


def test_the_folder_verifies_however_far_the_analysis_lags(tmp_path):
    cup = write_tournament(tmp_path, "ab", f'games = 8\nranking = "skill"{VARIANTS}', ["quick"])
    folder, before = cup.published_folder, (0, 0)
    with closing(Publisher(fill_store(cup, limit=0), folder)) as publisher:
        for played, analysed in [(0, 0), (3, 0), (4, 1), (6, 5), (8, 5), (8, 8)]:
            fill_store(cup, start=before[0], limit=played if played < 8 else None)
            analyse(cup, stored_games(cup)[before[1] : analysed])
            with read_store(cup.store_path) as store:
                board, before = publisher.publish(store), (played, analysed)
            has_luck = ["luck" in game for game in Forger(folder).games]
            assert has_luck == [True] * analysed + [False] * (played - analysed)
            assert (board.analysis.games, board.is_final) == (analysed, analysed == 8)
            assert ("yet to be analysed" in verified(folder)) == (analysed < played)
    assert Forger(folder).board == Forger(publish(cup)).board


def test_ranks_seeding_and_points_follow_skill_once_it_is_whole(tmp_path):
    cup = cup_in(tmp_path, variants=["quick"], names="ab")
    season = Season(path=cup.path, name="Term", rounds=(cup,), points=(3, 1), drop_worst=0)
    final, games = dataclasses.replace(cup, seeding=cup), stored_games(cup)
    assert (seeding_of(final), read_season_standings(season).finished) == ((), False)
    plain = read_standings(dataclasses.replace(cup, ranking="results"))
    best, worst = (row.bot for row in plain.overall)
    for game in games:
        luck = [0.9 if bot == best else -0.9 for bot in game.seats]
        LuckFile(cup.store_path).add(game, cup.variants[0], luck)
    assert seeding_of(final) == (worst, best)
    assert read_season_standings(season).overall[0].bot == worst
    assert read_standings(dataclasses.replace(cup, ranking="results")).overall[0].bot == best
    with write_store(cup.store_path) as store:
        decisions.close(
            StoredRound(cup, store, print, keeps_missing=False),
            deadline_of(None, datetime.now(UTC)),
        )
    assert read_standings(dataclasses.replace(cup, ranking="results")).overall[0].bot == worst


def test_the_analysis_goes_on_from_a_file_that_was_cut_short_or_damaged(tmp_path):
    cup = cup_in(tmp_path, variants=["quick"], names="ab")
    analyse(cup, stored_games(cup))
    whole, path = read_standings(cup), tmp_path / "cup.arena.db.luck"
    lines = path.read_text().split()
    changed = json.loads(lines[1])
    changed[1].reverse()
    path.write_text("\n".join([lines[0], json.dumps(changed), lines[2], lines[3][:20]]))
    assert read_standings(cup).analysis.games == 1
    fill_luck_file(cup.store_path)
    assert path.read_text().split()[-3:] == [lines[3][:20], lines[1], lines[3]]
    assert read_standings(cup) == whole


@pytest.mark.parametrize("format", ["ladder", "knockout"])
@pytest.mark.slow
def test_other_formats_have_skill(tmp_path, format):
    games = "games = 2" if format == "ladder" else "best_of = 1"
    settings = f'format = "{format}"\n{games}\nranking = "skill"{VARIANTS}'
    cup = write_tournament(tmp_path, "ab", settings, ["quick"])
    for options in [(), ("--close",)][: 1 + (format == "ladder")]:
        assert arena("run", cup.path, *options).exit_code == 0
        board = read_standings(cup)
        assert (board.games_to_analyse, board.ranks_by_skill) == (0, format == "ladder")
        assert all(row.adjusted for row in board.overall)
        verified(cup.published_folder)
        if format == "knockout":
            assert board.overall[0].bot == board.bracket[-1].winner
    (tmp_path / "cup.arena.db.luck").unlink()
    analyse(cup, stored_games(cup)[:-1])
    assert "yet to be analysed" in verified(publish(cup))


def test_ranking_by_skill_cannot_do_without_analysis(tmp_path):
    (path := tmp_path / "cup.toml").write_text('ranking = "skill"\nanalysis = false\n')
    assert "needs analysis" in arena("run", path).stderr
