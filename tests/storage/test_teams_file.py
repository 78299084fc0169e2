"""Which of a team's choices is its bot, now and under a deadline, in new files and old ones."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from arena.storage import teams as teams_module
from arena.storage.database import writing
from arena.storage.teams import KEPT_CHOICES, KEPT_UPLOADS, SCHEMA, editing_teams, reading_teams

URL, OTHER_URL = "https://otters.example/", "https://new.otters.example/"
LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def now(monkeypatch):
    """A clock that moves on by a millisecond at each reading, so a test fits into one second."""
    ticks = count()

    class Clock(datetime):
        @classmethod
        def now(cls, tz=UTC):
            return datetime(2030, 1, 1, tzinfo=tz) + timedelta(milliseconds=next(ticks))

    monkeypatch.setattr(teams_module, "datetime", Clock)
    return Clock.now


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cup.teams.db"


@pytest.fixture
def teams(path):
    with editing_teams(path) as file:
        file.add("Otters", URL)
        yield file


def otters(teams):
    return teams.named("Otters")


def bot(teams, deadline=None):
    team = teams.teams(deadline)[0]
    assert team.uploaded_bot == (team.upload and f"bot of {team.upload}")
    assert not (team.url and team.upload)
    return team.url or team.upload or ("connected" if team.has_bot else None)


def settle(teams, upload, state):
    teams.settle_upload(replace(upload, state=state), f"bot of {upload.id}")
    return upload


def send(teams, state="checking"):
    return settle(teams, teams.add_upload(otters(teams), "bot.zip"), state)


@pytest.mark.parametrize("state", ["checking", "failed", "unchecked"])
def test_an_upload_counts_only_once_it_has_passed(teams, state):
    upload = send(teams, state)
    assert bot(teams) == URL
    settle(teams, upload, "passed")
    assert bot(teams) == upload.id


@pytest.mark.parametrize("later", ["url", "connection", "going back", "upload"])
def test_the_end_of_a_check_overrides_no_later_choice(teams, now, later):
    earlier, slow = send(teams, "passed"), send(teams)
    match later:
        case "url":
            teams.set_url(otters(teams), expected := OTHER_URL)
        case "connection":
            teams.set_client(otters(teams), "one")
            expected = "connected"
        case "going back":
            teams.use_upload(otters(teams), earlier)
            expected = earlier.id
        case "upload":
            expected = send(teams, "passed").id
    assert teams.awaited_checks(now()) == []
    settle(teams, slow, "passed")
    assert bot(teams) == expected


@pytest.mark.parametrize("state", ["passed", "failed"])
def test_emptying_the_url_does_not_cancel_an_upload(teams, state):
    upload = send(teams)
    teams.set_url(otters(teams), "")
    settle(teams, upload, state)
    assert bot(teams) == (upload.id if state == "passed" else None)


def test_the_time_of_receipt_decides_for_a_deadline(teams, now):
    before_all, first, in_time, deadline = now(), send(teams, "passed"), send(teams), now()
    late = send(teams, "passed")
    assert (bot(teams, deadline), teams.awaited_checks(deadline)) == (first.id, ["Otters"])
    settle(teams, in_time, "passed")
    assert (bot(teams, deadline), teams.awaited_checks(deadline)) == (in_time.id, [])
    assert (bot(teams, before_all), bot(teams)) == (URL, late.id)
    assert bot(teams, datetime.fromisoformat(in_time.at)) == in_time.id

    teams.use_upload(otters(teams), first)
    assert (bot(teams, deadline), bot(teams)) == (in_time.id, first.id)
    teams.set_url(otters(teams), OTHER_URL)
    assert bot(teams, deadline) == OTHER_URL
    teams.set_client(otters(teams), "one")
    assert bot(teams, deadline) == "connected"


def test_only_checks_of_entered_teams_that_came_in_time_are_awaited(teams, now):
    before, _, after = now(), send(teams), now()
    send(teams, "failed")
    assert [teams.awaited_checks(each) for each in (before, after, now())] == [
        [],
        ["Otters"],
        ["Otters"],
    ]
    teams.set_state(otters(teams), "withdrawn")
    assert teams.awaited_checks(after) == []


def test_a_team_has_no_bot_until_it_chooses_one(path, now):
    with editing_teams(path) as teams:
        teams.add("Otters", "")
        deadline, upload = now(), send(teams)
        assert not otters(teams).has_bot
        settle(teams, upload, "passed")
        assert (otters(teams).has_bot, teams.teams(deadline)[0].has_bot) == (True, False)


def test_pruning_keeps_the_bot_of_each_deadline_and_running_checks(teams, now):
    before_all = now()
    dropped, played, first = send(teams, "passed"), send(teams, "passed"), now()
    slow, second = send(teams), now()
    for state in ["passed", "failed"] * KEPT_CHOICES:
        latest = send(teams, state)
        teams.forget_old_uploads(otters(teams), [first, second])
    kept = {each.id for each in teams.uploads(otters(teams))}
    assert {played.id, slow.id, latest.id} <= kept - {dropped.id}
    assert len(kept) == 2 * KEPT_UPLOADS + 2
    settle(teams, slow, "passed")
    assert [bot(teams, each) for each in (before_all, first, second)] == [URL, played.id, slow.id]


def test_choices_do_not_pile_up(path):
    with editing_teams(path) as teams:
        teams.add("Otters", URL)
        upload = send(teams, "passed")
        for _ in range(2 * KEPT_CHOICES):
            teams.set_url(otters(teams), OTHER_URL)
        for _ in range(2 * KEPT_CHOICES):
            teams.use_upload(otters(teams), upload)
            teams.forget_old_uploads(otters(teams))
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM choices").fetchone() == (KEPT_CHOICES + 1,)


def write_old_file(path, version, had):
    """Write a file of an earlier format, in which the team's bot is `had`."""
    with writing(path, replace(SCHEMA, migrations=SCHEMA.migrations[:version])) as (database, _):
        database.execute(
            "INSERT INTO teams (name, url, token, link_sha256, state) "
            "VALUES ('Otters', ?, 'token', 'hash', 'entered')",
            (URL if had == URL else "",),
        )
        if had == "connected":
            database.execute("INSERT INTO settings VALUES ('client 1', 'one')")
        if version == 2:
            database.executemany(
                "INSERT INTO uploads VALUES (?, 1, ?, 'a', '2026-01-01T00:00Z', ?, '', '', ?)",
                [("1-old", 1, "passed", "bot of 1-old"), ("1-left", 2, "checking", None)],
            )
        if had == "1-old":
            database.execute("UPDATE teams SET upload = '1-old'")


@pytest.mark.parametrize(
    ("version", "had"),
    [*((version, had) for version in (1, 2) for had in (URL, "connected", None)), (2, "1-old")],
)
def test_a_team_of_an_old_file_keeps_its_bot(path, now, version, had):
    write_old_file(path, version, had)
    content = path.read_bytes()
    with reading_teams(path) as teams:
        assert (bot(teams), bot(teams, LONG_AGO), teams.awaited_checks(now())) == (had, had, [])
    assert path.read_bytes() == content

    with editing_teams(path) as teams:
        assert (bot(teams), teams.awaited_checks(now())) == (had, [])
        deadline, upload = now(), send(teams)
        assert (bot(teams), teams.awaited_checks(now())) == (had, ["Otters"])
        settle(teams, upload, "passed")
        assert (bot(teams), bot(teams, deadline), bot(teams, LONG_AGO)) == (upload.id, had, had)
    (backup,) = path.parent.glob(f"*.format-{version}.backup-1")
    with reading_teams(backup) as teams:
        assert bot(teams) == had


def test_a_team_of_an_old_file_can_empty_its_url(path):
    write_old_file(path, 1, URL)
    with editing_teams(path) as teams:
        teams.set_url(otters(teams), "")
        assert bot(teams) is None
