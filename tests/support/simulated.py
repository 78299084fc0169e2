"""Plays a format with no bots and no cards: each game is one throw of weighted dice."""

import random
from datetime import UTC, datetime, timedelta

from arena.formats.deals import Scheduled
from arena.formats.interface import Entry
from arena.formats.plan import Plan, VariantPlan
from arena.referee.record import PlayedGame
from arena.rules import PRESETS, Ending
from arena.standings.following import tally_of


def due_games(format):
    return [Scheduled(*each[:2], number) for each in format.due() for number in each.numbers]


class SimulatedLadder:
    def __init__(self, strengths, games=20, rules=PRESETS["short"], seed=1):
        """`strengths` has each bot's true rating."""
        part = VariantPlan(rules=rules, games=games, tables=None)
        plan = Plan(
            name="Ladder",
            deals="independent",
            bots=tuple(sorted(strengths)),
            variants={rules.name: part},
            rating_model="pooled",
            format_name="ladder",
        )
        self.tally, self.strengths, self.dice = tally_of(plan), dict(strengths), random.Random(seed)
        self.format, self.played = self.tally.format, []
        self.enter(dict.fromkeys(strengths, "1"))

    @property
    def now(self):
        return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(minutes=self.tally.games)

    def enter(self, versions, closes=False):
        after = self.tally.games
        self.tally.enter(Entry(after=after, at=self.now, versions=versions, closes=closes))

    def upgrade(self, bot, version, strength):
        self.strengths[bot] = strength
        self.enter({bot: version})
        return self.play()

    def close(self):
        self.enter(dict.fromkeys(self.strengths, ""), closes=True)
        return self.play()

    def play(self):
        """Plays what is due, in no particular order. Returns the new games."""
        start = len(self.played)
        while due := due_games(self.format):
            for game in self.dice.sample(due, (len(due) + 1) // 2):
                self._play(game)
        return self.played[start:]

    def _play(self, game):
        seats = self.format.deal("", game, 0).seats
        odds = [10 ** (self.strengths[bot] / 400) for bot in seats]
        self.played.append(game)
        self.tally.add(
            PlayedGame(
                ending=Ending.BLOCKED,
                winners=tuple(self.dice.choices(range(len(seats)), odds)),
                points=0,
                stock_sizes=(),
                absent=(),
                forfeits=(),
                faults=(),
                game="",
                variant=game.variant,
                seats=seats,
                number=game.number,
                attempt=0,
                seed_sha256="",
                key="",
                moves="",
                versions=tuple(self.format.present[bot] for bot in seats),
                finished_at=self.now,
            )
        )

    @property
    def rows(self):
        return {row.bot: row for row in self.tally.standings()[0]}
