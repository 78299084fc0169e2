"""A results store, a teams file and a published folder that release 0.1 wrote."""

import json
import re
import shutil
import sys

import pytest

import arena as api
from tests.compatibility import scenes
from tests.compatibility.released import FIXTURES, INTERVALS, assert_kept, released
from tests.support.cup import Cup, arena, wait_until

TEAM = "Выдры 🦦"
CLUB = released("club.json")
OUTPUT = released("club-output.json.gz")
PUBLISHED = scenes.published(FIXTURES / "club" / "published")
_COPIES = ("markdown", "csv")
_ALLOWED = 'allow_networks = ["127.0.0.1"]'
_LIMITS = "move_ms = 2000\nbank_ms = 0\nstartup_s = 3"


def copy_club(folder, url):
    """The ports in the fixture are no longer ours, so nothing may dial them."""
    cup = Cup(shutil.copytree(FIXTURES / "club", folder / "club"))
    text = re.sub(r"http://127\.0\.0\.1:\d+/", url, cup.path.read_text(encoding="utf-8"))
    cup.path.write_text(text, encoding="utf-8")
    edit(cup, _ALLOWED, "allow_networks = []")
    edit(cup, _LIMITS, "move_ms = 30000")
    return cup


def edit(cup, old, new):
    text = cup.path.read_text(encoding="utf-8")
    assert old in text
    cup.path.write_text(text.replace(old, new), encoding="utf-8")


def site(cup):
    return scenes.site([sys.executable, "-m", "arena"], cup.path)


def printed(*words):
    result = arena(*words)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def club(tmp_path, steady):
    return copy_club(tmp_path, steady.url)


@pytest.fixture
def only_read(club):
    yield club
    assert_untouched(club, "cup.arena.db")
    assert_untouched(club, "cup.teams.db")


def assert_untouched(cup, name):
    assert (cup.folder / name).read_bytes() == (FIXTURES / "club" / name).read_bytes(), name
    log = cup.folder / f"{name}-wal"
    assert not log.exists() or not log.read_bytes(), log.name


def test_the_published_folder_verifies(club):
    folder = club.folder / "published"
    printed("verify", folder)
    for path in (FIXTURES / "club" / "published").iterdir():
        assert (folder / path.name).read_bytes() == path.read_bytes()


def test_analysis_adds_only_keys_to_format_1(club):
    plain = {style: printed("leaderboard", club.path, "--format", style) for style in _COPIES}
    club.path.write_text('ranking = "skill"\n' + club.path.read_text("utf-8"), "utf-8")
    board = api.read_leaderboard(club.path)
    assert (board.format, board.analysis.ranking) == (1, "results")
    assert {each: printed("leaderboard", club.path, "--format", each) for each in _COPIES} == plain


def test_a_doctored_folder_does_not_verify(club):
    board = released("club/published/leaderboard.json")
    board["overall"][0]["wins"] += 1
    (club.folder / "published" / "leaderboard.json").write_text(json.dumps(board))
    assert arena("verify", club.folder / "published").exit_code == 1


def test_the_standings(only_read):
    def shown(style):
        return printed("leaderboard", only_read.path, "--format", style)

    assert_kept(PUBLISHED["board"], json.loads(shown("json")), but=INTERVALS)
    assert_kept(PUBLISHED["csv"], scenes.csv_rows(shown("csv")), but=INTERVALS)
    for text in (shown("table"), shown("markdown")):
        for row in PUBLISHED["board"]["overall"]:
            assert re.search(rf"{row['bot']}.* {row['wins']}-{row['draws']}-{row['losses']} ", text)


def test_the_standings_in_python(only_read):
    tournament = api.load_tournament(only_read.path)
    assert (tournament.name, tournament.path) == ("Coupe d'été", only_read.path)
    assert [rules.name for rules in tournament.variants] == ["tiny", "trió"]
    for source in (tournament, str(only_read.path)):
        board = api.read_leaderboard(source)
        assert isinstance(board, api.Leaderboard) and isinstance(board.overall[0], api.Row)
        assert_kept(PUBLISHED["board"], plain(board, PUBLISHED["board"]), but=INTERVALS)


def plain(value, shape):
    """`value` as JSON of that shape, with objects read by attribute as a program would."""
    if isinstance(shape, list):
        return [plain(*pair) for pair in zip(value, shape, strict=True)]
    if isinstance(shape, dict):
        read = value.__getitem__ if hasattr(value, "keys") else value.__getattribute__
        return {key: plain(read(key), each) for key, each in shape.items()}
    return value


def test_the_faults(only_read):
    shown = printed("faults", only_read.path)
    form = r"^(.+): (\w+) in game (\w+) .*step (\d+).*\n  (.*)\n  request: (.*)\n  reply: +(.*)"
    faults = re.findall(form, OUTPUT["faults"], re.MULTILINE)
    assert len({kind for _, kind, *_ in faults}) == 5
    for bot, kind, game, step, *evidence in faults:
        words = (bot, kind, game, rf"\b{step}\b")
        assert re.search("(?m)^" + "".join(f"(?=.*{word})" for word in words), shown), words
        assert all(part in shown for part in evidence if part != "(nothing)")


def test_the_replays(only_read):
    def steps(text):
        """The numbers of each move: its step, its card and its piles."""
        return [re.findall(r"\d+", line) for line in re.findall(r"(?m)^ +\d+  .*", text)]

    for game, text in OUTPUT["replays"].items():
        shown = printed("replay", only_read.path, game[:10])
        assert steps(shown) == steps(text)
        for fact in (game, "Zoë", TEAM, "Wobbly", "=Gone", "Wi-Fi coupé", "bad_reply", "timeout"):
            assert fact in shown or fact not in text


def test_the_list_of_teams(only_read):
    assert_same_teams(only_read)


def assert_same_teams(cup):
    shown = printed("teams", cup.path, "list")
    teams = re.findall(r"(?m)^(\d) +(.+?) +(\w+) +(http\S+)", CLUB["teams"])
    assert [state for _, _, state, _ in teams] == ["entered", "withdrawn", "removed"]
    for team in teams:
        assert re.search(".*".join(map(re.escape, team)), shown)
    assert printed("teams", cup.path, "code").strip() == CLUB["code"]


def test_a_dry_run_has_nothing_to_play(only_read, steady):
    numbers = re.findall(r"\d+", printed("run", only_read.path, "--dry-run"))
    assert {str(len(PUBLISHED["games"])), "0"} <= set(numbers)
    assert not steady.moves


@pytest.mark.slow
def test_every_route_of_the_live_site(club):
    def answer(path):
        response = browser.get(path)
        return [response.status_code, response.headers["Content-Type"].split(";")[0]]

    with site(club) as browser:
        assert {path: answer(path) for path in CLUB["routes"]} == CLUB["routes"]
        assert_kept(PUBLISHED["board"], browser.get("/leaderboard.json").json(), but=INTERVALS)
        rows = scenes.csv_rows(browser.get("/leaderboard.csv").text)
        assert_kept(PUBLISHED["csv"], rows, but=INTERVALS)
        messages = {"MoveRequest", "GameOver", "Hello", "MoveReply", "PlanReply"}
        assert messages <= set(browser.get("/schema.json").json()["$defs"])
        page = browser.get(CLUB["links"][TEAM]).text
        assert all(fact in page for fact in (TEAM, CLUB["token"], "a slip of the paw"))

        # Assets may move, as long as the pages find them.
        types = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
        for path in ("/", "/projector.html", "/protocol.html", CLUB["links"][TEAM]):
            page = browser.get(path)
            assets = re.findall(r'(?:href|src)="([^":?]+\.(css|js|svg))[?"]', page.text)
            assert assets
            for address, suffix in assets:
                assert answer(page.url.join(address)) == [200, types[suffix]]
    # The teams file does change: the server notes its address there, for `arena teams link`.
    assert_untouched(club, "cup.arena.db")
    assert_same_teams(club)


def test_a_run_republishes_the_same_results(club, steady):
    club.run()
    assert_kept(PUBLISHED, scenes.published(club.out), but=INTERVALS)
    assert not steady.moves
    club.assert_verifies()


@pytest.mark.slow
def test_more_games_add_only_those_that_are_missing(club, steady, serve_bot):
    otters = serve_bot()
    edit(club, "allow_networks = []", _ALLOWED)
    edit(club, "games = 2", "games = 4")
    with site(club) as browser:
        scenes.submit(browser, CLUB["links"][TEAM], do="url", url=otters.url)
    club.run()
    old = {game["game"] for game in PUBLISHED["games"]}
    assert_kept(PUBLISHED["games"], [game for game in club.games if game["game"] in old])
    assert (len(club.games), club.board["finished"]) == (2 * len(old), True)
    new = {game["game"] for game in club.games} - old
    assert {move["game"] for move in steady.moves + otters.moves} == new
    assert {each.headers["authorization"] for each in otters.requests} == {
        f"Bearer {CLUB['token']}"
    }
    club.assert_verifies()


@pytest.mark.slow
def test_a_released_game_can_be_redone(club):
    deal = [game for game in PUBLISHED["games"] if set(game["seats"]) == {"Zoë", "Wobbly"}]
    printed("redo", club.path, "--game", deal[0]["game"], "--reason", "again")
    club.run()
    voids = {void["game"]: void["reason"] for void in PUBLISHED["board"]["voids"]}
    voids |= {game["game"]: "again" for game in deal}
    assert {void["game"]: void["reason"] for void in club.board["voids"]} == voids
    redone = [game for game in club.games if set(game["seats"]) == {"Zoë", "Wobbly"}]
    assert [game["attempt"] for game in redone] == [1, 1]
    kept = [game for game in PUBLISHED["games"] if game not in deal]
    assert_kept(kept, [game for game in club.games if game not in redone])
    club.assert_verifies()


@pytest.mark.slow
def test_released_links_and_the_join_code_still_act(club, steady):
    edit(club, "allow_networks = []", _ALLOWED)
    printed("teams", club.path, "restore", "Voles")
    with site(club) as browser:
        assert "Voles" in browser.get(CLUB["links"]["Voles"]).text
        scenes.submit(browser, CLUB["links"]["Herons"], do="return")
        scenes.submit(browser, CLUB["links"][TEAM], do="withdraw")
        link = scenes.submit(browser, "/join", name="Newts", url=steady.url, code=CLUB["code"])
        scenes.submit(browser, link, do="test")
        wait_until(lambda: browser.get(f"{link}/practice").status_code == 200)
        assert browser.get(f"{link}/practice").headers["Content-Type"].startswith("text/html")
    rows = {row.bot: row for row in api.read_leaderboard(club.path).overall}
    assert set(rows) == {"Zoë", "Wobbly", "=Gone", "Herons", "Voles", "Newts", TEAM}
    assert rows[TEAM].withdrawn and rows[TEAM].games, "a team that withdraws keeps its games"
    assert rows["Herons"].games and rows["Voles"].games, "their games were in the store"
