"""Computes a ladder's standings, in which each version of a bot is rated separately.

When the ladder closes, every bot plays a fresh set of "closing games". From then on only those
count, and they are rated like any other round.

In this module a "part" is a variant's name, or `OVERALL` for all variants together. An "entry"
records that bots came, went or changed version. A "fit" computes all the ratings from the results.
A bot's "skill" is its rating once the estimated luck of the cards is taken out of its results.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from arena.formats.interface import Entry
from arena.formats.ladder import Ladder
from arena.formats.plan import Plan
from arena.referee.record import PlayedGame, Void
from arena.standings.model import Row
from arena.standings.tally import OVERALL, Latencies, Luck, Tally, Totals, result_of
from arena.stats.ratings import Ratings
from arena.stats.running import RunningRatings

_MOST_POINTS = 64  # the most points that a bot's rating chart keeps


_VERDICTS = {
    1: "The latest version is better than the one before.",
    -1: "The latest version is worse than the one before.",
    0: "The games do not show whether the latest version is better than the one before.",
}


class Rated(NamedTuple):
    """A rating, and half the width of its 95% interval."""

    rating: float
    margin: float


@dataclass(slots=True)
class Version:
    """The record of one version of a bot."""

    name: str
    since: datetime
    totals: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))  # by variant
    rated: dict[str, Rated] = field(default_factory=dict)  # this version's latest rating, by part

    @property
    def overall(self) -> Totals:
        return self.totals[OVERALL]

    @property
    def overall_rating(self) -> Rated | None:
        return self.rated.get(OVERALL)

    def compared_with(self, other: "Version") -> int:
        """Return 1 if the games show that this version is better, -1 if worse, and else 0."""
        own, theirs = self.overall_rating, other.overall_rating
        if not (own and theirs):
            return 0
        lead, margin = own.rating - theirs.rating, math.hypot(own.margin, theirs.margin)
        return (lead > margin) - (lead < -margin)


class Point(NamedTuple):
    """One point of a bot's rating chart."""

    at: datetime
    version: str
    rated: Rated


class LadderTally(Tally):
    """A tally that keeps totals and a rating for each version of each bot."""

    format: Ladder
    adjusted: "LadderTally | None"

    def __init__(self, plan: Plan, *, is_adjusted: bool = False) -> None:
        super().__init__(plan, is_adjusted=is_adjusted)
        self.versions: dict[str, dict[str, Version]] = defaultdict(dict)  # the latest comes last
        self._points: dict[str, list[Point]] = defaultdict(list)
        self._closing_versions: dict[str, str] = {}
        self._latest: datetime | None = None  # when the last game finished
        self._games_at_last_fit = 0  # the number of games when an entry last caused a fit
        # If there is only one variant, that variant's standings are the overall standings.
        self._parts = [OVERALL, *plan.variants] if len(plan.variants) > 1 else [OVERALL]
        self._running = {part: RunningRatings(adjusted=is_adjusted) for part in self._parts}

    def _current(self, bot: str) -> Version | None:
        return next(reversed(self.versions.get(bot, {}).values()), None)

    def enter(self, entry: Entry) -> None:
        """Apply a change of bots. A version that is replaced keeps the rating that it has now."""
        self.format.enter(entry)
        changed = {
            bot: name
            for bot, name in ({} if entry.closes else entry.versions).items()
            if name is not None and ((now := self._current(bot)) is None or now.name != name)
        }
        # A fit is slow on a large ladder, so skip it if all the changed bots are newcomers and no
        # game was added since the last fit.
        needs_fit = self._games_at_last_fit != self.games or any(map(self._current, changed))
        if (changed and needs_fit) or entry.closes:
            self._games_at_last_fit = self.games
            self._rate()
            self._add_points()
        for bot, name in changed.items():
            if old := self._current(bot):
                for totals in old.totals.values():
                    totals.latency.clear()  # this frees most of an old version's memory
            self.versions[bot][name] = self.versions[bot].pop(name, Version(name, entry.at))
        if changed:
            for part, ratings in self._running.items():
                ratings.renew(
                    {bot: self.versions[bot][changed[bot]].rated.get(part) for bot in changed}
                )

    def pass_over(self, void: Void) -> None:
        self.format.follow(void.scheduled, void.versions, void.winners)

    def add(self, game: PlayedGame, latency: Latencies = (), luck: Luck = ()) -> None:
        names = game.versions or [None] * len(game.seats)
        if self.format.is_closing_game(game.scheduled):
            self._closing_versions |= {
                bot: name for bot, name in zip(game.seats, names, strict=True) if name
            }
            super().add(game, latency, luck)
            return
        self.format.follow(game.scheduled, names, game.winners)
        self.format.record(game.scheduled, game.winners)
        self.games, self._latest = self.games + 1, game.finished_at
        played = [
            self.versions[bot].get(name or "") for bot, name in zip(game.seats, names, strict=True)
        ]
        rules = self.format.variants[game.variant]
        for part in {OVERALL, game.variant}.intersection(self._parts):
            for seat, version in enumerate(played):
                if version is not None:
                    version.totals[part].add(game, rules, seat, latency[seat] if latency else {})
            # With paired deals, the same cards are played from each seat, and no game is public
            # until all of them are played. So a game can arrive here after one of its versions was
            # replaced. Such a game is not rated.
            if all(
                each and each is self._current(bot)
                for bot, each in zip(game.seats, played, strict=True)
            ):
                self._running[part].add(result_of(game, luck))

    def _rate(self) -> dict[str, Ratings]:
        """Return the ratings of the current versions that have played.

        Each rating is also saved in its `Version`.
        """
        by_part = {}
        for part, running in self._running.items():
            ratings, shown = running.ratings(), []
            for bot in ratings.index:
                if (version := self._current(bot)) and version.totals[part].games:
                    version.rated[part] = Rated(ratings.rating(bot), ratings.margin(bot))
                    shown.append(bot)
            by_part[part] = ratings.only(shown)
        return by_part

    def _ratings(self) -> dict[str, Ratings]:
        if self.format.is_closing:
            return super()._ratings()
        by_part = self._rate()
        return dict.fromkeys(self.plan.variants, by_part[OVERALL]) | by_part

    def _skills(self) -> dict[str, Ratings]:
        """Return the skills of the bots whose current version the luck analysis has reached.

        The analysis lags behind play, so for other bots it still describes an older version.
        """
        adjusted = self.adjusted
        if adjusted is None or adjusted.format.is_closing != self.format.is_closing:
            return {}
        same = [bot for bot in self.plan.bots if adjusted._version_of(bot) == self._version_of(bot)]
        return {part: each.only(same) for part, each in super()._skills().items()}

    def _version_of(self, bot: str) -> str:
        return version.name if (version := self._current(bot)) else ""

    def _point_of(self, bot: str) -> list[Point]:
        """Return the bot's newest chart point in a list, which is empty if there is none."""
        version, points = self._current(bot), self._points[bot]
        if not (version and version.overall_rating and self._latest):
            return []
        point = Point(self._latest, version.name, version.overall_rating)
        return [] if points and points[-1] == point else [point]

    def _add_points(self) -> None:
        for bot in self.versions:
            points = self._points[bot] = self.chart_of(bot)
            if len(points) > _MOST_POINTS:  # drop the point that leaves the shortest gap
                inner = range(1, len(points) - 1)
                del points[min(inner, key=lambda at: points[at + 1].at - points[at - 1].at)]

    def chart_of(self, bot: str) -> list[Point]:
        """Return the bot's rating over time, as of the last call of `standings`."""
        return self._points[bot] + self._point_of(bot)

    def verdict_on(self, bot: str) -> str:
        """Return a sentence that compares the bot's last two versions.

        It uses the ratings from the last call of `standings`.
        """
        latest = list(itertools.islice(reversed(self.versions.get(bot, {}).values()), 2))
        if self.format.is_placing(bot) and not self.format.is_closing:
            return "The latest version is still being placed."
        if len(latest) < 2 or not all(each.overall_rating for each in latest):
            return ""
        return _VERDICTS[latest[0].compared_with(latest[1])]

    def totals_of(self, bot: str) -> Totals:
        version = self._current(bot)
        return version.overall if version and not self.format.is_closing else self.overall[bot]

    def standings(self) -> tuple[list[Row], dict[str, list[Row]]]:
        if self.format.is_closing:
            overall, variants = super().standings()
        else:
            overall, rows = self._rows({part: self._open_totals(part) for part in self._parts})
            variants = {name: rows.get(name, overall) for name in self.plan.variants}
        short = {
            name: {row.bot for row in rows if row.games < self.plan.variants[name].games}
            for name, rows in variants.items()
        }
        return self._labelled(overall, set().union(*short.values())), {
            name: self._labelled(rows, short[name]) for name, rows in variants.items()
        }

    def _open_totals(self, part: str) -> dict[str, Totals]:
        current = {bot: self._current(bot) for bot in self.plan.bots}
        return {bot: each.totals[part] if each else Totals() for bot, each in current.items()}

    def _labelled(self, rows: list[Row], provisional: set[str]) -> list[Row]:
        """Return the rows with each bot's version, and whether its rating is provisional."""
        return [
            replace(
                row,
                version=self._closing_versions.get(row.bot) or self._version_of(row.bot),
                provisional=row.bot in provisional,
            )
            for row in rows
        ]
