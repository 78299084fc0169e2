"""The ladder's pairings and ratings, in seeded simulations."""

import random
from collections import Counter

import numpy as np
import pytest

from arena.rules import custom_rules
from tests.support.simulated import SimulatedLadder, due_games


def field(size, spread=200, seed=1):
    dice = random.Random(seed)
    return {f"bot {number:03}": dice.gauss(1500, spread) for number in range(size)}


def appearances(games):
    return Counter(bot for game in games for bot in game.members)


@pytest.mark.slow
def test_a_tenth_of_a_round_robins_games_ranks_a_hundred_bots():
    strengths = field(100)
    ladder = SimulatedLadder(strengths, games=180)
    assert len(ladder.play()) <= 4950 * 20 // 10
    true_order = sorted(strengths, key=strengths.get, reverse=True)
    rows = ladder.rows
    ranks = [rows[bot].rank for bot in true_order]
    assert np.corrcoef(ranks, range(100))[0, 1] >= 0.95


@pytest.mark.parametrize("seats", [2, 4])
def test_every_version_gets_its_games_and_no_bot_many_more(seats):
    ladder = SimulatedLadder(field(30), rules=custom_rules("table", "short", players=seats))
    assert all(row.provisional for row in ladder.rows.values())
    counts = appearances(ladder.play()).values()
    assert 20 <= min(counts) <= max(counts) <= 32
    assert not any(row.provisional for row in ladder.rows.values())


def test_rivals_are_near_in_strength_and_none_is_starved_or_flooded():
    strengths = {f"bot {number:02}": 100 * number for number in range(20)}
    ladder = SimulatedLadder(strengths, games=40)
    ladder.play()
    games = [game for name in range(2, 40) for game in ladder.upgrade("bot 15", str(name), 1500)]
    counts = appearances(games)
    assert counts.pop("bot 15") == len(games) == 38 * 40
    assert len(counts) == 19 and max(counts.values()) <= 6 * min(counts.values())
    assert counts["bot 14"] + counts["bot 16"] > 2 * (counts["bot 00"] + counts["bot 01"])


def test_a_mended_bot_is_rated_by_its_new_games_and_moves_nobody_else():
    ladder = SimulatedLadder(field(12, spread=100) | {"mended": 500}, games=100)
    ladder.play()
    before = ladder.rows
    ladder.upgrade("mended", "2", 1900)
    after = ladder.rows
    assert (before["mended"].rank, after["mended"].rank) == (13, 1)
    assert (after["mended"].version, after["mended"].games) == ("2", 100)
    moves = [after[bot].rating - before[bot].rating for bot in before if bot != "mended"]
    assert abs(np.mean(moves)) < 5
    old, new = ladder.tally.versions["mended"].values()
    assert (new.compared_with(old), old.compared_with(new), new.compared_with(new)) == (1, -1, 0)
    assert [point.version for point in ladder.tally.chart_of("mended")] == ["1", "2"]


@pytest.mark.slow
def test_the_scale_holds_while_all_the_other_bots_improve():
    ladder = SimulatedLadder(field(10, spread=50) | {"steady": 1500}, games=100)
    ladder.play()
    before = ladder.rows["steady"].rating
    for version in range(2, 6):
        for bot in field(10):
            ladder.upgrade(bot, str(version), ladder.strengths[bot] + 75)
    assert abs(ladder.rows["steady"].rating - before) < 75  # while the field gained 300


@pytest.mark.slow
def test_intervals_cover_the_true_gaps_between_versions_and_their_field():
    ladder, dice, covered = SimulatedLadder(field(15, spread=100)), random.Random(2), []
    ladder.play()
    for version in range(2, 302):
        bot = dice.choice(list(ladder.strengths))
        ladder.upgrade(bot, str(version), dice.gauss(1500, 100))
        rows = ladder.rows
        level = np.mean([row.rating - ladder.strengths[row.bot] for row in rows.values()])
        covered.append(
            rows[bot].rating_low <= ladder.strengths[bot] + level <= rows[bot].rating_high
        )
    assert np.mean(covered) >= 0.92
    assert max(len(ladder.tally.chart_of(bot)) for bot in ladder.strengths) <= 65


def test_earlier_content_resumes_its_record_and_gets_no_second_try():
    ladder = SimulatedLadder(field(8))
    ladder.play()
    first = ladder.rows["bot 000"]
    ladder.upgrade("bot 000", "2", 900)
    assert ladder.upgrade("bot 000", "1", 1500) == []
    again = ladder.rows["bot 000"]
    assert (again.version, again.games, again.wins) == ("1", first.games, first.wins)
    assert again.rating == first.rating


def test_a_rival_that_leaves_is_replaced_and_its_games_wait_for_it():
    ladder = SimulatedLadder(field(5))
    waiting = [game for game in due_games(ladder.format) if "bot 000" in game.members]
    ladder.enter({"bot 000": None})
    counts = appearances(ladder.play())
    assert "bot 000" not in counts and min(counts.values()) >= 20
    ladder.enter({"bot 000": "1"})
    assert waiting and set(waiting) <= set(ladder.play())


@pytest.mark.parametrize("size", [2, 3, 7, 40])
def test_closing_gives_each_bot_fresh_games_which_alone_make_the_table(size):
    ladder = SimulatedLadder(field(size), games=10)
    ladder.play()
    ladder.upgrade("bot 000", "2", 1500)
    games = ladder.close()
    assert ladder.format.is_finished
    assert {row.bot: row.games for row in ladder.rows.values()} == appearances(games)
    assert sorted(appearances(games).values())[: size - 1] == [10] * (size - 1)
    reached = {"bot 000"}
    for _ in range(size):
        reached = reached.union(*(game.members for game in games if reached & {*game.members}))
    assert len(reached) == size
