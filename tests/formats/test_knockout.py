"""Brackets of every size, with draws and absences."""

import random
from collections import Counter

import pytest

from arena.formats import new_format
from arena.formats.knockout import MOST_DRAWS
from arena.formats.plan import Plan, VariantPlan
from arena.rules import PRESETS
from tests.support.simulated import due_games


def knockout(size, best_of=5, variants=("short",)):
    seeding = tuple(f"seed {number:02}" for number in range(1, size + 1))
    return new_format(
        Plan(
            name="",
            deals="independent",
            bots=seeding,
            variants={
                name: VariantPlan(rules=PRESETS[name], games=0, tables=None) for name in variants
            },
            format_name="knockout",
            seeding=seeding,
            best_of=best_of,
        )
    )


def play_out(format, winners_of, dice):
    due, played = due_games(format), []
    while due:
        game = due.pop(dice.randrange(len(due)))
        assert format.includes(game) and not format.is_finished
        seats = format.deal("seed", game, 0).seats
        played.append((game, seats))
        for variant, members, numbers in format.record(game, winners_of(seats)):
            due += [type(game)(variant, members, number) for number in numbers]
        assert sorted(due) == sorted(due_games(format))
    assert format.is_finished and format.games_played == format.games_planned == len(played)
    assert all(format.includes(game) for game, _ in played)
    return played


@pytest.mark.parametrize("size", range(2, 65))
def test_a_bracket_always_has_one_winner(size):
    dice, format = random.Random(size), knockout(size, variants=("short", "classic"))
    absent = {bot for bot in format.plan.bots if dice.random() < 0.3}

    def winners_of(seats):
        here = tuple(seat for seat, bot in enumerate(seats) if bot not in absent)
        return dice.choice([(0,), (1,), (0, 1)]) if len(here) == 2 else here

    played = play_out(format, winners_of, dice)
    ranks, matches = format.rank({}), [each for each in format.matches if not each.is_bye]
    assert list(ranks.values())[:5] == [1, 2, 3, 4, 5][:size]
    assert next(iter(ranks)) == matches[-1].winner
    assert matches[-1].winner not in absent or len(absent) == size
    assert len(matches) == size - 1 + (size >= 4) == len({game.members for game, _ in played})
    byes = {each.winner for each in format.matches if each.is_bye}
    assert byes == set(format.plan.seeding[: 2**format.stages - size])
    losses = Counter(bot for each in matches for bot in each.bots if bot != each.winner)
    assert all(losses[bot] == (rank > 1) + (rank == 4) for bot, rank in ranks.items())
    for game, seats in played:
        assert seats == (game.members[::-1] if game.number % 2 else game.members)


@pytest.mark.parametrize("size", [4, 6, 13, 32])
def test_the_best_seeds_meet_last(size):
    format = knockout(size)
    play_out(format, lambda seats: (seats.index(min(seats)),), random.Random(0))
    ranks = format.rank({})
    assert list(ranks) == list(format.plan.seeding)
    assert [ranks[bot] for bot in format.plan.seeding[4:8]] == [5] * min(4, size - 4)


def test_a_drawn_game_counts_for_nobody_and_endless_draws_go_to_the_leader_or_the_better_seed():
    level, behind = knockout(2, best_of=3), knockout(2, best_of=3)
    assert len(play_out(level, lambda _: (0, 1), random.Random(0))) == MOST_DRAWS
    results = iter([(1,)])
    play_out(behind, lambda _: next(results, (0, 1)), random.Random(0))
    assert [each.matches[0].winner for each in (level, behind)] == ["seed 01", "seed 02"]


def test_a_game_out_of_turn_does_not_count():
    format = knockout(4)
    first = due_games(format)[0]
    for game in (first._replace(number=1), first._replace(members=("seed 01", "seed 02"))):
        assert not format.includes(game) and format.record(game, (0,)) == []
    assert format.games_played == 0
