"""Which of a team's uploads plays a round. The time at which the site received each decides."""

import itertools
import shutil
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import trio

from arena.storage.locks import holding
from arena.storage.results import read_store
from arena.storage.teams import reading_teams
from arena.tournament import run
from arena.web.teams import bot_tests
from tests.support.cup import Cup, arena, wait_until
from tests.support.hosting import WITH_TEAMS, hosting, row_of
from tests.support.organiser import is_at_rest
from tests.support.raw_bot import http
from tests.support.sandboxed import BOT
from tests.support.scheduling import prepend
from tests.support.tools import require_sandbox
from tests.support.zips import zipped

WITH_UPLOADS = f"{WITH_TEAMS}uploads = true\n"


class Otters:
    """A team whose uploads really play, but whose checks only wait until the test ends them."""

    def __init__(self, cup):
        self.cup, self.teams_path = cup, cup.folder / "club.teams.db"
        self.may_pass = defaultdict(threading.Event)  # by the upload's number

    async def build(self, test, _bot):
        while not self.may_pass[test.upload.number].is_set():  # noqa: ASYNC110
            await trio.sleep(0.01)
        return True

    def join(self, host):
        self.host, self.link = host, host.join("Otters")

    def send(self):
        """Upload code that differs from all before, and return the upload's number."""
        code = BOT.format(f"# {len(self.uploads())}")
        content = zipped({"bot.py": code, "bot.toml": 'command = "$PYTHON bot.py"'})
        return self.host.visitor.client.put(f"{self.link}/upload", data=content).json["number"]

    def finish(self, *numbers):
        for number in numbers:
            self.may_pass[number].set()
        wait_until(lambda: all(self.uploads()[each].state == "passed" for each in numbers))

    def uploads(self):
        with reading_teams(self.teams_path) as teams:
            return {each.number: each for each in teams.uploads(teams.named("Otters"))}

    def number_in_play(self):
        with read_store(self.cup.store) as store:
            chosen = store.state().uploads["Otters"].upload
        return next(number for number, each in self.uploads().items() if each.id == chosen)

    def page(self):
        return self.host.read(self.link)


@pytest.fixture
def otters(tmp_path, monkeypatch):
    async def no_steps(test, limits):
        pass

    require_sandbox()
    otters = Otters(Cup(tmp_path / "club"))
    monkeypatch.setattr(bot_tests, "_build", otters.build)
    monkeypatch.setattr(bot_tests, "_run_steps", no_steps)
    return otters


def let_deadline_pass(cup, key):
    deadline = datetime.now(UTC)
    wait_until(lambda: datetime.now(UTC) > deadline)  # Windows' clock is coarse
    prepend(cup, f"{key} = {deadline.isoformat()}")


def versions_in_turn(cup):
    """Return how many games in a row each of the team's versions played."""
    versions = [game.versions[game.seats.index("Otters")] for game in cup.stored()]
    return [len(list(same)) for _, same in itertools.groupby(versions)]


@pytest.mark.parametrize("deadline", ["starts_at", pytest.param("Start", marks=pytest.mark.slow)])
def test_a_round_waits_for_the_check_of_an_upload_that_came_in_time(otters, steady, deadline):
    cup = otters.cup.write(dict.fromkeys("ab", steady.url), tables=WITH_UPLOADS, games=2)
    with hosting(cup) as host:
        otters.join(host)
        otters.finish(otters.send())
        in_time = otters.send()
        host.do("start") if deadline == "Start" else let_deadline_pass(cup, deadline)
        host.reaches("checking")
        late = otters.send()
        assert "uploads that came in time: Otters" in host.organisers_page()
        assert "waits for the check of the upload that you made in time" in otters.page()
        assert cup.count() == 0
        host.do("pause")
        otters.finish(in_time, late)
        host.until(lambda: "played to its end by upload 2" in otters.page())
        assert "Your bot is upload 3" in otters.page()
        host.do("start")
        assert row_of(host.publishes(cup), "Otters")["games"] == 4
    assert otters.number_in_play() == in_time
    cup.assert_verifies()


@pytest.mark.slow
def test_a_run_waits_for_the_check_of_an_upload_that_came_in_time(otters, steady, monkeypatch):
    cup = otters.cup.write({"a": steady.url}, tables=WITH_UPLOADS, games=2)
    is_waiting = threading.Event()
    monkeypatch.setattr(run, "is_served", noting(run.is_served, is_waiting))
    with hosting(cup, play=False) as host:
        otters.join(host)
        otters.finish(otters.send())
        in_time = otters.send()
        let_deadline_pass(cup, "starts_at")
        late = otters.send()
        assert "Start `arena serve`, which checks them" in cup.run(expect=2).output
        is_waiting.clear()
        with holding(otters.teams_path, "served"), ThreadPoolExecutor() as threads:
            running = threads.submit(cup.run)
            wait_until(lambda: is_waiting.is_set() or running.done())
            otters.finish(in_time)
            assert "Waiting for the checks of uploads: Otters" in running.result().output
        otters.finish(late)
    assert (otters.number_in_play(), cup.row("Otters")["games"]) == (in_time, 2)


def noting(function, has_been_called):
    def noted(*arguments):
        has_been_called.set()
        return function(*arguments)

    return noted


@pytest.mark.slow
@pytest.mark.parametrize(("deadline", "games"), [("starts_at", 0), ("Start", 4)])
def test_a_late_first_upload_counts_only_if_no_time_was_written(otters, steady, deadline, games):
    cup = otters.cup.write(dict.fromkeys("ab", steady.url), tables=WITH_UPLOADS, games=2)
    with hosting(cup) as host:
        otters.join(host)
        host.do("start") if deadline == "Start" else let_deadline_pass(cup, deadline)
        assert row_of(host.publishes(cup), "Otters")["not_entered"]
        otters.finish(otters.send())
        host.publishes(cup, lambda board: board["games_played"] == 2 + games)
        assert ("It plays cup" if games else "after the deadline of cup") in otters.page()
        host.do("close")  # by now the scheduler has seen the upload
    assert cup.row("Otters")["games"] == games
    cup.assert_verifies()


@pytest.mark.slow
@pytest.mark.parametrize("deadline", ["ends_at", "Close"])
def test_a_ladder_closes_with_the_upload_that_came_in_time(otters, steady, deadline):
    cup = otters.cup.write({"a": steady.url}, format="ladder", tables=WITH_UPLOADS, games=2)
    with hosting(cup) as host:
        otters.join(host)
        otters.finish(otters.send())
        host.publishes(cup, lambda board: board["games_played"] and is_at_rest(board))
        in_time = otters.send()
        host.ask("close") if deadline == "Close" else let_deadline_pass(cup, deadline)
        host.reaches("checking")
        late = otters.send()
        page = host.organisers_page()
        assert "uploads that came in time: Otters" in page and "games in play" not in page
        assert host.table()["phase"] == "running"
        otters.finish(in_time, late)
        host.publishes(cup)
    assert otters.number_in_play() == in_time
    assert versions_in_turn(cup) == [2, 2]
    cup.assert_verifies()


@pytest.mark.slow
def test_on_a_ladder_a_newer_upload_waits_until_the_earlier_one_is_placed(otters, steady):
    cup = otters.cup.write({"a": steady.url}, format="ladder", tables=WITH_UPLOADS, games=2)
    may_answer = threading.Event()
    steady.on_move = lambda _: may_answer.wait() and http()
    with hosting(cup) as host:
        otters.join(host)
        otters.finish(otters.send())
        host.until(lambda: steady.moves)
    # The server has stopped in the first upload's first games, and the second comes meanwhile.
    may_answer.set()
    with hosting(cup, play=False) as otters.host:
        otters.finish(otters.send())
        for action in ("withdraw", "return"):  # which must not let the team drop its start either
            otters.host.visitor.post(otters.link, do=action)
        assert "a new upload waits until upload 1 is placed" in otters.page()
    assert cup.count() == 0
    with hosting(cup) as otters.host:
        otters.host.publishes(cup, lambda board: board["games_played"] == 4 and is_at_rest(board))
        assert "waits until" not in otters.page()
    assert (versions_in_turn(cup), otters.number_in_play()) == ([2, 2], 2)
    cup.assert_verifies()


def test_a_copy_that_lacks_the_hidden_uploads_names_them(otters, steady, tmp_path):
    cup = otters.cup.write(dict.fromkeys("ab", steady.url), tables=WITH_UPLOADS, games=2)
    with hosting(cup, play=False) as host:
        otters.join(host)
        otters.finish(otters.send())
    shutil.copytree(cup.folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    copy = Cup(tmp_path / "copy")
    result = arena("run", copy.path)
    assert result.exit_code == 2 and "missing from the hidden folder" in result.output
    assert ".club.teams.db.uploads" in result.output and "free space" not in result.output
    with hosting(copy) as host:
        assert "missing from the hidden folder" in host.finds_absent("Otters")
        shutil.copytree(
            cup.folder / ".club.teams.db.uploads", copy.folder / ".club.teams.db.uploads"
        )
        host.scheduler.refresh()
        assert row_of(host.publishes(copy), "Otters")["games"] == 4
