"""The teams file, loading teams as bots, and `arena teams`."""

import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from arena.bots.entrant import Hosted, Sample
from arena.storage.results_writer import write_store
from arena.storage.teams import editing_teams, reading_teams
from arena.system.errors import ArenaError
from arena.tournament.loading import load_tournament
from arena.tournament.registration import check_team_url
from tests.support.cup import arena

FIXTURE = Path(__file__).parents[1] / "fixtures" / "teams-v1"
HOUSE = '[[bots]]\nname = "House"\nsample = "greedy"\n'
LAN = ["192.168.1.0/24"]


@pytest.fixture
def cup(tmp_path):
    path = tmp_path / "cup.toml"
    path.write_text(f"{HOUSE}[registration]\n")
    return path


def teams_file(cup):
    return cup.with_name("cup.teams.db")


def enter(cup, *names):
    with editing_teams(teams_file(cup)) as register:
        return [register.add(name, "https://otters.example/bot") for name in names]


def behind(cup, link):
    with reading_teams(teams_file(cup)) as register:
        return register.with_link(link)


def playing(cup):
    return [bot.name for bot in load_tournament(cup, need_secrets=False).bots]


def teams(cup, *words, code=0):
    result = arena("teams", cup, *words)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def test_a_team_plays_by_url_under_the_address_rule(cup):
    pem = trustme.CA().cert_pem.bytes().decode()
    cup.with_name("ca.pem").write_text(pem)
    cup.write_text(f'ca_file = "ca.pem"\n{HOUSE}[registration]\nallow_networks = {LAN}\n')
    (link,) = enter(cup, "Otters")
    house, otters = load_tournament(cup).bots
    assert (otters.url, otters.token) == ("https://otters.example/bot", behind(cup, link).token)
    assert (type(otters), otters.token_env) == (Hosted, None)
    assert (otters.trusted, otters.allow_networks, type(house)) == (False, tuple(LAN), Sample)
    assert otters.ca_pem.strip() == pem.strip()


def test_without_allow_networks_a_team_is_still_under_the_rule(cup):
    enter(cup, "Otters")
    assert load_tournament(cup).bots[1].allow_networks == ()


def test_only_a_run_needs_enough_bots(cup):
    assert playing(cup) == ["House"]
    with pytest.raises(ArenaError, match="wait for more teams"):
        load_tournament(cup)


def test_loading_makes_no_file_and_imports_no_flask(cup):
    script = (
        "import sys, pathlib; from arena.tournament.loading import load_tournament;"
        "load_tournament(pathlib.Path(sys.argv[1]), need_secrets=False);"
        "sys.exit('flask' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, cup], check=True)
    assert list(cup.parent.iterdir()) == [cup]


def test_teams_outlive_a_fresh_start_and_play_in_a_later_round(cup):
    enter(cup, "Otters", "night-owl")
    for fresh in (False, True):
        with write_store(load_tournament(cup).store_path, fresh=fresh):
            pass
    final = cup.with_name("final.toml")
    final.write_text('[registration]\nteams_file = "cup.teams.db"\n')
    assert playing(cup)[1:] == playing(final) == ["Otters", "night-owl"]


def test_the_file_is_private_and_holds_no_link(cup):
    (link,) = enter(cup, "Otters")
    assert link.encode() not in teams_file(cup).read_bytes()
    assert sorted(each.name for each in cup.parent.iterdir()) == ["cup.teams.db", "cup.toml"]
    if os.name == "posix":
        assert teams_file(cup).stat().st_mode & 0o777 == 0o600


def test_of_many_who_want_one_name_at_once_one_gets_it(cup):
    def attempt(name):
        with suppress(ArenaError):
            return enter(cup, name)[0]

    with ThreadPoolExecutor(8) as pool:
        links = list(pool.map(attempt, ["Otters", "OTTERS", "otters", "Ot\u200bters"] * 2))
    (link,) = filter(None, links)
    assert playing(cup) == ["House", behind(cup, link).name]


def test_a_version_1_file_is_read(tmp_path):
    cup = shutil.copytree(FIXTURE, tmp_path / "v1") / "cup.toml"
    assert playing(cup) == ["Otters"]
    assert (
        behind(cup, "dd9765cbc913c693773c556caa36c947").token == "3536e42a748e368519240426827b8ad5"
    )
    assert behind(cup, "3fd45606cd456c96aaa77fafefa36338").name == "夜ふくろう 🦉"
    assert behind(cup, "10bf76f21b3945ce9b0efb5df87c65cb") is None  # removed
    assert teams(cup, "code") == "3c9b-3w62\n"
    assert "closed, with 2 of 100 places" in teams(cup)


def altered(statement):
    def alter(path):
        with closing(sqlite3.connect(path)) as database:
            database.execute(statement)

    return alter


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (altered("PRAGMA user_version = 99"), "newer version"),
        (altered("PRAGMA application_id = 7"), "no teams file"),
        (altered("DROP TABLE teams"), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"name,url\n" * 50), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096), "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_untouched(cup, spoil, message):
    enter(cup, "Otters")
    spoil(teams_file(cup))
    before = teams_file(cup).read_bytes()
    for use in (lambda: playing(cup), lambda: enter(cup, "Badgers")):
        with pytest.raises(ArenaError, match=message):
            use()
    assert teams_file(cup).read_bytes() == before


@pytest.mark.parametrize(
    ("url", "networks", "message"),
    [
        ("node bot.js", [], "must start with http"),
        ("file:///etc/hosts", [], "must start with http"),
        ("http://localhost:8000", LAN, "organiser's computer.*192.168.1.0/24"),
        ("http://127.0.0.1:8000", [], "organiser's computer"),
        ("http://2130706433/", [], "organiser's computer"),
        ("http://0.0.0.0:8000", ["127.0.0.1"], "organiser's computer"),
        ("http://[::1]/", [], "organiser's computer"),
        ("http://192.168.1.20/", [], "not public.*allow_networks"),
        ("http://192.168.2.20/", LAN, "not public.*192.168.1.0/24"),
        ("http://[::ffff:10.0.0.1]/", [], "not public"),
        ("http://10.1/", [], "not public"),
        ("http://laptop:8000/", [], "not public"),
        ("http://Laptop.Local./", [], "not public"),
        ("https://me:secret@otters.example/", [], "user name"),
    ],
)
def test_a_url_that_plainly_cannot_be_reached_is_refused(url, networks, message):
    with pytest.raises(ArenaError, match=message):
        check_team_url(url, networks)


@pytest.mark.parametrize(
    ("url", "networks"),
    [
        ("https://otters.example/bot/?key=a@b", []),
        ("http://192.168.1.20:8000", LAN),
        ("http://laptop.local:8000", LAN),
        ("http://localhost:8000", ["127.0.0.1"]),
    ],
)
def test_other_urls_are_kept_as_given(url, networks):
    assert check_team_url(f" {url}\n", networks) == url


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.text("[]:@%./\\#?0127afx℀é"))
def test_any_url_is_kept_or_refused_with_a_message(rest):
    with suppress(ArenaError):
        assert check_team_url(f"http://{rest}", LAN) == f"http://{rest}"


def test_the_list_is_plain_text_without_secrets(cup):
    (link,) = enter(cup, "Ot\x1b[2Jters")
    listed = teams(cup)
    assert listed == teams(cup, "list")
    assert r"Ot\x1b[2Jters  entered  https://otters.example/bot" in listed
    assert behind(cup, link).token not in listed


def test_a_removed_team_loses_its_link_keeps_its_name_and_can_be_restored(cup):
    otters, _, _ = enter(cup, "Otters", "Badgers", "1")
    teams(cup, "remove", "otters", "--number", "2")
    assert playing(cup) == ["House", "1"]
    assert behind(cup, otters) is None
    with pytest.raises(ArenaError, match="taken"):
        enter(cup, "OTTERS")
    assert "restore" in teams(cup, "link", "Otters", code=2)
    teams(cup, "restore", "Otters")
    assert behind(cup, otters).state == "entered"


def test_one_misspelt_name_removes_nobody(cup):
    enter(cup, "Otters", "Badgers")
    assert 'Did you mean "Badgers"?' in teams(cup, "remove", "Otters", "Badger", code=2)
    assert "number 9" in teams(cup, "remove", "Otters", "-n", "9", code=2)
    assert playing(cup) == ["House", "Otters", "Badgers"]


def test_a_new_link_ends_the_old_one_and_keeps_the_token_unless_asked(cup):
    (first,) = enter(cup, "Otters")
    token = behind(cup, first).token
    second = teams(cup, "link", "Otters").strip().removeprefix("/team/")
    assert (behind(cup, first), behind(cup, second).token) == (None, token)
    third = teams(cup, "link", "Otters", "--new-token").strip().removeprefix("/team/")
    assert behind(cup, third).token != token


def test_a_name_that_the_file_has_too_is_refused_and_can_be_mended(cup):
    enter(cup, "house")
    with pytest.raises(ArenaError, match="remove --number 1"):
        playing(cup)
    teams(cup, "remove", "--number", "1")
    assert "Rename the bot" in teams(cup, "restore", "house", code=2)
    assert playing(cup) == ["House"]


def test_a_drawn_code_stays_until_another_is_asked_for(cup):
    first = teams(cup, "code")
    assert teams(cup, "code") == first
    assert teams(cup, "code", "--new") == teams(cup, "code") != first


def test_no_code_is_drawn_in_place_of_an_unset_variable(cup, monkeypatch):
    cup.write_text('[registration]\njoin_code_env = "CUP_CODE"\n')
    monkeypatch.delenv("CUP_CODE", raising=False)
    assert "CUP_CODE" in teams(cup, "code", code=2)
    monkeypatch.setenv("CUP_CODE", "river")
    assert teams(cup, "code") == "river\n"
    assert "gives the join code" in teams(cup, "code", "--new", code=2)


def test_the_command_needs_a_registration_table(cup):
    cup.write_text(HOUSE + HOUSE.replace("House", "Other"))
    assert "no [registration] table" in teams(cup, code=2)


def test_a_stored_team_keeps_a_name_that_a_sample_bot_has_since_taken(cup):
    enter(cup, "master")
    house, team = load_tournament(cup).bots
    assert (house.name, team.name, team.url) == ("House", "master", "https://otters.example/bot")
