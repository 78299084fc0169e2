"""Hypothesis strategies for random variants and the games played under them."""

import random

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from arena.rules import PRESETS, Game, Play, Rules


def seeded(examples):
    """Settings that give the same examples on every run, however loaded the machine."""
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


@st.composite
def custom_variants(draw, max_turns=60):
    """Small decks, so that reshuffles, empty draw piles and every ending are common."""
    style = draw(st.sampled_from(["discard-one", "discard-all", "stacks"]))
    players = draw(st.integers(2, 6))
    top, wilds = draw(st.integers(1, 12)), draw(st.integers(0, 8))
    stock, discard_piles = draw(st.integers(1, 8)), draw(st.integers(1, 4))
    hand = 0 if style == "stacks" else draw(st.integers(1, 6))
    needed = players * (stock + max(hand, discard_piles))
    fewest_copies = max(1, -((wilds - needed) // top))
    return Rules(
        name="random-variant",
        top=top,
        copies=fewest_copies + draw(st.integers(0, 3)),
        wilds=wilds,
        stock=stock,
        hand=hand,
        discard_piles=discard_piles,
        style=style,
        must_play=draw(st.booleans()),
        players=players,
        building_piles=draw(st.integers(1, 5)),
        stock_first=draw(st.booleans()),
        max_turns=draw(st.integers(1, max_turns) | st.just(max_turns)),
    )


def variants():
    """A custom variant, or now and then a preset."""
    presets = st.sampled_from(list(PRESETS.values()))
    return st.integers(0, 7).flatmap(lambda roll: presets if roll == 7 else custom_variants())


def random_play(rules, seed, *, forfeits=True, apply=Game.apply, game=None):
    """Yields one game, the same object each time: as dealt, then after every move or forfeit."""
    rng = random.Random(seed)
    game = game or Game(rules, str(seed).encode())
    eagerness = rng.choice([0.0, 0.7, 1.0, 1.0])
    forfeit_chance = rng.choice([0.0, 0.0, 0.03]) if forfeits else 0.0
    yield game
    while game.outcome is None:
        moves = game.legal_moves()
        plays = [move for move in moves if isinstance(move, Play)]
        if rng.random() < forfeit_chance:
            game.forfeit()
        else:
            apply(game, rng.choice(plays if plays and rng.random() < eagerness else moves))
        yield game


seeds = st.integers(0, 2**32)
