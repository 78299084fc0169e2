"""The standings model, and publishing it bit by bit."""

import csv
import gzip
import io
import json
import math
import os
import statistics

import msgspec
import pytest
from wcwidth import wcswidth

from arena.formats.plan import Plan, VariantPlan
from arena.publishing.folder import Publisher
from arena.referee.record import PlayedGame
from arena.rules import PRESETS, Ending, custom_rules
from arena.standings.following import Follower
from arena.standings.tally import Tally
from arena.standings.text import csv_text, json_text, margin_text, markdown, terminal_text
from arena.storage.results import read_store
from arena.storage.results_writer import write_store
from tests.support.played import fill_store, tournament_of

AWKWARD = [
    "<script>x</script>",
    "=SUM(A1)",
    "a|b\\",
    "\x1b[31mred\n",
    "日本語😀",
    "[x](y)*_`",
    "007",
]


def standings(results, bots="ab", variants=("v",), model="pooled"):
    """Each result is a variant, the seats and the winning seats. The bot z always forfeits."""
    part = VariantPlan(rules=PRESETS["short"], games=1000, tables=None)
    parts = dict.fromkeys(variants, part)
    tally = Tally(
        Plan(name="", deals="independent", bots=tuple(bots), variants=parts, rating_model=model)
    )
    blank = dict.fromkeys(["game", "seed_sha256", "key", "moves"], "")
    blank |= {
        "number": 0,
        "attempt": 0,
        "stock_sizes": (),
        "absent": (),
        "faults": (),
    }
    for variant, seats, winners in results:
        tally.add(
            PlayedGame(
                **blank,
                variant=variant,
                seats=tuple(seats),
                winners=winners,
                forfeits=(1,) if "z" in seats else (),
                points=30,
                ending=Ending.BLOCKED,
            )
        )
    return tally.standings()


def test_wins_draws_and_shares():
    rows, _ = standings([("v", "abc", (0,)), ("v", "cab", (0, 1)), ("v", "abc", (0, 1, 2))], "abc")
    assert [(r.bot, r.wins, r.draws, r.losses, r.points) for r in rows] == [
        ("a", 1, 2, 0, 30),
        ("c", 0, 2, 1, 0),
        ("b", 0, 1, 2, 0),
    ]
    assert [row.score for row in rows] == pytest.approx([11 / 18, 5 / 18, 2 / 18])
    assert statistics.mean(row.rating for row in rows) == pytest.approx(1500, abs=0.1)


def test_fifty_nil_is_finite_and_clear():
    (winner, loser), _ = standings([("v", "ab", (0,))] * 50)
    assert 1500 < winner.rating_low < winner.rating < winner.rating_high < 2500
    assert (winner.too_close_to_call, loser.rank) == (False, 2)


def test_equal_ratings_share_a_rank_and_bots_without_games_come_last():
    rows, _ = standings([("v", "bc", (0, 1))] * 10, "abc")
    assert [(row.bot, row.rank, row.rating, row.too_close_to_call) for row in rows] == [
        ("b", 1, 1500, True),
        ("c", 1, 1500, False),
        ("a", 3, None, False),
    ]


def test_a_variant_of_few_games_does_not_overturn_one_of_many():
    results = [("v", "ab", (0,))] * 600 + [("v", "ab", (1,))] * 400 + [("w", "ab", (1,))] * 4
    (first, _), _ = standings(results, variants="vw")
    assert (first.bot, first.too_close_to_call) == ("a", False)
    assert first.rating == pytest.approx(1500 + 200 * math.log10(600 / 404), abs=0.1)
    assert standings(results, variants="vw", model="variant-mean")[0][0].bot == "b"


def test_a_lopsided_interval_is_shown_with_both_sides():
    (winner, _), _ = standings([("v", "ab", (0,))] * 50)
    up, down = winner.rating_high - winner.rating, winner.rating - winner.rating_low
    assert (up > down, margin_text(winner.plain)) == (True, f"+{up:.0f}/-{down:.0f}")
    (even, _), _ = standings([("v", "ab", (0,)), ("v", "ab", (1,))] * 50)
    assert margin_text(even.plain) == "±34"


def test_a_bot_that_forfeits_every_game_does_not_blur_the_others():
    results = [("v", "ab", (0,)), ("v", "ab", (1,))] * 10
    (alone, _), _ = standings(results)
    forfeited = [("v", "az", (0,)), ("v", "bz", (0,))] * 20
    (beside, *_), _ = standings(results + forfeited, "abz")
    assert beside.rating_high - beside.rating_low < 1.01 * (alone.rating_high - alone.rating_low)


def test_the_first_model_takes_the_mean_of_the_variants_however_many_games():
    results = [("v", "ab", (0,))] * 100 + [("w", "ab", (1,))] * 3
    overall, variants = standings(results, variants="vw", model="variant-mean")
    own = [row.rating for rows in variants.values() for row in rows if row.bot == "a"]
    assert overall[0].rating == pytest.approx(statistics.mean(own), abs=0.1)


@pytest.fixture
def awkward(tmp_path):
    tournament = tournament_of(
        tmp_path, AWKWARD, [custom_rules("+v|", "short", stock=1)], name="# <b>"
    )
    plan = fill_store(tournament)
    with read_store(tournament.store_path) as store:
        return Follower(plan).leaderboard(store)


def test_a_terminal_table_is_inert_and_aligned(awkward):
    text = terminal_text(awkward)
    table = text.splitlines()[3 : 5 + len(AWKWARD)]
    assert "\x1b" not in text
    assert " 007 " in text
    assert len({wcswidth(line) for line in table}) == 1
    assert "Too close to call: " in text


def test_markdown_shows_each_name_as_text_in_one_cell(awkward):
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").enable("table").parse(markdown(awkward))
    spans = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for span in spans for child in span} <= {"text", "code_inline"}
    cells = {"".join(child.content for child in span) for span in spans}
    assert {name for name in AWKWARD if name.isprintable()} | {"# <b>", "\\x1b[31mred\\n"} <= cells


def test_csv_holds_no_formula_and_json_keeps_names_whole(awkward):
    rows = list(csv.DictReader(io.StringIO(csv_text(awkward))))
    assert {"'=SUM(A1)", "日本語😀"} <= {row["bot"] for row in rows}
    assert {row["variant"] for row in rows} == {"", "'+v|"}
    assert json_text(awkward).isascii()
    assert {row["bot"] for row in json.loads(json_text(awkward))["overall"]} == set(AWKWARD)


@pytest.mark.parametrize("links", [True, False])
def test_publishing_bit_by_bit_gives_what_publishing_once_does(tmp_path, monkeypatch, links):
    if not links:
        monkeypatch.setattr(os, "link", lambda *_: os.close(-1))
    tournament = tournament_of(tmp_path, "abc", games=4, deals="paired")
    publisher = Publisher(fill_store(tournament, limit=0), tmp_path / "bits")
    for start, limit in [(0, 0), (0, 2), (2, 2), (2, 6), (6, 10), (10, None)]:
        plan = fill_store(tournament, start=start, limit=limit)
        with read_store(tournament.store_path) as store:
            board = publisher.publish(store)
            lines = gzip.decompress(
                (tmp_path / "bits" / "games.jsonl.gz").read_bytes()
            ).splitlines()
            assert [json.loads(line)["game"] for line in lines] == [
                each.game.game for each in store.games()
            ]
    publisher.close()
    assert not list((tmp_path / "bits").glob(".games*"))
    with read_store(tournament.store_path) as store:
        assert msgspec.to_builtins(Follower(plan).leaderboard(store)) == msgspec.to_builtins(board)


def test_a_follower_reads_each_game_once_and_notices_a_void(tmp_path):
    tournament = tournament_of(tmp_path, "ab", games=4)
    follower = Follower(fill_store(tournament))
    with write_store(tournament.store_path) as store:
        first, *_ = follower.new_games(store)
        assert (list(follower.new_games(store)), follower.go_on(follower.plan, store)) == ([], True)
        store.void([first.game.game], "reason")
        assert not follower.go_on(follower.plan, store)


def test_long_names_are_cut_to_fit_a_terminal(tmp_path):
    tournament = tournament_of(tmp_path, ["水" * 60, "short"])
    plan = fill_store(tournament)
    with read_store(tournament.store_path) as store:
        text = terminal_text(Follower(plan).leaderboard(store), columns=100)
    assert max(map(wcswidth, text.splitlines())) <= 100
    assert "水..." in text


def test_names_that_differ_look_different_in_a_terminal(tmp_path):
    tournament = tournament_of(tmp_path, ["水" * 63 + "甲", "水" * 63 + "乙"])
    plan = fill_store(tournament)
    with read_store(tournament.store_path) as store:
        text = terminal_text(Follower(plan).leaderboard(store), columns=100)
    table = [line for line in text.splitlines() if not line.startswith("Too close")]
    assert max(map(wcswidth, table)) <= 100
    assert {"甲", "乙"} <= set("".join(table))
    assert "ms: the median reply time / the 99th percentile" in text
