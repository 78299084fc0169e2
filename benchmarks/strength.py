"""Prints how the sample bots fare against each other: python -m benchmarks.strength --help

One seat has the bot and every other seat its rival. Each deal is played once from each seat.
"""

import importlib
import math
import statistics
import time
from typing import NamedTuple

import click
from tabulate import tabulate

from arena.rules import PRESETS, custom_rules
from arena.sdk import Bot, Choice, View, play_game
from benchmarks.opponents import OPPONENTS
from sample_bots import MODULES

BOTS = {name: importlib.import_module(path).choose for name, path in MODULES.items()} | OPPONENTS


class Match(NamedTuple):
    """A number of games of a bot against copies of one rival."""

    bot: str
    rival: str
    preset: str
    seats: int
    games: int


MATCHES = [
    Match("greedy", "random", "classic", 2, 200),
    Match("planner", "greedy", "classic", 2, 200),
    Match("champion", "greedy", "classic", 2, 2000),
    Match("champion", "planner", "classic", 2, 2000),
    Match("champion", "blocker", "classic", 2, 200),
    Match("champion", "racer", "classic", 2, 200),
    Match("champion", "planner", "classic", 4, 200),
    Match("champion", "planner", "short", 2, 200),
    Match("champion", "planner", "junior-2", 2, 600),
    Match("champion", "planner", "junior-1", 2, 600),
]
HEADERS = ["bot", "rival", "preset", "seats", "games", "score", "95% interval", "mean ms", "max ms"]


class Timed:
    """A bot that notes the CPU time of each request."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self.ms: list[float] = []

    def __call__(self, view: View) -> Choice:
        start = time.process_time()
        choice = self._bot(view)
        self.ms.append((time.process_time() - start) * 1000)
        return choice


class Result(NamedTuple):
    """The result of a match, and the CPU time of each of the bot's requests."""

    match: Match
    score: float  # the bot's mean share of a game
    ms: list[float]

    def row(self) -> list[str]:
        low, high = wilson_interval(self.score, self.match.games)
        return [
            *map(str, self.match),
            f"{self.score:.1%}",
            f"{low:.1%} to {high:.1%}",
            f"{statistics.fmean(self.ms):.2f}",
            f"{max(self.ms):.1f}",
        ]


def play(match: Match, seed: str) -> Result:
    rules = custom_rules(match.preset, match.preset, players=match.seats)
    bot, seats = Timed(BOTS[match.bot]), range(match.seats)
    shares = []
    for deal in range(math.ceil(match.games / match.seats)):
        for own in seats:
            table = [bot if seat == own else BOTS[match.rival] for seat in seats]
            winners = play_game(table, rules, seed=f"{seed} {deal}").winners
            shares.append((own in winners) / len(winners))
    return Result(match._replace(games=len(shares)), statistics.fmean(shares), bot.ms)


def wilson_interval(score: float, games: int) -> tuple[float, float]:
    """Return Wilson's 95% interval, which keeps a width when a bot wins every game."""
    pull = 1.96**2 / games
    middle = score + pull / 2
    reach = math.sqrt(pull * score * (1 - score) + pull**2 / 4)
    return max(0, middle - reach) / (1 + pull), (middle + reach) / (1 + pull)


_BOT = click.Choice([*BOTS])


@click.command(help=__doc__)
@click.option(
    "--match",
    "chosen",
    type=(_BOT, _BOT, click.Choice([*PRESETS]), click.IntRange(2, 6), click.IntRange(1)),
    metavar="BOT RIVAL PRESET SEATS GAMES",
    multiple=True,
    help="Play this match, and not the usual ones.",
)
@click.option("--seed", default="strength", show_default=True)
def main(chosen: tuple[tuple[str, str, str, int, int], ...], seed: str) -> None:
    rows = []
    for match in [Match(*each) for each in chosen] or MATCHES:
        rows.append(play(match, seed).row())
        click.echo("  ".join(rows[-1]), err=True)
    click.echo(tabulate(rows, HEADERS, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
