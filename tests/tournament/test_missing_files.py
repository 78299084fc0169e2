"""What a round does when one of its files is broken or gone, and what it need not do again."""

import logging
import re
import shutil
from contextlib import closing

import pytest

from arena.publishing.folder import Publisher
from arena.storage.locks import is_locked
from arena.storage.results import Store, read_store
from tests.support.cup import TINY, Cup, arena
from tests.support.hosting import WITH_TEAMS, hosting, kinds_of_actions, row_of
from tests.support.organiser import Organiser, is_at_rest, published
from tests.support.sandboxed import write_bot
from tests.support.scheduling import with_short_ticks  # noqa: F401
from tests.support.season import write_round, write_season

TYPO = 'comand = "$PYTHON bot.py"\n'


def broken_folder(folder):
    (write_bot(folder) / "bot.toml").write_text(TYPO)
    return folder


def write_roster(folder, **urls):
    rows = "".join(f"{name},{url}\n" for name, url in urls.items())
    (folder / "roster.csv").write_text(f"name,url\n{rows}")


def weeks_of(folder, bots, count, **keys):
    keys = {"games": 2, "tables": TINY} | keys
    weeks = [write_round(folder, f"week{n + 1}", bots, **keys) for n in range(count)]
    return write_season(folder, weeks), *weeks


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_round_waits_for_a_folder_that_is_deleted_and_put_back(tmp_path, steady):
    folder = broken_folder(tmp_path / "bots" / "otters")
    season, week = weeks_of(tmp_path, dict.fromkeys("ab", steady.url), 1, bot_dirs="bots/*")
    with hosting(season) as host:
        host.do("start", "week1")
        host.finds_absent("otters", "week1")
        page = host.organisers_page("week1")
        assert 'Did you mean "command"? ' in page and str(tmp_path) not in page
        shutil.rmtree(folder)
        host.until(lambda: "is missing" in host.finds_absent("otters", "week1"))
        assert "Remove it from this round" in host.organisers_page("week1")
        assert not host.table()["rounds"][0]["finished"]
        assert (host.table("week1")["games_played"], week.board["games_planned"]) == (2, 6)
        write_bot(folder)
        host.publishes(season)
    assert (week.board["games_played"], week.board["actions"]) == (6, [])
    season.assert_verifies()


@pytest.mark.usefixtures("skipped_pauses")
@pytest.mark.parametrize("missing", ["its row", pytest.param("the roster", marks=pytest.mark.slow)])
def test_a_bot_of_a_roster_leaves_only_when_it_is_removed(tmp_path, steady, unreliable, missing):
    write_roster(tmp_path, Late=unreliable.url)
    season, week = weeks_of(tmp_path, dict.fromkeys("ab", steady.url), 1, roster="roster.csv")
    with hosting(season) as host:
        host.do("start", "week1")
        host.finds_absent("Late", "week1")
        if missing == "its row":
            write_roster(tmp_path)
        else:
            (tmp_path / "roster.csv").unlink()
        host.until(lambda: "roster" in host.finds_absent("Late", "week1"))
    with hosting(season) as host:
        assert "roster" in host.finds_absent("Late", "week1")
        assert (week.board["games_planned"], week.board["finished"]) == (6, False)
        assert host.do("remove", "week1", team="Late") == "Removed the bot Late."
        host.publishes(season)
    assert (week.board["games_planned"], kinds_of_actions(week.board)) == (2, ["remove"])
    season.assert_verifies()


@pytest.mark.slow
def test_a_typo_in_one_folder_of_a_ladder_makes_only_that_bot_absent(cup, steady):
    folder = write_bot(cup.folder / "bots" / "otters")
    cup.write({"a": steady.url}, format="ladder", games=2, bot_dirs="bots/*")

    def is_placed(bot):
        return lambda board: is_at_rest(board) and bot in [r["bot"] for r in board["overall"]]

    with hosting(cup) as host:
        host.publishes(cup, is_placed("otters"))
        broken_folder(folder)
        assert "comand" in host.finds_absent("otters")
        write_bot(cup.folder / "bots" / "herons")
        board = host.publishes(cup, is_placed("herons"))
        assert row_of(board, "herons")["games"] and row_of(board, "otters")["games"]
        page = host.organisers_page()
        assert "comand" in page and "--forfeit-absent" not in page and not host.status().error
        address = re.search(r'href="([^"]*otters[^"]*)"', host.visitor.read("/index.html"))[1]
        public = host.read(f"/{address}")
        assert "its bot.toml cannot be used" in public and str(cup.folder) not in public
    with hosting(cup) as host:
        assert "comand" in host.finds_absent("otters")
        write_bot(folder, "# mended")
        old = row_of(board, "otters")["version"]
        host.publishes(cup, lambda now: is_at_rest(now) and row_of(now, "otters")["version"] != old)
    cup.assert_verifies()


def test_a_ladder_is_served_although_a_folder_has_a_typo_from_the_start(cup, steady):
    broken_folder(cup.folder / "bots" / "otters")
    cup.write(dict.fromkeys("ab", steady.url), format="ladder", games=2, bot_dirs="bots/*")
    with hosting(cup) as host:
        assert "comand" in host.finds_absent("otters")
        assert row_of(host.table(), "a")["games"] == 2
        assert "--forfeit-absent" not in host.organisers_page()


def test_deleted_pages_are_published_again_from_the_stores(tmp_path, steady):
    season, first, second = weeks_of(tmp_path, dict.fromkeys("ab", steady.url), 2)
    with hosting(season) as host:
        host.do("start", "week1")
        host.publishes(season, lambda board: board["rounds"][0]["finished"])
        host.until(lambda: host.status("week1").activity == "finished")
        before = first.board
        shutil.rmtree(tmp_path / "leaderboards", ignore_errors=True)
        host.do("start", "week2")
        assert host.publishes(season) == host.table() and host.publishes(first) == before
        assert all(None not in row["by_round"] for row in season.board["overall"])
    season.assert_verifies()
    files = files_in(season.out)
    with hosting(season) as host:
        host.reaches("finished", "week2")
        for path in (
            season.out / "index.html",
            second.out / "fair-play.html",
            first.out / "plan.json",
        ):
            path.unlink()
            host.until(path.exists)
    assert files_in(season.out) == files
    season.assert_verifies()


@pytest.mark.slow
def test_a_run_publishes_again_whichever_file_is_deleted(tmp_path, steady):
    season, first, _ = weeks_of(tmp_path, dict.fromkeys("ab", steady.url), 2)
    season.run()
    files, table = files_in(season.out), season.board
    for path in (season.out / "leaderboard.csv", first.out / "index.html", first.out, season.out):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        season.run()
        assert (files_in(season.out), season.board) == (files, table)
    season.assert_verifies()


@pytest.mark.parametrize("loss", ["a renamed folder", "a deleted store"])
def test_a_store_that_vanishes_under_the_server_is_an_error(tmp_path, steady, loss):
    cup = Cup(tmp_path / "club").write(dict.fromkeys("ab", steady.url))
    here, away = (cup.folder if "folder" in loss else cup.store), tmp_path / "away"
    with hosting(cup) as host:
        host.publishes(cup)
        host.reaches("finished")
        assert host.table()["games_played"] == 4
        here.rename(away)
        host.reaches("error")
        assert "has vanished" in host.status().error
        assert host.table()["games_played"] == 4
        assert "cannot be read just now" in host.read("/index.html")
        told = host.visitor.client.get(host.link).text
        assert ("has vanished" if here == cup.store else "folder has been moved") in told
        assert not here.exists()
        away.rename(here)
        host.reaches("finished")
        assert "cannot be read just now" not in host.read("/index.html")
    assert cup.count() == 4
    cup.assert_verifies()


def test_a_season_whose_week_has_lost_its_store_is_not_played_again(tmp_path, steady):
    season, week = weeks_of(tmp_path, dict.fromkeys("ab", steady.url), 1)
    season.run()
    table = season.board
    with hosting(season) as host:
        host.reaches("finished", "week1")
        assert host.table() == table
        backup = week.store.rename(tmp_path / "backup")
        host.reaches("error", "week1")
        assert host.table() == table and "cannot be read just now" in host.read("/")
        assert "has vanished" in host.organisers_page("week1") and not host.offers("week1")
        backup.rename(week.store)
        host.reaches("finished", "week1")
        assert "cannot be read just now" not in host.read("/")
    week.store.unlink()
    for command in (["run"], ["leaderboard"], ["serve", "--port", 0]):
        result = arena(command[0], season.path, *command[1:])
        assert result.exit_code == 2 and "week1.arena.db has vanished" in result.output
    assert season.board == table and not week.store.exists()


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_the_db_files_of_a_stopped_server_are_complete(tmp_path, steady, stop):
    cup = Cup(tmp_path / "club").write({"a": steady.url}, tables=WITH_TEAMS)
    with Organiser(cup.path) as organiser:
        organiser.join("Otters", steady.url)
        organiser.do("start")
        board = published(cup)
        organiser.sees("Finished")
        organiser.do("pause")
        organiser.sees("Start play")
        getattr(organiser.server.process, stop)()
        organiser.server.process.wait()
        copy = Cup(tmp_path / "copy")
        for path in (cup.path, *cup.folder.glob("*.db")):
            shutil.copy(path, copy.folder)
    assert "Nothing to play" in copy.run().output
    assert copy.board["overall"] == board["overall"] and copy.count() == 4


@pytest.mark.parametrize("play", [True, False], ids=["served", "run"])
@pytest.mark.slow
def test_a_finished_week_needs_no_token_folder_or_roster(tmp_path, steady, monkeypatch, play):
    monkeypatch.setenv("GUEST_TOKEN", "secret-of-the-guest")
    write_roster(tmp_path, Listed=steady.url)
    write_bot(tmp_path / "guests" / "otters")
    guest = {"Guest": {"url": steady.url, "token_env": "GUEST_TOKEN"}}
    keys = {"games": 2, "tables": TINY}
    first = write_round(tmp_path, "week1", guest, roster="roster.csv", bot_dirs="guests/*", **keys)
    second = write_round(tmp_path, "week2", dict.fromkeys("ab", steady.url), **keys)
    final = write_round(tmp_path, "final", {}, format="knockout", take=2, best_of=1, tables=TINY)
    # Every place gives the same points and the latest week breaks a tie, so no guest qualifies.
    write_season(tmp_path, [first], points=[1, 1, 1]).run()
    season = write_season(tmp_path, [first, second], points=[1, 1, 1], final="final.toml")
    before = first.board
    monkeypatch.delenv("GUEST_TOKEN")
    shutil.rmtree(tmp_path / "guests")
    (tmp_path / "roster.csv").unlink()
    shutil.rmtree(season.out)
    if play:
        with hosting(season) as host:
            host.do("start", "week2")
            host.do("start", "final")
            host.publishes(season)
    else:
        season.run()
    assert {row["bot"] for row in final.board["overall"]} == {"a", "b"}
    assert season.board["champion"] and first.board == before
    season.assert_verifies()


@pytest.mark.slow
def test_a_finalist_whose_token_is_not_set_is_absent_and_keeps_its_place(
    tmp_path, steady, monkeypatch
):
    monkeypatch.setenv("GUEST_TOKEN", "secret-of-the-guest")
    bots = {"a": steady.url, "Guest": {"url": steady.url, "token_env": "GUEST_TOKEN"}}
    season, week = weeks_of(tmp_path, bots, 1)
    season.run()
    write_round(tmp_path, "final", {}, format="knockout", best_of=1, tables=TINY)
    write_season(tmp_path, [week], final="final.toml")
    monkeypatch.delenv("GUEST_TOKEN")
    with hosting(season) as host:
        host.do("start", "final")
        assert "GUEST_TOKEN" in host.finds_absent("Guest", "final")
        assert host.table("final")["games_played"] == 0


@pytest.mark.slow
def test_a_restart_does_no_work_for_closed_weeks(tmp_path, steady, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "arena")
    bots = dict.fromkeys("ab", steady.url)
    season, first, second = weeks_of(tmp_path, bots, 2, analysis=True)
    second.write(bots, games=2)
    with hosting(season) as host:
        host.do("start", "week1")
        host.until(lambda: "Reviewing" in caplog.text and not is_locked(first.store))
    written = {path: path.stat().st_mtime_ns for path in first.out.rglob("*")}
    read_stores = set()
    for name in ("games", "public_games", "standing_games"):
        monkeypatch.setattr(Store, name, noting_store(getattr(Store, name), read_stores))
    caplog.clear()
    with hosting(season) as host:
        host.do("start", "week2")
        assert host.publishes(season) == host.table()
    assert "Reviewing" not in caplog.text + season.run().output
    assert second.store in read_stores and first.store not in read_stores
    assert {path: path.stat().st_mtime_ns for path in first.out.rglob("*")} == written


def noting_store(method, paths):
    def noted(store, *arguments, **options):
        paths.add(store.path)
        return method(store, *arguments, **options)

    return noted


def test_the_publisher_reads_only_the_new_games_when_a_bot_joins_a_ladder(cup, steady, monkeypatch):
    cup.write(dict.fromkeys("ab", steady.url), format="ladder", games=2).run()
    with read_store(cup.store) as store:
        publisher = Publisher(store.state().plan, cup.folder / "out")
        before = publisher.publish(store).games_played
    cup.write(dict.fromkeys("abc", steady.url), format="ladder", games=2).run()
    read, public_games = [], Store.public_games

    def noting_games(store, *arguments):
        for stored in public_games(store, *arguments):
            read.append(stored.serial)
            yield stored

    monkeypatch.setattr(Store, "public_games", noting_games)
    with read_store(cup.store) as store, closing(publisher):
        after = publisher.publish(store).games_played
    assert 0 < before < after and read == list(range(before + 1, after + 1))
