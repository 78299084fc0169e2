"""Tables, seats and deals."""

import hashlib
import hmac
import itertools
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.formats.deals import deal, seating
from arena.formats.pairings import _Design, select_pairings
from tests.support.strategies import seeded


def names(count):
    return tuple(f"bot {number:03}" for number in range(count))


def spread(counts, keys):
    return max(counts[key] for key in keys) - min(counts[key] for key in keys)


@seeded(25)
@given(st.integers(7, 12), st.integers(3, 6), st.floats(0, 1))
def test_selected_tables_differ_and_seat_bots_equally(count, seats, part):
    bots = names(count)
    wanted = max(1, int(part * min(60, math.comb(count, seats) - 1)))
    tables = select_pairings(bots, seats, wanted)
    assert len(set(tables)) == wanted
    assert all(len(set(table)) == seats for table in tables)
    assert spread(Counter(itertools.chain(*tables)), bots) <= 1


@pytest.mark.parametrize(
    ("count", "seats", "tables", "most"),
    [(7, 3, 7, 0), (13, 4, 13, 0), (10, 4, 200, 1), (30, 4, 200, 2)],
)
def test_pairs_meet_evenly(count, seats, tables, most):
    chosen = select_pairings(names(count), seats, tables)
    met = Counter(pair for table in chosen for pair in itertools.combinations(table, 2))
    assert spread(met, list(itertools.combinations(names(count), 2))) <= most


@pytest.mark.parametrize(("count", "seats", "tables"), [(30, 6, 50_001), (18, 6, 18_500)])
@pytest.mark.slow
def test_a_large_selection_is_as_even_and_is_not_chosen_one_by_one(
    count, seats, tables, monkeypatch
):
    singles, choose = [], _Design.next_pairing
    monkeypatch.setattr(_Design, "next_pairing", lambda *a: singles.append(1) or choose(*a))
    bots, played = names(count), select_pairings(names(count), seats, 7)
    chosen = select_pairings(bots, seats, tables, played)
    met = Counter(pair for table in chosen for pair in itertools.combinations(table, 2))
    assert len(set(chosen)) == tables and set(played) <= set(chosen)
    assert spread(Counter(itertools.chain(*chosen)), bots) <= 1
    assert spread(met, list(itertools.combinations(bots, 2))) <= min(met.values()) / 50
    assert len(singles) < 100


def test_played_tables_stay_and_a_newcomer_gets_its_share():
    played = select_pairings(names(10), 4, 20)
    tables = select_pairings(names(11), 4, 20, played)
    added = set(tables) - set(played)
    assert set(played) <= set(tables)
    assert len(added) == 8
    assert all("bot 010" in table for table in added)


@pytest.mark.parametrize("size", range(2, 7))
def test_each_block_gives_each_bot_each_seat_and_blocks_vary_the_order(size):
    members, blocks = names(size), math.factorial(size - 1)
    games = [seating("v", members, number) for number in range(size * blocks)]
    for start in range(0, len(games), size):
        for seat in range(size):
            assert {seats[seat] for seats in games[start : start + size]} == set(members)
    assert len(set(games)) == math.factorial(size)


def test_the_second_block_feeds_new_neighbours():
    first, second = (seating("v", names(4), number) for number in (0, 4))
    fed = [set(itertools.pairwise((*order, order[0]))) for order in (first, second)]
    assert not fed[0] & fed[1]


def test_a_deal_follows_the_published_recipe():
    dealt = deal("s", "short", ("a", "é"), 3, 1, paired=False)
    tail = "5:short,1:a,2:é,1:3,1:1,".encode()
    assert dealt.key == hmac.digest(b"s", b"3:key," + tail, hashlib.sha256)
    assert dealt.game == hmac.digest(b"s", b"2:id," + tail, hashlib.sha256).hex()[:16]


def test_only_the_rotations_of_a_paired_deal_share_cards():
    paired = [deal("s", "v", names(3), number, 0, paired=True) for number in range(6)]
    assert sorted(Counter(each.key for each in paired).values()) == [3, 3]
    assert len({each.game for each in paired}) == 6
    independent = {
        deal(seed, variant, names(2), number, attempt, paired=False).key
        for seed, variant, number, attempt in itertools.product("st", "vw", (0, 1), (0, 1))
    }
    assert len(independent) == 16
