"""Seasons: the table, the final, closed rounds, the published folder and the live site."""

import json

import pytest

from arena.storage.teams import editing_teams
from arena.tournament.loading import load_file
from tests.support.cup import TINY, arena
from tests.support.live_site import visitor
from tests.support.pages import Html, assert_links_resolve
from tests.support.season import TEAMS, write_round, write_season

NOWHERE = "http://127.0.0.1:1/"


@pytest.fixture
def league(tmp_path, steady):
    """Two weeks, of which the second is yet to start, and a final. "Otters" entered itself."""
    bots = dict.fromkeys(["a", "b", "<c>"], steady.url)
    weeks = [write_round(tmp_path, f"week{n}", bots, games=2) for n in (1, 2)]
    weeks[1].path.write_text("starts_at = 2999-01-01T18:00:00\n" + weeks[1].path.read_text())
    final = write_round(tmp_path, "final", {}, format="knockout", best_of=1, take=2, tables=TINY)
    with editing_teams(tmp_path / "club.teams.db") as teams:
        link = teams.add("Otters", steady.url)
    return write_season(tmp_path, weeks, points=[5, 3, 1], final="final.toml"), weeks, final, link


def start(week):
    week.path.write_text(week.path.read_text().replace("2999", "2020"))


def points_in(round):
    ranks = {row["bot"]: row["rank"] for row in round.board["overall"]}
    tied = {rank: list(ranks.values()).count(rank) for rank in ranks.values()}
    return {bot: sum([5, 3, 1][at - 1 :][: tied[at]]) / tied[at] for bot, at in ranks.items()}


@pytest.mark.slow
def test_a_season_is_played_as_it_falls_due_and_keeps_its_closed_rounds(league):
    season, (first, second), final, _ = league
    assert "starts at 2999-01-01 18:00" in season.run().output
    table = first.board["overall"]
    assert len(table) == 4 and not second.store.exists() and not season.board["finished"]
    season.assert_verifies()
    assert_links_resolve(season.out)

    assert arena("teams", season.path, "remove", "Otters").exit_code == 0
    start(second)
    output = season.run().output
    assert "week1:" not in output
    assert first.board["overall"] == table and len(second.board["overall"]) == 3
    one, two = points_in(first), points_in(second)
    rows = season.board["overall"]
    assert {row["bot"]: row["season_points"] for row in rows} == pytest.approx(
        {bot: one[bot] + two.get(bot, 0) for bot in one}
    )
    assert final.board["bracket"][0]["bots"] == [r["bot"] for r in rows if r["bot"] != "Otters"][:2]
    assert season.board["champion"] == final.board["bracket"][0]["winner"]
    assert season.board["finished"] and "The final was won by" in output
    assert "Verified the season League." in season.assert_verifies()
    assert_links_resolve(season.out)
    Html(season.out / "index.html").assert_inert()
    shown = arena("leaderboard", season.path, "--format", "json").stdout
    assert json.loads(shown) == season.board
    assert "Otters" in arena("leaderboard", first.path).stdout

    board = season.board
    board["overall"][-1]["season_points"] += 1
    (season.out / "leaderboard.json").write_text(json.dumps(board))
    assert "is not what its rounds give" in arena("verify", season.out).output


def test_a_round_that_was_finished_by_itself_is_kept_too(league):
    season, (first, _), _, _ = league
    first.run()
    arena("teams", season.path, "remove", "Otters")
    assert "Otters" in arena("leaderboard", season.path).stdout


@pytest.mark.slow
def test_later_rounds_wait_for_one_that_is_held_up(tmp_path, steady):
    bots = {"a": steady.url, "gone": NOWHERE}
    weeks = [write_round(tmp_path, f"week{n}", bots, limits={"startup_s": 1}) for n in (1, 2)]
    season = write_season(tmp_path, weeks)
    assert "gone" in season.run(expect=3).output and not weeks[1].store.exists()
    season.run("--forfeit-absent")
    assert [row["season_points"] for row in season.board["overall"]] == [20, 0]


@pytest.mark.slow
def test_one_site_has_the_table_each_round_and_one_link_for_a_team(league):
    season, _, _, link = league
    client = visitor(season)
    assert "0 of 2 rounds finished" in client.get("/").text
    assert "not drawn yet" in client.get("/rounds/final/").text
    season.run()
    home = Html(client.get("/").text)
    assert {row[1] for row in home.rows[1:]} == {"a", "b", "<c>", "Otters"}
    targets = set()
    for address in ["/", "/rounds/week1/index.html", f"/team/{link}"]:
        page = client.get(address)
        for each in Html(page.text).links:
            if not each.startswith(("#", "http")):
                target = each if each.startswith("/") else address.rpartition("/")[0] + "/" + each
                targets.add(target.replace("/rounds/week1/../../", "/"))
    for target in sorted(targets):
        assert client.get(target, follow_redirects=True).status_code == 200, target
    assert client.get("/leaderboard.json").json["overall"] == season.board["overall"]
    assert client.get(f"/rounds/week1/team/{link}").location == f"/team/{link}"
    assert client.get("/replays.html?bot=a").location == "/rounds/week1/replays.html?bot=a"
    assert client.get("/rounds/week9/").status_code == 404


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"games": 4}, "games is a key of a round"),
        ({"rounds": []}, "rounds must name"),
        ({"rounds": ["week1.toml", "week1.toml"]}, "two rounds have a file named"),
        ({"rounds": ["season.toml"]}, "this is a season"),
        ({"rounds": ["lost.toml"]}, "lost.toml"),
        ({"points": [1, 2]}, "the most first"),
        ({"points": ["ten"]}, "must be a list of numbers"),
        ({"drop_worst": 1}, "none would count"),
        ({"final": "apart.toml"}, 'must have format = "knockout"'),
        ({"rounds": ["week1.toml", "apart.toml"]}, "keep their teams in different files"),
    ],
)
def test_a_season_that_makes_no_sense_is_refused(tmp_path, keys, message):
    week = write_round(tmp_path, "week1", dict.fromkeys("ab", NOWHERE))
    write_round(tmp_path, "apart", {}, tables=TINY + "[registration]")
    assert message in write_season(tmp_path, [week], **keys).run(expect=2).output


@pytest.mark.slow
def test_a_table_that_changes_after_its_final_is_warned_of_and_still_verifies(tmp_path, steady):
    bots = dict.fromkeys("ab", steady.url)
    week = write_round(tmp_path, "week1", bots | {"a": NOWHERE}, limits={"startup_s": 1})
    write_round(tmp_path, "final", bots, format="knockout", best_of=1)
    season = write_season(tmp_path, [week], final="final.toml")
    season.run("--forfeit-absent")
    later = [write_round(tmp_path, n, bots | {"b": NOWHERE}, limits={"startup_s": 1}) for n in "xy"]
    write_season(tmp_path, [week, *later], final="final.toml")
    assert "have changed since the final was seeded" in season.run("--forfeit-absent").output
    assert "NOT seeded in the order" in season.assert_verifies()


def test_rounds_that_would_surprise_are_warned_of(tmp_path):
    bots = dict.fromkeys("ab", NOWHERE)
    weeks = [
        write_round(tmp_path, "week1", bots),
        write_round(tmp_path, "week2", bots, tables=f"{TINY}{TEAMS}uploads = true\nmax_teams = 9"),
        write_round(tmp_path, "week3", bots, tables=TINY),
    ]
    (tmp_path / "renamed.arena.db").touch()
    season = write_season(tmp_path, weeks)
    said = arena("leaderboard", season.path).output
    assert "week3.toml has no [registration]" in said and "the rounds differ in" in said
    assert "renamed.arena.db has no tournament file" in said
    assert load_file(season.path).rounds[0].registration.uploads
