"""A table changes only through a game, or through a decision that is stored and published."""

import pytest

from arena.storage.locks import is_locked
from arena.tournament import playback
from tests.support.cup import TINY, arena
from tests.support.hosting import WITH_TEAMS, hosting, kinds_of_actions, record, row_of
from tests.support.organiser import Organiser, published
from tests.support.played import SEED
from tests.support.scheduling import prepend
from tests.support.season import write_round, write_season

pytestmark = pytest.mark.usefixtures("skipped_pauses")


def records(board):
    return {row["bot"]: record(board, row["bot"]) for row in board["overall"]}


def points(season_board):
    return {row["bot"]: row["season_points"] for row in season_board["overall"]}


def two_weeks(folder, bots, **keys):
    weeks = [
        write_round(folder, f"week{n}", bots, name=f"Week {n}", games=2, tables=WITH_TEAMS)
        for n in (1, 2)
    ]
    return write_season(folder, weeks, **keys), *weeks


def test_a_team_that_withdraws_after_the_last_game_changes_no_record(cup, steady):
    cup.write({"House": steady.url}, tables=WITH_TEAMS, games=2)
    with hosting(cup) as host:
        links = {name: host.join(name, steady.url) for name in ("Otters", "Herons")}
        host.do("start")
        before = host.publishes(cup)
        host.send(links["Otters"], "withdraw")
        after = host.publishes(cup, lambda board: board["actions"])
        assert list(records(after).items()) == list(records(before).items())
        assert after["finished"] and row_of(after, "Otters")["withdrawn"]
        assert kinds_of_actions(after) == ["withdraw"]
        assert "Otters withdrew." in host.read("/fair-play.html")
        assert "Otterswithdrawn" in host.read("/index.html")

        host.do("remove", team="Otters")
        assert kinds_of_actions(cup.board) == ["withdraw", "remove"]
        assert (cup.board["games_played"], len(cup.board["overall"])) == (2, 2)
        host.do("restore", team="Otters")
        assert records(cup.board) == records(before)
    cup.assert_verifies()


def test_a_team_that_withdraws_midway_keeps_its_games_and_drops_the_rest(cup, steady, unreliable):
    cup.write({"House": steady.url, "Late": unreliable.url}, tables=WITH_TEAMS, games=2)
    with hosting(cup) as host:
        link = host.join("Otters", steady.url)
        host.do("start")
        host.finds_absent("Late")
        played = record(host.table(), "Otters")
        host.send(link, "withdraw")
        host.publishes(cup, lambda board: board["actions"])
        unreliable.is_up = True
        host.do("call")
        board = host.publishes(cup)
    assert (board["games_played"], record(board, "Otters")) == (4, played)
    assert board["overall"][-1]["bot"] == "Otters"
    assert board["actions"][0]["text"] == "Otters withdrew, with 2 games unplayed."
    cup.assert_verifies()


def test_teams_come_and_go_in_the_same_way_on_a_site_that_plays_nothing(cup, steady):
    cup.write({"House": steady.url}, tables=WITH_TEAMS, games=2)
    with hosting(cup, play=False) as host:
        links = {name: host.join(name, steady.url) for name in ("Otters", "Herons")}
        cup.run()
        before = cup.board
        host.send(links["Otters"], "withdraw")
        assert records(host.table()) == records(before)
        assert row_of(host.table(), "Otters")["withdrawn"]
        host.send(links["Otters"], "return")
        assert arena("teams", cup.path, "remove", "Herons").exit_code == 0
        assert records(host.table()).keys() == {"House", "Otters"}
        cup.run()
        assert records(cup.board) == records(host.table())
    assert kinds_of_actions(cup.board) == ["withdraw", "return", "remove"]
    cup.assert_verifies()


@pytest.mark.slow
def test_a_week_that_was_closed_early_is_reopened_to_replay_voided_games(
    tmp_path, steady, unreliable
):
    bots = {"a": steady.url, "b": steady.url, "Late": unreliable.url}
    season, week, _ = two_weeks(tmp_path, bots)
    with hosting(season) as host:
        host.do("start", "week1")
        host.finds_absent("Late", "week1")
        assert host.do("close", "week1") == "Closed the round, with 4 games unplayed."
        before = week.board
        assert "reopen" in host.offers("week1")
        assert "Reopen it first" in host.is_refused("void", "week1", bot="a", reason="Wi-Fi")
        assert week.board == before
        page = host.organisers_page("week1")
        assert "played again with new cards" in page and "points are provisional" in page

        host.do("reopen", "week1")
        assert records(week.board) == records(before)
        host.do("void", "week1", bot="a", reason="Wi-Fi")
        board = host.publishes(week, lambda board: board["phase"] == "closed")
    assert (board["games_played"], len(board["voids"]), row_of(board, "a")["games"]) == (2, 2, 2)
    assert kinds_of_actions(board) == ["close", "reopen", "void"]
    season.assert_verifies()


def test_redo_reopens_a_closed_round_and_the_next_run_replays_its_games(cup, steady, unreliable):
    cup.write({"a": steady.url, "b": steady.url, "Late": unreliable.url}, games=2)
    cup.run(expect=3)
    cup.run("--close")
    result = arena("redo", cup.path, "--bot", "a", "--reason", "Wi-Fi")
    assert "Reopened the round" in result.output and "Voided 2 games" in result.output
    cup.run()
    assert (cup.board["phase"], cup.row("a")["games"], cup.row("Late")["games"]) == ("closed", 2, 0)
    assert kinds_of_actions(cup.board) == ["close", "reopen", "void"]
    cup.assert_verifies()


@pytest.mark.slow
def test_the_server_replays_what_redo_voids_in_a_closed_week(tmp_path, steady):
    season, week, _ = two_weeks(tmp_path, dict.fromkeys("ab", steady.url))
    with hosting(season) as host:
        host.do("start", "week1")
        host.publishes(season, lambda board: board["rounds"][0]["finished"])
        host.until(lambda: not is_locked(week.store))
        said = arena("redo", week.path, "--bot", "a", "--reason", "Wi-Fi").output
        assert "points are provisional" in said and "final that has a game is not drawn" in said
        host.publishes(season, lambda board: board["notes"] and board["rounds"][0]["finished"])
    assert (week.board["games_played"], len(week.board["voids"])) == (2, 2)
    season.assert_verifies()


@pytest.mark.slow
def test_a_reopened_week_keeps_provisional_points_while_a_bot_is_away(tmp_path, steady, unreliable):
    season, week, _ = two_weeks(tmp_path, {"a": steady.url, "Away": unreliable.url})
    unreliable.is_up = True
    with hosting(season) as host:
        host.do("start", "week1")
        before = points(host.publishes(season, lambda board: board["rounds"][0]["finished"]))
        unreliable.is_up = False
        host.do("reopen", "week1")
        host.do("void", "week1", game=week.games[0]["game"], reason="Wi-Fi")
        host.finds_absent("Away", "week1")
        board = host.publishes(season, lambda board: len(board["notes"]) == 2)
        assert board["rounds"][0]["provisional"] and sum(before.values()) > 0
        assert points(board) == points(host.table()) == before
        assert "keeps its earlier points as provisional" in host.read("/")
        assert {"close", "forfeit", "call"} <= host.offers("week1")
        assert "Reopened 1 game played, and the voided" in host.read("/rounds/week1/index.html")
        assert "nor are the voided games" in host.organisers_page("week1")
        season.assert_verifies()

        unreliable.is_up = True
        host.do("call", "week1")
        board = host.publishes(season, lambda board: board["rounds"][0]["finished"])
        assert "provisional" not in board["rounds"][0] and week.board["games_played"] == 2
    season.assert_verifies()


@pytest.mark.slow
def test_a_void_after_the_final_names_its_consequences_before_and_after(tmp_path, steady):
    week = write_round(tmp_path, "week", {}, name="Week", games=2, tables=WITH_TEAMS, seed=SEED)
    final = write_round(tmp_path, "final", {}, format="knockout", take=2, best_of=1, tables=TINY)
    season = write_season(tmp_path, [week], final="final.toml")
    with hosting(season) as host:
        for name in ("Otters", "Herons", "Voles"):
            host.join(name, steady.url)
        host.do("start", "week")
        host.do("start", "final")
        first, second, third = points(host.publishes(season))
        host.do("remove", "week", team=first)
        confirmation = host.organisers_page("week")
        assert f"lose any of their games that is voided, even a win: {first}" in confirmation
        assert f"The final was seeded {first}, {second}" in confirmation

        host.do("reopen", "week")
        assert "The final was seeded" in host.organisers_page("week")
        outcome = host.do("void", "week", bot=first, reason="Copied code")
        assert f"These have left, and forfeit them: {first}" in outcome
        host.publishes(season, lambda board: board["finished"] and board["notes"])
        for page in (host.read("/"), (season.out / "index.html").read_text()):
            assert f"outside the places that now qualify: {first}" in page
            assert f"but not in the final: {third}" in page and "Copied code" in page
        assert {row["bot"] for row in final.board["overall"]} == {first, second}
    season.assert_verifies()


@pytest.mark.parametrize(
    "keys", [{"games": 2}, {"format": "knockout", "best_of": 3}], ids=["round-robin", "knockout"]
)
def test_a_forfeit_during_a_pause_outlasts_a_restart(cup, steady, unreliable, keys):
    cup.write({"a": steady.url, "Gone": unreliable.url}, **keys)
    with hosting(cup) as host:
        host.finds_absent("Gone")
        host.do("pause")
        assert host.do("forfeit") == "Forfeited for absence: Gone."
    unreliable.is_up = True
    with hosting(cup) as host:
        host.reaches("paused")
        assert "Forfeited Gone" in host.organisers_page() and cup.count() == 0
        host.do("start")
        board = host.publishes(cup)
    assert (record(board, "Gone"), unreliable.moves) == ((0, 0, 2), [])
    assert kinds_of_actions(board) == ["forfeit"]
    cup.assert_verifies()


@pytest.mark.slow
def test_a_forfeit_outlasts_a_killed_server(cup, steady, unreliable):
    cup.write({"a": steady.url, "Gone": unreliable.url}, games=2, limits={"startup_s": 3})
    with Organiser(cup.path) as organiser:
        organiser.sees("Forfeit the absent")
        organiser.do("pause")
        organiser.do("forfeit")
        organiser.sees("Forfeited for absence: Gone.")
        organiser.kill_and_serve_again()
        unreliable.is_up = True
        organiser.sees("Paused")
        organiser.do("start")
        board = published(cup)
    assert (record(board, "Gone"), unreliable.moves) == ((0, 0, 2), [])
    assert kinds_of_actions(board) == ["forfeit"]


@pytest.mark.slow
def test_a_week_that_is_closed_before_it_starts_is_cancelled(tmp_path, steady):
    season, first, _ = two_weeks(tmp_path, dict.fromkeys("ab", steady.url), drop_worst=1)
    with hosting(season) as host:
        assert "it is cancelled and counts for nothing" in host.organisers_page("week1")
        host.do("close", "week1")
        host.do("start", "week2")
        board = host.publishes(season)
        assert board == host.table() and board["rounds"][0]["cancelled"]
        assert all(row["season_points"] and not row["dropped"] for row in board["overall"])
        assert "1 of 1 round finished" in host.read("/")
        assert "counts for nothing" in host.read("/rounds/week1/index.html")
        assert not {"start", "close"} & host.offers("week1")
        assert "starts at once" not in host.organisers_page("week1")
        season.assert_verifies()

        host.do("reopen", "week1")
        host.reaches("waiting", "week1")
        host.do("start", "week1")
        host.publishes(season, lambda board: all(row["dropped"] for row in board["overall"]))
    assert first.board["games_played"] == 2
    season.assert_verifies()


def test_a_run_cancels_a_week_that_it_closes_before_its_start(tmp_path, steady):
    season, first, _ = two_weeks(tmp_path, dict.fromkeys("ab", steady.url), drop_worst=1)
    assert "the round is cancelled" in first.run("--close").output
    season.run()
    assert season.board["finished"] and season.board["rounds"][0]["cancelled"]
    assert all(row["season_points"] and not row["dropped"] for row in season.board["overall"])
    season.assert_verifies()


@pytest.mark.parametrize("play", [True, False], ids=["served", "run"])
def test_teams_that_gave_no_bot_are_not_entered_and_have_no_games(cup, steady, unreliable, play):
    cup.write({"House": steady.url}, tables=WITH_TEAMS, games=2)
    with hosting(cup, play=play) as host:
        for name, url in {"Ready": steady.url, "Gone": unreliable.url, "x": "", "y": ""}.items():
            link = host.join(name, url)
        if play:
            host.do("start")
            host.finds_absent("Gone")
            host.do("forfeit")
        else:
            cup.run("--forfeit-absent")
        board = host.publishes(cup)
        assert "ynot entered" in host.read("/index.html") and "Not entered" in host.read(link)
    assert board["games_played"] == board["games_planned"] == 6
    assert [each["text"] for each in board["actions"]] == ["Forfeited for absence: Gone."]
    last_rows = [(row["bot"], row["games"], row["not_entered"]) for row in board["overall"][-2:]]
    assert last_rows == [("x", 0, True), ("y", 0, True)]
    cup.assert_verifies()


@pytest.mark.parametrize(
    "keys",
    [
        {"format": "round-robin", "games": 2},
        {"format": "knockout", "best_of": 1},
        pytest.param({"format": "ladder", "games": 2}, marks=pytest.mark.slow),
        pytest.param(
            {"format": "gauntlet", "challengers": ["Gone", "a"], "games": 2}, marks=pytest.mark.slow
        ),
    ],
    ids=["round-robin", "knockout", "ladder", "gauntlet"],
)
def test_a_bot_that_never_moved_gets_no_points_and_no_place_above_one_that_did(
    tmp_path, steady, unreliable, keys
):
    # In a knockout the two absent bots meet, so one of them goes through to the final.
    bots = {"Gone": unreliable.url, "a": steady.url, "b": steady.url, "Lost": unreliable.url}
    week = write_round(tmp_path, "week", bots, tables=TINY, **keys)
    if keys["format"] == "ladder":
        prepend(week, "ends_at = 2020-01-01T18:00:00Z")
    season = write_season(tmp_path, [week])
    season.run("--forfeit-absent")
    ranks = {row["bot"]: row["rank"] for row in week.board["overall"]}
    assert min(ranks["Gone"], ranks["Lost"]) > max(ranks["a"], ranks["b"])
    assert {bot for bot, earned in points(season.board).items() if earned} == {"a", "b"}
    season.assert_verifies()


def test_a_final_that_is_stepped_through_tells_of_its_absent_bot(
    cup, steady, unreliable, monkeypatch
):
    monkeypatch.setattr(playback, "_CATCHING_UP_S", 3600)  # so a game is shown until it is skipped
    bots = {"Gone": unreliable.url} | dict.fromkeys("bcd", steady.url)
    cup.write(bots, format="knockout", best_of=1, tables=WITH_TEAMS)

    def announced():
        return host.visitor.read("/projector.html").split('class="score"')[1].split("</h2>")[0]

    with hosting(cup) as host:
        assert "Gone" in announced()
        assert "no game was played" in (reason := host.is_refused("step")) and "Gone" in reason
        assert cup.count() == 0 and "Gone" not in announced() and ">b<" in announced()

        assert host.do("step") in ("Showed a game of b against c.", "Showed a game of c against b.")
        host.do("skip")
        host.until(lambda: cup.count() and not host.status().is_stepping)
        assert "every match waits for an absent bot" in host.is_refused("step")
    with hosting(cup) as host:
        assert "Waiting for" in announced() and "Gone" in announced()


def test_a_server_that_stops_while_it_shows_a_finals_last_game_plays_that_game_again(
    tmp_path, steady, monkeypatch
):
    monkeypatch.setattr(playback, "_CATCHING_UP_S", 3600)
    bots = dict.fromkeys("ab", steady.url)
    week = write_round(tmp_path, "week", bots, games=2, tables=TINY)
    final = write_round(tmp_path, "final", {}, format="knockout", best_of=1, tables=TINY)
    season = write_season(tmp_path, [week], final="final.toml")
    prepend(final, "starts_at = 2999-01-01T18:00:00")
    season.run()
    with hosting(season) as host:
        assert host.do("step", "final").startswith("Showed a game")
    assert (final.board["phase"], final.count()) == ("running", 0)
    final.path.write_text(final.path.read_text().replace("2999", "2020"))
    season.run()
    assert season.board["champion"] and final.count() == 1
    season.assert_verifies()
