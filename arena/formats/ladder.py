"""The ladder format gives each new version of a bot a quota of games.

Those games "place" the version, that is, they establish its rating. Rivals are chosen to make the
games informative. When the ladder closes, every bot plays a fresh set of closing games. A pairing
is the set of bots that meet in a game. An "entry" records that bots came, went or changed version.
The pairings follow from the entries and games, in the order in which they became public, so `arena
verify` can work them out again. For the same reason, pairings are chosen with only arithmetic that
gives the same result on every machine.
"""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest

from arena.formats.deals import Members, Scheduled, seating
from arena.formats.interface import Entry, RoundFormat, Series
from arena.formats.plan import Plan

# How many pairings are scheduled ahead for a version, so that one slow rival does not hold that
# version up.
_PAIRINGS_AHEAD = 3
_EVEN_WITHIN = 350  # the gap in rating at which a game is half as informative as an even one
# The value of even the most uneven game, so that no bot is starved of games.
_LEAST_INFORMATION = 0.2
# Step sizes of the rough Elo-like rating that pairs bots, which moves less with each game.
_FIRST_STEP, _LEAST_STEP = 1400, 16


class Ladder(RoundFormat):
    """An open-ended schedule that grows as bots enter and as games become public.

    `record` only marks a game as played. New games are scheduled by `enter` and `follow`.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        # Like `present`, but including the bots that are away.
        self._last_versions: dict[str, str] = {}
        self._pairings_made = 0
        # The number of each pairing's next game.
        self._numbers: Counter[tuple[str, Members]] = Counter()
        # A copy of `_numbers` from when the ladder closed, or None while it is open.
        self._before_closing: Counter[tuple[str, Members]] | None = None
        self._unplayed: dict[Scheduled, None] = {}  # used as an ordered set
        # Public games, by variant, bot and version.
        self._placed_by: Counter[tuple[str, str, str]] = Counter()
        # These three are keyed by variant and bot.
        self._upcoming: dict[tuple[str, str], set[Scheduled]] = defaultdict(set)
        self._last_pairing: Counter[tuple[str, str]] = Counter()
        self._rough_ratings: dict[tuple[str, str], float] = defaultdict(float)

    @property
    def is_closing(self) -> bool:
        """Whether the ladder has closed, so that only its closing games count."""
        return self._before_closing is not None

    def is_closing_game(self, game: Scheduled) -> bool:
        before = self._before_closing
        return before is not None and game.number >= before[game.variant, game.members]

    def can_replay(self, game: Scheduled) -> bool:
        """Return whether a game can be played again. After closing, only closing games can."""
        return not self.is_closing or self.is_closing_game(game)

    def describe(self) -> str:
        state = "A closed" if self.plan.closed else "An open"
        return f"{state} ladder, whose pairings follow the rule."

    def is_placing(self, bot: str) -> bool:
        """Return whether the bot is present, and its version has yet to play its quota."""
        return bot in self.present and any(
            self._games_owed(name, bot) > 0 for name in self.variants
        )

    def is_owed_games(self, bot: str) -> bool:
        """Return whether the bot's last version has yet to play its quota, even if it is away."""
        version = self._last_versions.get(bot)
        return version is not None and any(
            self._placed_by[name, bot, version] < part.games
            for name, part in self.plan.variants.items()
        )

    def _games_owed(self, variant: str, bot: str) -> int:
        return self.plan.variants[variant].games - self._placed_by[variant, bot, self.present[bot]]

    def _can_play(self, game: Scheduled) -> bool:
        return all(bot in self.present for bot in game.members)

    @property
    def games_planned(self) -> int:
        """An estimate, since one game may count towards the quotas of several versions."""
        planned = self.games_played + sum(1 for _ in self.due())
        for variant, rules in self.variants.items():
            if not self.is_closing and len(self.present) >= rules.players:
                owed = (
                    self._games_owed(variant, bot) - self._ahead(variant, bot)
                    for bot in self.present
                )
                planned += math.ceil(sum(max(0, each) for each in owed) / rules.players)
        return planned

    @property
    def is_finished(self) -> bool:
        return self.plan.ended_early or (self.is_closing and not self._unplayed)

    def due(self) -> Iterator[Series]:
        """Yield the games whose bots are all present.

        The other games wait, so a bot cannot get rid of a scheduled game by going away.
        """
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
            self._schedule(variant, sorted(self.present))

    def follow(
        self, game: Scheduled, versions: Sequence[str | None] | None, winners: Collection[int]
    ) -> None:
        """Update the rough ratings with a public game, and schedule more games for its bots.

        The replay of a voided game is ignored, since the voided game was already followed.
        """
        variant, members = game.variant, game.members
        if self.is_closing or game not in self._upcoming.get((variant, members[0]), ()):
            return
        seats, ratings = seating(*game), self._rough_ratings
        total = sum(int(ratings[variant, bot]) for bot in seats)
        for seat, (bot, version) in enumerate(zip_longest(seats, versions or ())):
            self._upcoming[variant, bot].remove(game)
            self._placed_by[variant, bot, version or ""] += 1
            own = int(ratings[variant, bot])
            lead = own - (total - own) / (len(seats) - 1)
            expected = (1 + lead / math.sqrt(lead * lead + _EVEN_WITHIN**2)) / len(seats)
            step = _FIRST_STEP / (4 + self._placed_by[variant, bot, version or ""])
            share = 1 / len(winners) if seat in winners else 0
            ratings[variant, bot] += max(_LEAST_STEP, step) * (share - expected)
        self._schedule(variant, [bot for bot in members if bot in self.present])

    def _ahead(self, variant: str, bot: str) -> int:
        """Return how many of the bot's upcoming games have all their bots present."""
        return sum(map(self._can_play, self._upcoming[variant, bot]))

    def _schedule(self, variant: str, bots: list[str]) -> None:
        """Add pairings, one for each bot in turn, until none of `bots` needs more.

        A bot needs more while its playable upcoming games are fewer than both the rest of its quota
        and `_PAIRINGS_AHEAD` pairings.
        """
        seats = self.variants[variant].players

        def needs_pairing(bot: str) -> bool:
            owed = self._games_owed(variant, bot)
            return owed > 0 and self._ahead(variant, bot) < min(owed, _PAIRINGS_AHEAD * seats)

        if self.is_closing or len(self.present) < seats:
            return
        while bots := list(filter(needs_pairing, bots)):
            for bot in filter(needs_pairing, bots):
                self._add_pairing(variant, [bot, *self._rivals(variant, bot, seats - 1)])

    def _rivals(self, variant: str, bot: str, count: int) -> list[str]:
        """Choose rivals for a bot, preferring close ratings and bots that have waited longest."""

        def priority(rival: str) -> tuple[float, str]:
            gap = self._rough_ratings[variant, bot] - self._rough_ratings[variant, rival]
            information = max(_LEAST_INFORMATION, _EVEN_WITHIN**2 / (gap * gap + _EVEN_WITHIN**2))
            if self._games_owed(variant, rival) > len(self._upcoming[variant, rival]):
                information *= 4  # the game counts towards that rival's quota too
            met = self._numbers[variant, (min(bot, rival), max(bot, rival))]
            rested = 1 + self._pairings_made - self._last_pairing[variant, rival]
            return information * rested / (1 + (met > 0)), rival

        return heapq.nlargest(count, (each for each in self.present if each != bot), key=priority)

    def _add_pairing(self, variant: str, bots: list[str]) -> None:
        """Schedule one game for each rotation of the bots' seats."""
        members = tuple(sorted(bots))
        first = self._numbers[variant, members]
        games = [Scheduled(variant, members, first + each) for each in range(len(members))]
        self._numbers[variant, members] += len(games)
        self._unplayed |= dict.fromkeys(games)
        self._pairings_made += 1
        for bot in members:
            self._upcoming[variant, bot].update(games)
            self._last_pairing[variant, bot] = self._pairings_made

    def _close(self, bots: list[str]) -> None:
        """Schedule the closing games: a new quota for each bot.

        Rivals are chosen without regard to earlier results.
        """
        self._before_closing, self._unplayed = self._numbers.copy(), {}
        generator = random.Random(0)  # only its method `random` is the same in every Python version
        for variant, part in self.plan.variants.items():
            games = dict.fromkeys(bots, 0)
            met: Counter[tuple[str, str]] = Counter()
            while len(bots) >= part.rules.players and min(games.values()) < part.games:
                pairing: list[str] = []
                while len(pairing) < part.rules.players:
                    choices = (
                        (
                            games[bot],
                            sum(met[bot, other] for other in pairing),
                            generator.random(),
                            bot,
                        )
                        for bot in bots
                        if bot not in pairing
                    )
                    pairing.append(min(choices)[-1])
                for bot in pairing:
                    games[bot] += len(pairing)
                    met.update((bot, other) for other in pairing)
                self._add_pairing(variant, pairing)
