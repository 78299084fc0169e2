"""What becomes of an upload's check when a choice, a deadline, a run or a restart comes between."""

import signal
import threading
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import trio

from arena.storage.organiser import Action, editing_organiser, organiser_path
from arena.storage.results_writer import write_store
from arena.storage.teams import KEPT_UPLOADS, editing_teams, reading_teams
from arena.system.errors import ArenaError
from arena.tournament.loading import load_file
from arena.web.app import create_app
from arena.web.teams import bot_tests, upload_checks
from arena.web.teams.state import resume_upload_checks
from arena.web.teams.upload_checks import upload_deadlines
from tests.support.club import PATIENCE_S
from tests.support.connecting import Night
from tests.support.cup import wait_until
from tests.support.tools import require_sandbox
from tests.support.zips import python_bot, zipped

BUILDING = "checking: Building your bot…"
PASSED = "passed: It passed the check."


class Otters:
    """A team whose uploads are not really built. Each passes when the test lets it."""

    def __init__(self, club):
        self.club, self.visitor = club, club.visitor()
        self.page = self.visitor.join("Otters")
        self.teams_path = club.file.with_name("cup.teams.db")
        self.folder = club.file.with_name(".cup.teams.db.uploads")
        self.may_pass = defaultdict(threading.Event)  # by the upload's number

    async def build(self, test, _bot):
        test.progress = "Building your bot"
        while not self.may_pass[test.upload.number].is_set():  # noqa: ASYNC110
            await trio.sleep(0.01)
        return True

    def send(self):
        content = zipped({"bot.toml": 'command = "x"'})
        return self.visitor.client.put(f"{self.page}/upload", data=content).json["number"]

    def answer(self, number):
        return self.visitor.client.get(f"{self.page}/upload/{number}").json

    def status(self, number):
        return "{state}: {verdict}".format(**self.answer(number))

    def finish(self, number):
        """Let the latest upload pass."""
        self.may_pass[number].set()
        assert self.club.checks.latest("Otters", "upload").finished.wait(PATIENCE_S)

    def ids(self):
        with reading_teams(self.teams_path) as teams:
            return {each.number: each.id for each in teams.uploads(teams.named("Otters"))}

    def upload_for(self, deadline):
        with reading_teams(self.teams_path) as teams:
            return teams.teams(deadline)[0].upload

    def is_awaited(self):
        with reading_teams(self.teams_path) as teams:
            return teams.awaited_checks(datetime.now(UTC)) == ["Otters"]

    def pass_deadline(self):
        deadline = datetime.now(UTC)
        wait_until(lambda: datetime.now(UTC) > deadline)  # Windows' clock is coarse
        self.club.file.write_text(
            f"starts_at = {deadline.isoformat()}\n{self.club.file.read_text()}"
        )
        return deadline


@pytest.fixture
def otters(club, monkeypatch):
    async def no_steps(test, limits):
        pass

    require_sandbox()
    club.file.write_text(club.file.read_text() + "uploads = true\n")
    otters = Otters(club)
    monkeypatch.setattr(bot_tests, "_build", otters.build)
    monkeypatch.setattr(bot_tests, "_run_steps", no_steps)
    return otters


def test_a_url_saved_during_the_check_stays_the_bot(otters):
    number = otters.send()
    otters.visitor.post(otters.page, do="url", url="http://127.0.0.1:8/")
    otters.finish(number)
    assert (otters.status(number), otters.answer(number)["in_use"]) == (PASSED, False)
    assert otters.club.teams()["Otters"].url == "http://127.0.0.1:8/"
    assert "This is your bot" not in otters.visitor.read(otters.page)


def test_an_upload_gone_back_to_during_the_check_stays_the_bot(otters):
    otters.finish(earlier := otters.send())
    later, token = otters.send(), otters.visitor.form_token(otters.page)
    otters.visitor.client.post(f"{otters.page}/upload/{earlier}", data={"form_token": token})
    otters.finish(later)
    assert (otters.status(later), otters.answer(earlier)["in_use"]) == (PASSED, True)


def test_a_newer_upload_stops_only_checks_on_its_side_of_a_deadline(otters):
    replaced, in_time = otters.send(), otters.send()
    wait_until(lambda: otters.status(in_time) == BUILDING)
    deadline = otters.pass_deadline()
    late, latest = otters.send(), otters.send()
    assert otters.status(in_time) == BUILDING
    otters.may_pass[in_time].set()
    otters.finish(latest)
    assert {otters.status(each) for each in (in_time, latest)} == {PASSED}
    assert {otters.status(each) for each in (replaced, late)} == {
        "unchecked: A newer upload took its place."
    }
    ids = otters.ids()
    assert (otters.upload_for(deadline), otters.upload_for(None)) == (ids[in_time], ids[latest])


def test_a_check_waits_for_a_run_to_end(otters):
    number = otters.send()
    wait_until(lambda: otters.status(number) == BUILDING)
    with write_store(otters.club.file.with_name("cup.arena.db")):
        wait_until(lambda: otters.status(number).startswith("checking: Waiting until"))
    wait_until(lambda: otters.status(number) == BUILDING)
    otters.finish(number)
    assert otters.status(number) == PASSED


def test_the_bot_of_a_deadline_and_frozen_code_are_kept(otters):
    for _ in range(3):
        otters.finish(otters.send())
    frozen, dropped, played = (otters.ids()[each] for each in (1, 2, 3))
    (otters.folder / f"{frozen}.frozen").touch()
    deadline = otters.pass_deadline()
    for _ in range(KEPT_UPLOADS):
        otters.finish(otters.send())
    folders = {each.name for each in otters.folder.iterdir() if each.is_dir()}
    assert (otters.upload_for(deadline), len(folders)) == (played, KEPT_UPLOADS + 2)
    assert folders & {frozen, dropped, played} == {frozen, played}


def test_without_the_deadlines_every_upload_is_checked(otters, caplog):
    organiser_path(otters.club.file).write_text("damaged")
    first, second = otters.send(), otters.send()
    otters.may_pass[first].set()
    otters.finish(second)
    assert (otters.status(first), otters.status(second)) == (PASSED, PASSED)
    assert "every upload is checked and kept" in caplog.text


def test_the_deadlines_of_a_season(tmp_path):
    bots = 'bots = [{name = "a", sample = "greedy"}, {name = "b", sample = "greedy"}]\n'
    start = datetime(2030, 1, 1, tzinfo=UTC)
    end = start + timedelta(days=1)
    (tmp_path / "one.toml").write_text(f"{bots}starts_at = {start.isoformat()}")
    (tmp_path / "two.toml").write_text(f'{bots}format = "ladder"\nends_at = {end.isoformat()}')
    (season := tmp_path / "season.toml").write_text('rounds = ["one.toml", "two.toml"]')
    assert upload_deadlines(load_file(season)) == {start, end}
    with editing_organiser(season) as organiser:
        organiser.add(Action(kind="pause", round="one"), "")
    assert upload_deadlines(load_file(season)) == {start, end}

    for file, kind in [(season, "start"), (season, "step"), (tmp_path / "two.toml", "close")]:
        with editing_organiser(file) as organiser:
            organiser.add(Action(kind=kind, round="two"), "")
            at = organiser.log()[-1].at
        assert at in upload_deadlines(load_file(season))
        organiser_path(file).unlink()


def test_an_upload_that_cannot_be_stored_is_not_awaited(otters):
    otters.folder.write_text("a file where the folder should be")
    assert otters.visitor.client.put(f"{otters.page}/upload", data=b"x").status_code == 503
    assert (otters.status(1), otters.is_awaited()) == (
        "unchecked: The site could not store it.",
        False,
    )


def test_a_result_that_cannot_be_stored_is_stored_later(otters, monkeypatch):
    def full_disk(path):
        raise ArenaError(f"cannot use {path}")

    number = otters.send()
    monkeypatch.setattr(upload_checks, "_RETRY_S", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(upload_checks, "editing_teams", full_disk)
        otters.finish(number)
        assert otters.is_awaited()
    wait_until(lambda: otters.status(number) == PASSED)


def test_an_upload_that_was_never_unpacked_is_not_awaited_after_a_restart(otters):
    with editing_teams(otters.teams_path) as teams:
        teams.add_upload(teams.named("Otters"), "bot.zip")
    with create_app(otters.club.file).app_context():
        resume_upload_checks()
    assert otters.status(1).startswith("unchecked: The site stopped")
    assert not otters.is_awaited()


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_check_is_resumed_when_the_site_starts_again(tmp_path, monkeypatch, stop):
    require_sandbox()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    slow = {"bot.toml": 'command = "$PYTHON bot.py"\nbuild = "sleep 3"', ".DS_Store": ""}
    with Night(tmp_path) as night, httpx.Client(trust_env=False, timeout=PATIENCE_S) as client:
        night.edit("[registration]", "[registration]\nuploads = true")
        address = f"{night.serve().join()}/upload"
        client.put(address, content=zipped(python_bot() | slow)).raise_for_status()
        deadline = datetime.now(UTC)
        wait_until(lambda: list(tmp_path.glob(".*.uploads/*.builds/draft-*")))
        night.server.process.send_signal(getattr(signal, stop))
        night.server.process.wait()
        with reading_teams(tmp_path / "cup.teams.db") as teams:
            assert teams.awaited_checks(deadline) == ["Otters"]

        night.serve()
        wait_until(lambda: client.get(f"{address}/1").json()["state"] != "checking")
        status = client.get(f"{address}/1").json()
    assert (status["state"], ".DS_Store" in status["log"]) == ("passed", True), status
    with reading_teams(tmp_path / "cup.teams.db") as teams:
        assert teams.teams(deadline)[0].upload is not None
