"""The ladder: each version of a bot is placed by some games, against rivals that tell the most.

Its pairings follow from its entries and games in the order in which they became public, so
`arena verify` can work them out again. They use only arithmetic that all machines do alike.
"""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import TYPE_CHECKING

from msgspec import Struct

from arena.formats.deals import Members, Scheduled, seating
from arena.formats.interface import RoundFormat, Series

if TYPE_CHECKING:
    from arena.formats.plan import Plan

_TABLES_AHEAD = 3  # for each version, so that it plays on while one slow rival thinks
_EVEN_WITHIN = 350  # the gap in points at which a game tells half as much
_LEAST_TOLD = 0.2  # by the most uneven game, so that no bot is starved
_FIRST_STEP, _LEAST_STEP = 1400, 16  # of the rough rating, which moves less with each game


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A change in who is on the ladder."""

    after: int  # how many games were public before it, voided ones too
    at: datetime
    versions: dict[str, str | None]  # by bot. None: it is away. "": its hello names none
    closes: bool = False  # then these bots play the closing games, whatever their versions


class Ladder(RoundFormat):
    """`record` only ticks a game off. New games come from `enter` and `follow`."""

    def __init__(self, plan: "Plan") -> None:
        super().__init__(plan)
        self.present: dict[str, str] = {}  # each bot's version
        self._last_versions: dict[str, str] = {}  # the same, with the bots that are away
        self._tables = 0  # how many were ever drawn up
        self._numbers: Counter[tuple[str, Members]] = Counter()  # each pairing's next game
        self._before_closing: Counter[tuple[str, Members]] | None = None
        self._unplayed: dict[Scheduled, None] = {}
        self._placed_by: Counter[tuple[str, str, str]] = Counter()  # variant, bot and version
        # These go by variant and bot.
        self._coming: dict[tuple[str, str], set[Scheduled]] = defaultdict(set)
        self._last_table: Counter[tuple[str, str]] = Counter()
        self._rough_ratings: dict[tuple[str, str], float] = defaultdict(float)

    @property
    def is_closing(self) -> bool:
        return self._before_closing is not None

    def is_closing_game(self, game: Scheduled) -> bool:
        before = self._before_closing
        return before is not None and game.number >= before[game.variant, game.members]

    def is_placing(self, bot: str) -> bool:
        """Whether its present version has yet to play its games."""
        return bot in self.present and any(self._short(name, bot) > 0 for name in self.variants)

    def is_owed_games(self, bot: str) -> bool:
        """Return whether its last version has yet to play its games, even if the bot is away."""
        version = self._last_versions.get(bot)
        return version is not None and any(
            self._placed_by[name, bot, version] < part.games
            for name, part in self.plan.variants.items()
        )

    def _short(self, variant: str, bot: str) -> int:
        return self.plan.variants[variant].games - self._placed_by[variant, bot, self.present[bot]]

    def _can_play(self, game: Scheduled) -> bool:
        return all(bot in self.present for bot in game.members)

    @property
    def games_planned(self) -> int:
        """So far as is known: one game may serve the placing of one version, or of several."""
        planned = self.games_played + sum(1 for _ in self.due())
        for variant, rules in self.variants.items():
            if not self.is_closing and len(self.present) >= rules.players:
                owed = (
                    self._short(variant, bot) - self._ahead(variant, bot) for bot in self.present
                )
                planned += math.ceil(sum(max(0, each) for each in owed) / rules.players)
        return planned

    @property
    def is_finished(self) -> bool:
        return self.plan.ended_early or (self.is_closing and not self._unplayed)

    def due(self) -> Iterator[Series]:
        """A game with a bot that is away waits for it, so that leaving erases none."""
        for game in self._unplayed:
            if self._can_play(game):
                yield Series(game.variant, game.members, range(game.number, game.number + 1))

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]:
        self.games_played += self.includes(game)
        self._unplayed.pop(game, None)
        return ()

    def includes(self, game: Scheduled) -> bool:
        return 0 <= game.number < self._numbers[game.variant, game.members]

    def enter(self, entry: Entry) -> None:
        for bot, version in entry.versions.items():
            if version is None:
                self.present.pop(bot, None)
            else:
                self.present[bot] = self._last_versions[bot] = version
        if entry.closes:
            self._close(sorted(entry.versions))
        for variant in self.variants:
            self._draw_up(variant, sorted(self.present))

    def follow(
        self, game: Scheduled, versions: Sequence[str | None] | None, winners: Collection[int]
    ) -> None:
        """Takes a game as it becomes public. One that was voided is not followed a second time."""
        variant, members = game.variant, game.members
        if self.is_closing or game not in self._coming.get((variant, members[0]), ()):
            return
        seats, ratings = seating(*game), self._rough_ratings
        total = sum(int(ratings[variant, bot]) for bot in seats)
        for seat, (bot, version) in enumerate(zip_longest(seats, versions or ())):
            self._coming[variant, bot].remove(game)
            self._placed_by[variant, bot, version or ""] += 1
            own = int(ratings[variant, bot])
            lead = own - (total - own) / (len(seats) - 1)
            expected = (1 + lead / math.sqrt(lead * lead + _EVEN_WITHIN**2)) / len(seats)
            step = _FIRST_STEP / (4 + self._placed_by[variant, bot, version or ""])
            share = 1 / len(winners) if seat in winners else 0
            ratings[variant, bot] += max(_LEAST_STEP, step) * (share - expected)
        self._draw_up(variant, [bot for bot in members if bot in self.present])

    def _ahead(self, variant: str, bot: str) -> int:
        return sum(map(self._can_play, self._coming[variant, bot]))

    def _draw_up(self, variant: str, bots: list[str]) -> None:
        """Gives each of `bots` that is being placed its next tables, a table at a time."""
        seats = self.variants[variant].players

        def needs_table(bot: str) -> bool:
            short = self._short(variant, bot)
            return short > 0 and self._ahead(variant, bot) < min(short, _TABLES_AHEAD * seats)

        if self.is_closing or len(self.present) < seats:
            return
        while bots := list(filter(needs_table, bots)):
            for bot in filter(needs_table, bots):
                self._add_table(variant, [bot, *self._rivals(variant, bot, seats - 1)])

    def _rivals(self, variant: str, bot: str, count: int) -> list[str]:
        """An even game tells the most, but a rival's worth also grows for as long as it rests."""

        def worth(rival: str) -> tuple[float, str]:
            gap = self._rough_ratings[variant, bot] - self._rough_ratings[variant, rival]
            told = max(_LEAST_TOLD, _EVEN_WITHIN**2 / (gap * gap + _EVEN_WITHIN**2))
            if self._short(variant, rival) > len(self._coming[variant, rival]):
                told *= 4  # the game places that rival too
            met = self._numbers[variant, (min(bot, rival), max(bot, rival))]
            rested = 1 + self._tables - self._last_table[variant, rival]
            return told * rested / (1 + (met > 0)), rival

        return heapq.nlargest(count, (each for each in self.present if each != bot), key=worth)

    def _add_table(self, variant: str, bots: list[str]) -> None:
        """A game for each rotation of the seats."""
        members = tuple(sorted(bots))
        first = self._numbers[variant, members]
        games = [Scheduled(variant, members, first + each) for each in range(len(members))]
        self._numbers[variant, members] += len(games)
        self._unplayed |= dict.fromkeys(games)
        self._tables += 1
        for bot in members:
            self._coming[variant, bot].update(games)
            self._last_table[variant, bot] = self._tables

    def _close(self, bots: list[str]) -> None:
        """Every bot gets its games afresh, against rivals that no result has any say in."""
        self._before_closing, self._unplayed = self._numbers.copy(), {}
        dice = random.Random(0)  # only its `random` is the same in every Python
        for variant, part in self.plan.variants.items():
            games = dict.fromkeys(bots, 0)
            met: Counter[tuple[str, str]] = Counter()
            while len(bots) >= part.rules.players and min(games.values()) < part.games:
                table: list[str] = []
                while len(table) < part.rules.players:
                    choices = (
                        (games[bot], sum(met[bot, other] for other in table), dice.random(), bot)
                        for bot in bots
                        if bot not in table
                    )
                    table.append(min(choices)[-1])
                for bot in table:
                    games[bot] += len(table)
                    met.update((bot, other) for other in table)
                self._add_table(variant, table)
