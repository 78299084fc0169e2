"""Names that mislead, and names that a new reading of the files has lost."""

import pytest

from arena.storage.teams import editing_teams
from arena.system.errors import ArenaError
from arena.tournament.loading import load_tournament
from arena.tournament.registration import check_team_name
from tests.support.cup import TINY, Cup, arena
from tests.support.raw_bot import RawBot

BLANK = ["\u3164", "\u2800", "\u115f\u1160", "\uffa0 \ufe0f", "\u0301", "\U0001d159"]
ALIKE = ["\u041etters", "0tters", "Otters\u3164", "Ot\u034fters", "Her\u03bfns", "pIanner"]


@pytest.fixture
def club(tmp_path):
    cup = Cup(tmp_path).write({"Otters": "http://o.example"}, tables=TINY + "[registration]")
    with editing_teams(tmp_path / "cup.teams.db") as teams:
        teams.add("Herons", "http://h.example")
        teams.set_state(teams.named("Herons"), "withdrawn")
    return load_tournament(cup.path, need_secrets=False)


@pytest.mark.parametrize("name", BLANK + ALIKE, ids=ascii)
def test_a_team_cannot_enter_under_a_blank_or_borrowed_look(club, name):
    with pytest.raises(ArenaError, match="looks blank" if name in BLANK else "looks like"):
        check_team_name(name, club)


@pytest.mark.parametrize("name", ["Ötters", "Otters 2", "Выдры", "水獭", "🦦", "???"])
def test_other_names_are_free(club, name):
    assert check_team_name(name, club) == name


def test_in_a_file_they_play_with_a_warning(tmp_path):
    with RawBot() as bot:
        names = ["Otters", "\u041etters", "\u3164"]
        said = Cup(tmp_path).write(dict.fromkeys(names, bot.url), games=2).run().stderr
    assert 'the names "Otters" and "\\u041etters" look alike' in said
    assert 'the name "\\u3164" looks blank' in said


@pytest.mark.slow
def test_games_that_a_new_reading_orphans_are_named_and_can_be_got_back(tmp_path):
    cup, as_before = Cup(tmp_path), {"roster": "teams.csv", "roster_name_column": "Name"}
    with RawBot() as bot:
        rows = [f"a@b.example,Person {n},Team {n},{bot.url}" for n in (1, 2, 3)]
        (tmp_path / "teams.csv").write_text("\n".join(["Email,Name,Team,URL", *rows]))
        cup.write({}, games=2, **as_before).run()
        cup.write({}, games=2, roster="teams.csv")
        for result in (arena("leaderboard", cup.path), cup.run("--dry-run"), cup.run()):
            assert 'games of "Person 1", "Person 2", "Person 3" do not count' in result.stderr
            assert "roster_name_column" in result.stderr
        said = cup.write({}, games=2, **as_before).run().stderr
    assert "Nothing to play" in said and "do not count" not in said


def test_check_says_which_encoding_it_assumed(tmp_path):
    with RawBot() as bot:
        (tmp_path / "bot.toml").write_bytes(f'name = "Möwen"\nurl = "{bot.url}"'.encode("cp1252"))
        result = arena("check", tmp_path, "--variant", "junior-2", "--games", 1)
    assert "Windows-1252 was assumed" in result.stderr
