"""Measures the quality of luck, chances and mistakes, on deals that the training never saw."""

import importlib
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from arena.analysis.luck import chart, luck_by_seat
from arena.analysis.mistakes import mistakes_of
from arena.rules import custom_rules
from arena.stats.ratings import luck_taken
from benchmarks.opponents import OPPONENTS
from benchmarks.planted import PLANTED, hoarder, quitter
from benchmarks.recording import Player, Recorded, record
from benchmarks.strength import Match
from sample_bots import MODULES

Rows = Iterator[tuple[str, str]]

SAMPLES = {name: importlib.import_module(path).choose for name, path in MODULES.items()}
BOTS: dict[str, Player] = {**SAMPLES, **OPPONENTS, "hoarder": hoarder}
BOTS["quitter"] = quitter(SAMPLES["greedy"])

MATCHES = [
    Match("champion", "champion", "classic", 2, 300),
    Match("planner", "planner", "classic", 2, 400),
    Match("greedy", "greedy", "classic", 2, 300),
    Match("planner", "planner", "short", 2, 200),
    Match("planner", "planner", "junior-1", 2, 300),
    Match("planner", "planner", "junior-2", 2, 300),
    Match("planner", "planner", "junior-96", 2, 300),
    Match("planner", "planner", "short", 4, 300),
    Match("planner", "planner", "classic", 4, 300),
    Match("planner", "planner", "classic", 5, 300),
    Match("champion", "planner", "classic", 2, 100),
    Match("planner", "greedy", "classic", 2, 160),
    Match("greedy", "random", "classic", 2, 600),
    Match("hoarder", "greedy", "short", 2, 200),
    Match("quitter", "greedy", "short", 2, 600),
]
MASTER = Match("master", "champion", "classic", 2, 1000)


@cache
def games_of(match: Match) -> list[Recorded]:
    """Play a match. Each game has a deal of its own, and the bot takes each seat in turn."""
    rules = custom_rules(match.preset, match.preset, players=match.seats)
    bot, rival, seats = BOTS[match.bot], BOTS[match.rival], range(match.seats)
    return [
        record([bot if seat == n % match.seats else rival for seat in seats], rules, f"deal {n}")
        for n in range(match.games)
    ]


def _mean(values: Sequence[float]) -> str:
    error = statistics.stdev(values) / len(values) ** 0.5
    return f"{statistics.fmean(values):.3f} ± {1.96 * error:.3f}"


def _title(match: Match) -> str:
    return f"{match.bot} v {match.rival}, {match.preset}, {match.seats} seats, {match.games} games"


def _luck_in(match: Match) -> tuple[str, str]:
    """Return a row that says how much of the variance in the bot's score its luck explains."""
    games, start = games_of(match), time.process_time()
    lucks = np.array([luck_by_seat(game.rules, game.key, game.moves) for game in games])
    ms = (time.process_time() - start) / len(games) * 1000
    numbers = np.arange(len(games))[:, None]
    bot_first = numbers, (numbers + np.arange(match.seats)) % match.seats
    results, lucks = np.array([game.shares for game in games])[bot_first], lucks[bot_first]
    shares, luck = results[:, 0], lucks[:, 0]
    before, after = shares.var(), (shares - luck).var()
    in_skill = (shares - lucks @ luck_taken(results.mean(axis=0, keepdims=True))[0, 0]).var()
    return _title(match), (
        f"score {_mean(shares.tolist())}, adjusted {_mean((shares - luck).tolist())}, "
        f"luck {_mean(luck.tolist())}; variance {before:.4f} to {after:.4f}, "
        f"cut {before / after:.1f} times, and {before / in_skill:.2f} in skill; {ms:.0f} ms a game"
    )


def _calibration(match: Match) -> tuple[str, str]:
    """Return a row with how much more often seats won than predicted, by tenth of the prediction.

    The luck that was still to come has a mean of 0, so taking it out only steadies the figures.
    """
    charts = [np.array(chart(*game[:3])) for game in games_of(match)]
    predicted = np.concatenate([points[:-1, 0] for points in charts]).ravel()
    won = np.concatenate(
        [points[-1, 0] - points[:0:-1, 1].cumsum(axis=0)[::-1] for points in charts]
    ).ravel()
    tenths = np.minimum(predicted * 10, 9).astype(int)
    gaps = np.bincount(tenths, won - predicted) / np.maximum(np.bincount(tenths), 1)
    return "  won less predicted, by tenth", " ".join(f"{100 * gap:+.1f}" for gap in gaps)


def luck() -> Rows:
    """Measure luck and the calibration of chances in each of `MATCHES`."""
    for match in MATCHES:
        yield _luck_in(match)
        if match.bot == match.rival:
            yield _calibration(match)


def master() -> Rows:
    """Measure the same in games of the master against the champion."""
    yield _luck_in(MASTER)
    yield _calibration(MASTER)


def _habits(games: Sequence[Recorded], seats: Sequence[int]) -> str:
    """Describe the mean cost of the given seats' mistakes, and the three costliest kinds."""
    costs = defaultdict[str, float](float)
    for game, seat in zip(games, seats, strict=True):
        for mistake in mistakes_of(seat, game.rules, game.key, game.moves):
            costs[mistake.kind] += mistake.cost / len(games)
    worst = sorted(costs, key=lambda kind: -costs[kind])[:3]
    kinds = ", ".join(f"{kind} {costs[kind]:.2f}" for kind in worst)
    return f"{sum(costs.values()):.2f} a game ({kinds})"


def mistakes() -> Rows:
    """Measure what each sample bot's mistakes cost, and whether planted faults are found."""
    short, games = custom_rules("short", "short"), 6
    played: dict[str, list[tuple[Recorded, int]]] = {name: [] for name in SAMPLES}
    for pair in combinations(SAMPLES, 2):
        for number, game in enumerate(games_of(Match(*pair, "short", 2, games))):
            for place, name in enumerate(pair):
                played[name].append((game, (number + place) % 2))
    for name, own in played.items():
        score = statistics.fmean(game.shares[seat] for game, seat in own)
        yield f"{name}, scoring {score:.0%}", _habits(*zip(*own, strict=True))
    for kind, bot in PLANTED.items():
        planted = [record([bot, SAMPLES["planner"]], short, f"deal {n}") for n in range(games)]
        yield f"master with {kind} planted", _habits(planted, [0] * games)
