"""Gauntlets, knockouts and ladders, from the file to a folder that verifies."""

import shutil
from collections import Counter

import pytest

from tests.support.cup import TINY, Cup, arena
from tests.support.forger import Forger

NOWHERE = "http://127.0.0.1:1/"
QUICK = {"startup_s": 2}


def appearances(games):
    return Counter(bot for game in games for bot in game["seats"])


def fails(forger):
    result = forger.verify()
    assert result.exit_code == 1, result.output
    return result.output


@pytest.fixture
def forge(tmp_path_factory):
    return lambda cup: Forger(shutil.copytree(cup.out, tmp_path_factory.mktemp("copy") / "cup"))


def test_in_a_gauntlet_only_challengers_meet_everyone(cup, steady, forge):
    bots = dict.fromkeys("abcd", steady.url)
    cup.write(bots, format="gauntlet", challengers=["A", "b"], games=2).run()
    assert {"".join(sorted(game["seats"])) for game in cup.games} == {"ab", "ac", "ad", "bc", "bd"}
    assert "A gauntlet for a, b." in cup.assert_verifies()
    forger = forge(cup)
    forger.plan["challengers"] = ["a"]
    assert "none of the games" in fails(forger)


def test_a_knockout_has_one_winner_and_replays_what_hung_on_a_void(cup, steady, forge):
    output = (
        cup.write(dict.fromkeys("edcba", steady.url), format="knockout", best_of=3).run().output
    )
    bracket = cup.board["bracket"]
    assert [(each["stage"], each["third_place"]) for each in bracket] == [
        *[(1, False), (2, False), (2, False), (3, True), (3, False)]
    ]
    assert bracket[0]["bots"] == ["b", "a"] and all(max(each["wins"]) == 2 for each in bracket)
    assert [row["rank"] for row in cup.board["overall"]] == [1, 2, 3, 4, 5]
    assert cup.board["overall"][0]["bot"] == bracket[-1]["winner"]
    assert f"won by {bracket[-1]['winner']}" in output
    cup.assert_verifies()

    forger = forge(cup)
    forger.plan["seeding"].reverse()
    assert "none of the games" in fails(forger)
    forger = forge(cup)
    forger.board["bracket"][0]["wins"].reverse()
    assert "the bracket is not" in fails(forger)

    first = next(game for game in cup.stored() if game.members == ("a", "b"))
    assert arena("redo", cup.path, "--game", first.game, "--reason", "Wi-Fi").exit_code == 0
    assert {game.members for game in cup.stored()} == {("c", "d")}
    cup.run()
    assert cup.board["finished"]
    cup.assert_verifies()


@pytest.mark.slow
def test_a_knockout_waits_for_the_absent_until_they_are_forfeited(cup, steady):
    bots = {"gone": NOWHERE, "b": steady.url, "c": steady.url, "gone too": NOWHERE}
    cup.write(bots, format="knockout", best_of=3, limits=QUICK).run(expect=3)
    assert [each["winner"] is None for each in cup.board["bracket"]] == [True, False]
    cup.run("--forfeit-absent")
    assert [row["bot"] for row in cup.board["overall"]][2:] == ["gone", "gone too"]
    cup.assert_verifies()


def test_a_knockout_is_seeded_by_a_finished_round_and_borrows_its_bots(cup, steady):
    cup.write(dict.fromkeys("abcde", steady.url), games=2)
    final = cup.folder / "final.toml"
    keys = 'format = "knockout"\nseeding = "cup.toml"\ntake = 2\nvariants = ["tiny"]\n'
    final.write_text(keys + TINY + "[limits]\nmove_ms = 30000")
    refused = arena("run", final)
    assert refused.exit_code == 2 and "cup.toml is not finished" in refused.output
    cup.run()
    assert arena("run", final).exit_code == 0
    published = Forger(cup.out.with_name("final"))
    assert published.plan["seeding"] == [row["bot"] for row in cup.board["overall"][:2]]
    assert published.verify().exit_code == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"best_of": 3}, 'best_of goes with format = "knockout", and this is a round-robin'),
        ({"format": "ladder", "challengers": ["a"]}, "challengers goes with"),
        ({"format": "knockout", "games": 4}, "games goes with"),
        ({"format": "knockout", "best_of": 4}, "odd number"),
        ({"format": "knockout", "deals": "paired"}, "cannot pair its deals"),
        ({"format": "knockout", "seeding": "cup.toml"}, "cannot be seeded by itself"),
        ({"format": "knockout", "seeding": "lost.toml"}, "lost.toml"),
        ({"format": "knockout", "variants": ["three"]}, '"three" has 3 seats'),
        ({"format": "gauntlet"}, "needs the bots that meet all others"),
        ({"format": "gauntlet", "challengers": ["aa"]}, 'there is no bot "aa"'),
        ({"format": "ladder", "games": 100_000}, "over a ladder's limit of 200,000"),
        ({"format": "laddr"}, 'Did you mean "ladder"?'),
        ({"starts_at": "next week"}, "must be a date with a time of day"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(cup, keys, message):
    tables = TINY + '[variant.three]\nbase = "short"\nplayers = 3'
    cup.write(dict.fromkeys("abc", NOWHERE), tables=tables, **keys)
    assert message in cup.run(expect=2).output


def test_the_format_cannot_change_under_played_games(cup, steady):
    bots = dict.fromkeys("ab", steady.url)
    cup.write(bots, format="ladder").run()
    assert 'format has changed from "ladder"' in cup.write(bots).run(expect=2).output
    assert "games has changed" in cup.write(bots, format="ladder", games=6).run(expect=2).output


@pytest.mark.parametrize(("deals", "workers"), [("independent", 1), ("paired", 2)])
@pytest.mark.slow
def test_a_ladder_places_each_version_and_closes_on_fresh_games(
    cup, steady, serve_bot, forge, deals, workers
):
    hello = {"version": "1"}
    bots = dict.fromkeys("abc", steady.url) | {"mended": serve_bot(hello=hello).url}
    cup.write(bots, format="ladder", deals=deals).run("--workers", workers)
    placed = len(cup.games)
    assert min(appearances(cup.games).values()) >= 4 and not cup.board["finished"]
    assert all(seed["seed"] for seed in cup.board["seeds"])
    cup.run()
    assert len(cup.games) == placed

    hello["version"] = "2"
    cup.run()
    row = cup.row("mended")
    assert (row["version"], row["games"], row["provisional"]) == ("2", 4, False)
    assert len(cup.games) == placed + 4
    assert arena("redo", cup.path, "--bot", "a", "--reason", "Wi-Fi").exit_code == 0
    cup.run()
    assert len(cup.games) == placed + 4
    assert "An open ladder" in cup.assert_verifies()

    forger = forge(cup)
    forger.board["entries"][0]["versions"].pop("b")
    assert "the ladder drew up" in (said := fails(forger)) or "none of the games" in said

    cup.run("--close")
    assert cup.board["finished"] and len(cup.games) == placed + 4 + 8
    assert [row["games"] for row in cup.board["overall"]] == [4] * 4
    cup.assert_verifies()
    forger = forge(cup)
    forger.plan["variants"]["tiny"]["games"] = 2_000_000
    assert "over the limit of 200,000" in fails(forger)
    table = cup.board["overall"]
    cup.write(dict.fromkeys("ab", steady.url), format="ladder", deals=deals).run()
    assert cup.board["overall"] == table


def test_a_ladder_goes_on_without_an_absent_bot_and_closes_at_its_end(cup, steady):
    bots = dict.fromkeys("ab", steady.url) | {"gone": NOWHERE}
    result = cup.write(bots, format="ladder", limits=QUICK).run("--forfeit-absent", expect=3)
    assert "Nobody forfeits on an open ladder" in result.stderr
    assert appearances(cup.games) == {"a": 4, "b": 4} and cup.row("gone")["provisional"]
    cup.path.write_text("ends_at = 2020-01-31T18:00:00\n" + cup.path.read_text())
    cup.run()
    assert cup.board["finished"] and [row["games"] for row in cup.board["overall"]] == [4, 4, 0]
    cup.assert_verifies()


@pytest.mark.slow
def test_a_folders_version_is_its_content(tmp_path, steady):
    assert arena("new", tmp_path / "bot").exit_code == 0
    cup, notes = Cup(tmp_path / "cup"), tmp_path / "bot" / "notes.txt"
    cup.write({"a": steady.url}, format="ladder", games=2, bot_dirs=["../bot"]).run()
    (name,) = set(appearances(cup.games)) - {"a"}
    first = cup.row(name)
    notes.write_text("changed")
    cup.run()
    assert cup.row(name)["version"] != first["version"] and len(cup.games) == 4
    notes.unlink()
    cup.run()
    assert cup.row(name)["version"] == first["version"] and len(cup.games) == 4


def test_a_round_that_is_closed_early_keeps_its_table(cup, steady):
    bots = dict.fromkeys("ab", steady.url)
    cup.write(bots | {"gone": NOWHERE}, limits=QUICK).run(expect=3)
    cup.run("--close")
    board = cup.board
    assert (board["finished"], board["games_played"], board["games_planned"]) == (True, 4, 12)
    assert "closed it before all its games" in cup.assert_verifies()
    cup.write(bots | {"new": steady.url}).run()
    assert cup.board == board
