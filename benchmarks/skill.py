"""Measures how often skill's 95% interval covers the truth, in tournaments of real games."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from arena.analysis.luck import luck_by_seat
from arena.rules import PRESETS
from arena.stats.ratings import WHOLE_GAME, DealResult, Ratings, fit_ratings, fit_skill
from benchmarks.recording import Player, record
from sample_bots import greedy, planner, random_bot

_GAMES, _TOURNAMENTS = 300, 200
_FIELDS = {
    "close bots": ("planner", "careless planner", "greedy", "careless greedy"),
    "with random": ("planner", "greedy", "careless greedy", "random"),
    "a lopsided pair": ("planner", "random"),
}
_Pools = Mapping[frozenset[str], Sequence[DealResult]]


def _played() -> _Pools:
    """Play many games between each pair of bots, and return them with their luck."""
    dice, rules = random.Random(0), PRESETS["short"]

    def mixed(mostly: Player, sometimes: Player, share: float) -> Player:
        return lambda view: (sometimes if dice.random() < share else mostly)(view)

    bots: dict[str, Player] = {
        "planner": planner.choose,
        "careless planner": mixed(planner.choose, greedy.choose, 0.2),
        "greedy": greedy.choose,
        "careless greedy": mixed(greedy.choose, random_bot.choose, 0.1),
        "random": random_bot.choose,
    }

    def play(seats: tuple[str, ...], number: int) -> DealResult:
        game = record([bots[name] for name in seats], rules, f"{seats} {number}")
        shares = tuple(round(WHOLE_GAME * share) for share in game.shares)
        return DealResult(seats, shares, luck_by_seat(rules, game.key, game.moves))

    return {
        frozenset(pair): [
            play(pair[:: 1 if number % 2 else -1], number) for number in range(_GAMES)
        ]
        for pair in itertools.combinations(bots, 2)
    }


def _scored(ratings: Ratings, truth: Ratings) -> tuple[float, ...]:
    """Return the share of intervals that cover the truth, their length, and the squared error."""
    errors = ratings.values - truth.values
    down, up = np.transpose([ratings.interval(bot) for bot in ratings.index])
    hits = (-up <= errors) & (errors <= down)
    return hits.mean(), (up + down).mean(), np.square(errors).mean()


def skill() -> Iterator[tuple[str, str]]:
    """Compare skill with the plain rating. The truth for each is its own fit to all the games."""
    pools, dice = _played(), random.Random(1)
    fits: list[Callable[..., Ratings]] = [fit_skill, fit_ratings]
    for (title, bots), games in itertools.product(_FIELDS.items(), (4, 20, 100)):
        tables = [pool for pair, pool in pools.items() if pair.issubset(bots)]
        truths = [fit(bots, Counter(itertools.chain(*tables))) for fit in fits]
        scores = []
        for _ in range(_TOURNAMENTS):
            drawn = Counter(game for pool in tables for game in dice.choices(pool, k=games))
            scores.append([_scored(f(bots, drawn), t) for f, t in zip(fits, truths, strict=True)])
        (hits, length, error), (plain_hits, plain_length, plain_error) = np.mean(scores, axis=0)
        yield (
            f"{title}, {games} games a table",
            f"covers {hits:.1%}, and the rating {plain_hits:.1%}. Beside that, its interval is "
            f"{length / plain_length:.2f} and its squared error {error / plain_error:.2f}",
        )
