"""These tests hold the arena to two seasons and a club night that release 0.2 left in mid-play.

They use only commands, pages and the public API, so they outlast any change to how state is stored.
`tests/fixtures/release-0.2/make.py` tells how each folder came about.
"""

import gzip
import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import arena as api
from tests.compatibility.released import assert_kept
from tests.compatibility.scenes import submit
from tests.support.cup import arena, wait_until
from tests.support.raw_bot import http
from tests.support.tools import require_sandbox

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.2"
NAMES = ("league", "finals", "club")
OTTERS = "Выдры 🦦"
CLOSED_ROUNDS = {
    "league": ("closed-ladder", "skill-week", "closed-early", "forfeit-week"),
    "finals": ("week-1", "week-2"),
    "club": (),
}
# In the league, the team Newts never gave a bot. Release 0.2 planned games for it all the same.
UNCLOSED_LEAGUE_ROUNDS = ("open-ladder", "half-played", "paused", "not-started", "final")


def read_json(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)


def printed(*words, exit_codes=(0,)):
    result = arena(*words)
    assert result.exit_code in exit_codes, result.output
    return result.stdout


def contents(folder):
    """This gives the bytes of every file, less those that SQLite makes even for a reader."""
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and not path.name.endswith("-shm")
        if not path.name.endswith("-wal") or path.stat().st_size
    }


def published_games(folder):
    """This gives the games of a published folder, by the folder of their round and then by id."""
    games = {}
    for path in folder.rglob("games.jsonl.gz"):
        with gzip.open(path) as lines:
            games[path.parent.name] = {game["game"]: game for game in map(json.loads, lines)}
    return games


def round_state(page):
    """This is the word by which the organiser's page says how its round stands."""
    return re.search(r'(?s)id="progress".*?class="badge[^>]*>([^<]+)', page)[1]


def wait_for_state(browser, page, state):
    """This polls slowly, since the server needs the same cores to render the page and to play."""

    def has_state():
        time.sleep(0.3)
        return round_state(browser.get(page).text) == state

    wait_until(has_state)


class Copy:
    """This is a test's own copy of one organiser's folder, with what the release said of it."""

    def __init__(self, name, parent, url):
        self.name, self.folder = name, shutil.copytree(FIXTURES / name, parent / name)
        self.path, self.published = self.file(name), self.folder / "leaderboards" / name
        self.facts = read_json(FIXTURES / f"{name}.json")
        self.old_standings = read_json(FIXTURES / f"{name}-standings.json.gz")
        self.old_games = published_games(self.published)
        self.rounds = [stem for stem in self.old_standings if stem != name] or [name]
        # The fixture's ports are no longer ours. `move_teams` replaces those in the teams file.
        self.edit(r"http://127\.0\.0\.1:\d+/", url)
        self.edit(r"startup_s = \d+", "startup_s = 120")  # for the sandbox on a busy machine

    def file(self, stem):
        return self.folder / f"{stem}.toml"

    def edit(self, pattern, replacement):
        for path in self.folder.glob("*.toml"):
            path.write_text(re.sub(pattern, replacement, path.read_text("utf-8")), "utf-8")

    def standings(self, stem):
        return json.loads(printed("leaderboard", self.file(stem), "--format", "json"))

    def assert_same_standings(self, stems=None, *, but=()):
        for stem in self.old_standings if stems is None else stems:
            has_no_bot = self.name == "league" and stem in UNCLOSED_LEAGUE_ROUNDS
            free = (*but, "games_planned") if has_no_bot else but
            assert_kept(self.old_standings[stem], self.standings(stem), but=free, at=stem)

    @contextmanager
    def serving(self, *options):
        """This gives a browser of `arena serve`."""
        words = [sys.executable, "-m", "arena", "serve", self.path, "--port", "0", *options]
        log = self.folder.with_suffix(".log")

        def address():
            said = log.read_text("utf-8", errors="replace")
            assert server.poll() is None, said
            return re.search(r"http://127\.0\.0\.1:\d+/", said)

        with log.open("w") as output, subprocess.Popen(words, stderr=output) as server:
            try:
                url = wait_until(address)[0]
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as browser:
                    yield browser
            finally:
                server.terminate()

    def move_teams(self, url):
        """This has each hosted team give a new URL on its page, while nothing plays."""
        with self.serving() as browser:
            for team in self.facts["tokens"]:
                if not re.search(rf"{team} +removed", self.facts["teams"]):
                    submit(browser, self.facts["links"][team], do="url", url=url)

    def organisers_page(self, stem):
        return f"{self.facts['organiser']}/{stem}"

    def assert_played_to_the_end(self):
        board = self.standings(self.name)
        assert board["finished"]
        assert_kept(board, read_json(self.published / "leaderboard.json"))
        games = published_games(self.published)
        assert_kept(self.old_games, games)
        assert sum(map(len, games.values())) > sum(map(len, self.old_games.values()))
        self.assert_same_standings(CLOSED_ROUNDS[self.name])
        assert_kept(self.closed_points(self.old_standings[self.name]), self.closed_points(board))
        printed("verify", self.published)

    def closed_points(self, board):
        """This gives each bot's season points from the rounds that the release had closed."""
        return {
            each["folder"]: {row["bot"]: row["by_round"][index] for row in board["overall"]}
            for index, each in enumerate(board.get("rounds", []))
            if each["folder"] in CLOSED_ROUNDS[self.name]
        }

    def uploads_in_new_games(self, stem):
        """This gives the versions with which Moles, who upload, have played since the release."""
        return {
            game["versions"][game["seats"].index("Moles")]
            for game in published_games(self.published)[stem].values()
            if "Moles" in game["seats"] and game["game"] not in self.old_games.get(stem, {})
        }

    def assert_frozen_uploads_played(self):
        assert self.uploads_in_new_games("half-played") == {"first"}
        assert self.uploads_in_new_games("not-started") == {"second"}


@pytest.fixture
def copy_of(tmp_path, steady):
    return lambda name: Copy(name, tmp_path, steady.url)


@pytest.fixture(params=NAMES)
def copy(request, copy_of):
    return copy_of(request.param)


def test_the_published_folder_verifies_untouched(copy):
    before = contents(copy.folder)
    printed("verify", copy.published)
    assert contents(copy.folder) == before


def test_reading_shows_the_same_and_changes_nothing(copy):
    before = contents(copy.folder)
    copy.assert_same_standings()
    for stem in copy.rounds:
        rows = api.read_leaderboard(copy.file(stem)).overall
        old_rows = copy.old_standings[stem]["overall"]
        assert [(row.bot, row.wins) for row in rows] == [(r["bot"], r["wins"]) for r in old_rows]
        has_slipped = any(row["faults"]["bad_reply"] for row in old_rows)
        assert "a slip of the paw" in printed("faults", copy.file(stem)) or not has_slipped
    for stem, games in copy.old_games.items():
        game = next(iter(games))
        assert game in printed("replay", copy.file(stem), game)

    shown = printed("teams", copy.path, "list")
    teams = re.findall(r"(?m)^(\d) +(.+?) +(entered|withdrawn|removed)", copy.facts["teams"])
    assert {name for _, name, _ in teams} == set(copy.facts["links"])
    for team in teams:
        assert re.search(".*".join(map(re.escape, team)), shown)
    assert printed("teams", copy.path, "code").strip() == copy.facts["code"]
    assert contents(copy.folder) == before


def test_a_bot_that_forfeited_a_whole_week_keeps_its_points(copy_of):
    league = copy_of("league")
    rows = {row["bot"]: row for row in league.standings("forfeit-week")["overall"]}
    points = league.closed_points(league.standings("league"))["forfeit-week"]
    for bot in ("Gone", "Newts"):
        assert rows[bot]["forfeits"] == rows[bot]["games"] > 0
        assert points[bot] == 2.5  # they share the sixth place and the seventh


def test_commands_that_write_but_play_nothing_keep_the_standings(copy):
    printed("teams", copy.path, "close")
    copy.assert_same_standings()
    for stem in copy.old_games:
        # Moles forfeited nothing, so this opens the store for writing and voids no game.
        printed("redo", copy.file(stem), "--bot", "Moles", "--only-forfeits", "--reason", "none")
    copy.assert_same_standings()


@pytest.mark.parametrize("name", ["league", "club"])
def test_teams_that_left_come_back_with_their_games(copy_of, name):
    def records(board):
        return {row["bot"]: [row["games"], row["wins"]] for row in board["overall"]}

    copy = copy_of(name)
    printed("teams", copy.path, "restore", "Voles", *(["Stoats"] if name == "league" else []))
    restored = read_json(FIXTURES / f"{name}-restored.json.gz")
    for stem in copy.old_games:
        assert records(copy.standings(stem)) == records(restored[stem]), stem


def test_the_teams_links_and_the_join_code_work(copy_of, steady):
    league = copy_of("league")
    links, tokens = league.facts["links"], league.facts["tokens"]
    with league.serving() as browser:
        assert_kept(league.old_standings["league"], browser.get("/leaderboard.json").json())
        for team in links.keys() - {"Stoats"}:
            page = browser.get(links[team])
            assert page.status_code == 200
            assert team in page.text and tokens.get(team, "") in page.text
        removed = browser.get(links["Stoats"])
        assert removed.status_code == 404 and "removed" in removed.text
        assert [browser.get(link).status_code for link in league.facts["ended_links"]] == [404]
        for number in (1, 2):
            assert browser.get(f"{links['Moles']}/upload/{number}").json()["state"] == "passed"
        link = submit(browser, "/join", name="Shrews", url=steady.url, code=league.facts["code"])
        assert "Shrews" in browser.get(link).text


@pytest.mark.slow
def test_the_club_night_is_still_finished_and_can_be_closed(copy_of, steady):
    club = copy_of("club")
    club.move_teams(steady.url)
    page = club.organisers_page("club")
    with club.serving("--play") as browser:
        wait_for_state(browser, page, "Finished")
        assert "A power cut" in browser.get(page).text
        club.assert_same_standings()
        submit(browser, page, do="close")
        wait_until(lambda: club.standings("club")["actions"][-1]["kind"] == "close")
    printed("teams", club.path, "restore", "Voles")
    club.assert_same_standings(but=["actions"])
    assert not steady.moves


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_run_in_which_no_game_can_be_played_keeps_the_standings(copy, serve_bot):
    require_sandbox()
    away = serve_bot(on_other=lambda _: http(b"asleep", "503 Service Unavailable"))
    copy.move_teams(away.url)
    copy.edit(r"startup_s = \d+", "startup_s = 1")
    # A season's run stops at the first round that is held up, so each round gets its own too.
    for stem in (copy.name, *copy.old_games):
        printed("run", copy.file(stem), exit_codes=(0, 3))
        # Each run draws a secret, and a ladder notes who is away.
        copy.assert_same_standings(but=["seeds", "entries"])
    printed("verify", copy.published)


@pytest.mark.slow
def test_the_league_plays_on_under_run(copy_of, steady):
    require_sandbox()
    league = copy_of("league")
    league.move_teams(steady.url)
    printed("teams", league.path, "remove", "Newts")
    printed("run", league.file("open-ladder"), "--close")
    printed("run", league.path)
    league.assert_played_to_the_end()
    league.assert_frozen_uploads_played()
    tokens = {f"Bearer {league.facts['tokens'][team]}" for team in (OTTERS, "Herons")}
    assert {request.headers["authorization"] for request in steady.requests} == tokens


@pytest.mark.slow
def test_the_final_plays_on_under_run(copy_of, steady):
    require_sandbox()
    finals = copy_of("finals")
    finals.move_teams(steady.url)
    printed("run", finals.path)
    finals.assert_played_to_the_end()
    old, new = finals.old_standings["final"]["bracket"], finals.standings("final")["bracket"]
    assert [match["bots"] for match in new[:2]] == [match["bots"] for match in old[:2]]
    assert finals.standings("finals")["champion"] == new[-1]["winner"]


@pytest.mark.slow
def test_the_club_night_plays_more_games_under_run(copy_of, steady):
    require_sandbox()
    club = copy_of("club")
    club.move_teams(steady.url)
    club.edit("games = 2", "games = 4")
    printed("run", club.path)
    club.assert_played_to_the_end()
    assert "Voles" not in {row["bot"] for row in club.standings("club")["overall"]}


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_league_plays_on_under_serve(copy_of, steady):
    def state(stem):
        return round_state(browser.get(league.organisers_page(stem)).text)

    def finish(stem, action):
        submit(browser, league.organisers_page(stem), do=action)
        wait_for_state(browser, league.organisers_page(stem), "Finished")

    require_sandbox()
    league = copy_of("league")
    league.move_teams(steady.url)
    with league.serving() as browser:
        submit(browser, league.facts["links"]["Newts"], do="url", url=steady.url)
    with league.serving("--play") as browser:
        # This round was left started.
        wait_for_state(browser, league.organisers_page("half-played"), "Finished")
        finish("open-ladder", "close")
        assert (state("paused"), state("not-started")) == ("Paused", "Not started")
        league.assert_same_standings(["paused", "not-started"])
        for stem in ("paused", "not-started", "final"):
            finish(stem, "start")
    league.assert_played_to_the_end()
    league.assert_frozen_uploads_played()


@pytest.mark.slow
def test_the_final_plays_on_under_serve(copy_of, steady):
    require_sandbox()
    finals = copy_of("finals")
    finals.move_teams(steady.url)
    page = finals.organisers_page("final")
    with finals.serving("--play") as browser:
        wait_for_state(browser, page, "Paused")
        finals.assert_same_standings()
        submit(browser, page, do="start")
        wait_for_state(browser, page, "Finished")
    finals.assert_played_to_the_end()
