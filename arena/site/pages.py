"""The pages that change as games come in. Each takes a `limit` on the rows of its lists."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from arena.config.model import MAX_BOTS
from arena.referee.record import Void, percentile_ms
from arena.rules.describe import describe_rules
from arena.site.charts import RatingAxis, heat_rows
from arena.site.rendering import (
    FAIR_PLAY,
    HOME,
    REPLAYS,
    Site,
    bot_address,
    render,
    variant_address,
)
from arena.site.totals import LATEST_GAMES, PageTotals, Summary
from arena.standings.model import Leaderboard, Row
from arena.standings.tally import Tally
from arena.text import shorten

MOST_ROWS = MAX_BOTS
MOST_BOT_ROWS = 60
VARIANT_PAGES = 40
_HEAT_BOTS = 40
_VERSIONS = 5
_PERCENTILES = {"Median": 0.5, "90th percentile": 0.9, "99th percentile": 0.99, "Slowest": 1.0}


class Pages:
    """The site at one moment.

    `replays` has each bot's games that have a page, or is None when every game has one.
    """

    def __init__(
        self,
        site: Site,
        board: Leaderboard,
        tally: Tally,
        results: PageTotals,
        replays: Mapping[str, Sequence[Summary]] | None = None,
    ) -> None:
        self.site, self.board, self.plan = site, board, tally.plan
        self._tally, self._results, self._replays = tally, results, replays
        self._places = {row.bot: place for place, row in enumerate(board.overall)}
        self._played: dict[str, dict[str, Row]] = defaultdict(dict)
        for variant, rows in board.variants.items():
            for row in rows:
                if row.games:
                    self._played[row.bot][variant] = row
        # A lone variant's standings are the overall ones, so it shares the first page.
        self.variant_addresses = {
            name: variant_address(name) if len(board.variants) > 1 else HOME
            for name in itertools.islice(board.variants, VARIANT_PAGES)
        }

    def home(self, limit: int = MOST_ROWS) -> str:
        if len(self.board.variants) == 1:
            return self.variant(next(iter(self.board.variants)), limit)
        return self._standings(HOME, self.board.overall, limit, variant=None)

    def variant(self, name: str, limit: int = MOST_ROWS) -> str:
        rows, rules = self.board.variants[name], self.plan.variants[name].rules
        rated = [row.bot for row in rows if row.games]
        mapped = rated[: min(limit, _HEAT_BOTS)]
        return self._standings(
            self.variant_addresses[name],
            rows,
            limit,
            variant=rules,
            rules_in_words=describe_rules(rules),
            heat=heat_rows(mapped, [self._results.versus[name, bot] for bot in mapped]),
            rated=len(rated),
        )

    def _standings(self, address: str, rows: list[Row], limit: int, **values: object) -> str:
        return render(
            "standings.html",
            self.site,
            address,
            board=self.board,
            plan=self.plan,
            tabs=self.variant_addresses,
            rows=rows[:limit],
            axis=RatingAxis(rows[:limit]),
            **values,
        )

    def bot(self, name: str, limit: int = MOST_BOT_ROWS) -> str:
        place, played = self._places[name], self._played[name]
        met = {other for variant in played for other in self._results.versus[variant, name]}
        places = map(self._places.__getitem__, met)
        nearest = heapq.nsmallest(limit, places, key=lambda other: (abs(other - place), other))
        opponents = [self.board.overall[other].bot for other in sorted(nearest)]
        variants = list(played)
        latency = self._tally.overall[name].latency
        versions = self.board.versions.get(name, [])
        return render(
            "bot.html",
            self.site,
            bot_address(name),
            row=self.board.overall[place],
            bots=len(self._places),
            tabs=self.variant_addresses,
            variants=[(v, played[v], self._results.by_seat[v, name]) for v in variants[:limit]],
            variants_played=len(variants),
            opponents=[(bot, self._results.between(name, bot, variants)) for bot in opponents],
            met=len(met),
            latency={title: percentile_ms(latency, part) for title, part in _PERCENTILES.items()},
            versions=[shorten(each, 60) for each in versions[-min(max(limit, 1), _VERSIONS) :]],
            version_count=len(versions),
            games=self._games_of(name, max(1, min(limit, LATEST_GAMES))),
        )

    def _games_of(self, bot: str, limit: int) -> list[tuple[Summary, bool]]:
        """Each with whether it has a replay. Those that do come first."""
        latest = self._results.latest[bot]
        if self._replays is None:
            return [(game, True) for game in latest][:limit]
        shown = self._replays.get(bot, ())[:limit]
        others = [(game, False) for game in latest if game not in shown]
        return [*((game, True) for game in shown), *others][:limit]

    def fair_play(self, limit: int = MOST_ROWS) -> str:
        voids: dict[str, list[Void]] = defaultdict(list)
        for void in self.board.voids[:limit]:
            voids[shorten(void.reason, 1000)].append(void)
        return render(
            "fair-play.html",
            self.site,
            FAIR_PLAY,
            board=self.board,
            deals=self.plan.deals,
            seeds=self.board.seeds[-max(limit, 1) :],
            voids=voids,
            limit=limit,
        )

    def replay_list(self, games: Sequence[Summary], **paging: int | None) -> str:
        return render("replays.html", self.site, REPLAYS, board=self.board, games=games, **paging)
