"""This module keeps the running totals that the pages need beyond the standings.

The size of these totals does not grow with the number of games.
"""

import itertools
import sys
from collections import Counter, defaultdict, deque

from msgspec import Struct

from arena.referee.record import PlayedGame
from arena.standings.tally import share_of
from arena.stats.ratings import WHOLE_GAME

LATEST_GAMES = 50


class Versus(Struct, gc=False):
    """One bot's record against another. A game that a third bot won counts only in `games`."""

    games: int = 0
    wins: int = 0
    draws: int = 0
    losses: int = 0

    @property
    def score(self) -> float | None:
        decided = self.wins + self.draws + self.losses
        return (self.wins + self.draws / 2) / decided if decided else None

    def add(self, won: bool, other_won: bool) -> None:
        self.games += 1
        self.wins += won and not other_won
        self.draws += won and other_won
        self.losses += other_won and not won


class AtSeat(Struct, gc=False):
    """One bot's results from one seat."""

    games: int = 0
    shares: int = 0  # win shares. A sole win is worth `WHOLE_GAME`, and a draw splits that

    @property
    def score(self) -> float | None:
        return self.shares / WHOLE_GAME / self.games if self.games else None


class MarkedFault(Struct, frozen=True, gc=False):
    """A fault (a late, missing, malformed or illegal reply), with its place in the replay."""

    position: int  # how many moves and forfeits come before the referee's response to the fault
    seat: int
    kind: str
    step: int  # the protocol's number for that move, which is what pages and messages show


def marked_faults(game: PlayedGame) -> tuple[MarkedFault, ...]:
    """Return a game's faults, each with its position in the replay.

    A seat that forfeits does so at its last fault. A forfeit takes up a position in the replay but
    has no step number, so it shifts the later positions.
    """
    last = {fault.seat: index for index, fault in enumerate(game.faults)}
    forfeits = [index for seat, index in last.items() if seat in game.forfeits]
    return tuple(
        MarkedFault(each.step + sum(at < index for at in forfeits), each.seat, each.kind, each.step)
        for index, each in enumerate(game.faults)
    )


class GameSummary(Struct, frozen=True, gc=False):
    """The facts about a game that a list of games shows."""

    game: str
    variant: str
    seats: tuple[str, ...]
    winners: tuple[int, ...]
    forfeits: tuple[int, ...]
    absent: tuple[int, ...]
    stock_sizes: tuple[int, ...]
    faults: tuple[MarkedFault, ...]
    versions: tuple[str, ...] = ()

    @staticmethod
    def of(game: PlayedGame) -> "GameSummary":
        seats = tuple(map(sys.intern, game.seats))
        result = (game.winners, game.forfeits, game.absent, game.stock_sizes, marked_faults(game))
        versions = tuple(sys.intern(each or "") for each in game.versions or [""] * len(seats))
        return GameSummary(game.game, sys.intern(game.variant), seats, *result, versions)

    def version_of(self, bot: str) -> str:
        return self.versions[self.seats.index(bot)]

    def is_of(self, bot: str, version: str | None) -> bool:
        """Return whether the bot played this game as `version`. None matches any version."""
        return version in (None, self.version_of(bot))

    def result_of(self, bot: str) -> str:
        """Return the word for how the game ended for this bot."""
        seat = self.seats.index(bot)
        if bot in (winners := {self.seats[at] for at in self.winners}):
            return "Won" if len(winners) == 1 else "Drew"
        if seat in self.absent:
            return "Absent"
        return "Forfeited" if seat in self.forfeits else "Lost"

    def faults_of(self, bot: str) -> list[MarkedFault]:
        return [fault for fault in self.faults if self.seats[fault.seat] == bot]


def _latest_by_bot() -> dict[str, deque[GameSummary]]:
    return defaultdict(lambda: deque(maxlen=LATEST_GAMES))


class PageTotals:
    """The head-to-head records, the results by seat, and each bot's latest games."""

    def __init__(self) -> None:
        self.versus: dict[tuple[str, str], dict[str, Versus]] = defaultdict(dict)  # variant, bot
        self.by_seat: dict[tuple[str, str], list[AtSeat]] = {}  # variant, bot
        self.latest = _latest_by_bot()
        self.latest_with_fault = _latest_by_bot()  # only games in which that bot made a fault
        self.absences: Counter[str] = Counter()  # the games that each bot was out of from the start

    def add(self, game: PlayedGame) -> GameSummary:
        """Count one more game, and return its summary."""
        summary = GameSummary.of(game)
        bots = dict.fromkeys(summary.seats)  # in a comparison, a bot may hold several seats
        for bot in bots:
            self.latest[bot].appendleft(summary)
            if summary.faults_of(bot):
                self.latest_with_fault[bot].appendleft(summary)
        for seat, bot in enumerate(summary.seats):
            self.absences[bot] += seat in game.absent
            if (game.variant, bot) not in self.by_seat:
                self.by_seat[game.variant, bot] = [AtSeat() for _ in game.seats]
            at_seat = self.by_seat[game.variant, bot][seat]
            at_seat.games += 1
            at_seat.shares += share_of(game, seat)
        winners = {summary.seats[seat] for seat in game.winners}
        for bot, other in itertools.permutations(bots, 2):
            record = self.versus[game.variant, bot].setdefault(other, Versus())
            record.add(bot in winners, other in winners)
        return summary

    def between(self, bot: str, other: str, variants: list[str]) -> Versus:
        """Return one bot's record against another, summed over `variants`."""
        total = Versus()
        for variant in variants:
            if record := self.versus[variant, bot].get(other):
                total.games += record.games
                total.wins += record.wins
                total.draws += record.draws
                total.losses += record.losses
        return total
