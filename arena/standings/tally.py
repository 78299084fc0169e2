"""Running totals of a round's games, and the standings that they give."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from arena.formats.deals import Scheduled
from arena.formats.interface import Format
from arena.formats.knockout import Knockout
from arena.formats.ladder import Entry
from arena.formats.plan import Plan
from arena.protocol.messages import FAULT_KINDS
from arena.referee.record import PlayedGame, Void, percentile_ms
from arena.standings.model import Latency, MatchResult, Row
from arena.stats.ratings import WHOLE_GAME, DealResult, Ratings, fit_ratings, mean_ratings

Latencies = Sequence[Mapping[int, int]]  # a histogram for each seat


def share_of(game: PlayedGame, seat: int) -> int:
    """What a seat won of a game, in parts of `WHOLE_GAME`."""
    return WHOLE_GAME // len(game.winners) if seat in game.winners else 0


@dataclass(slots=True)
class Totals:
    """What one bot did in some games."""

    games: int = 0
    wins: int = 0
    draws: int = 0
    forfeits: int = 0
    shares: int = 0
    points: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    latency: Counter[int] = field(default_factory=Counter)

    def add(self, game: PlayedGame, seat: int, latency: Mapping[int, int]) -> None:
        self.shares += share_of(game, seat)
        # In a match a bot may hold several seats, and the game still counts once.
        if game.seats.index(bot := game.seats[seat]) == seat:
            self.games += 1
            self.forfeits += any(game.seats[at] == bot for at in game.forfeits)
            if (winners := {game.seats[at] for at in game.winners}) == {bot}:
                self.wins += 1
                self.points += game.points
            elif bot in winners:
                self.draws += 1
        for fault in game.faults:
            self.faults[fault.kind] += fault.seat == seat
        self.latency.update(latency)


class Tally:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.format = plan, plan.format()
        self.games = 0
        self.overall = {bot: Totals() for bot in plan.bots}
        self.by_variant = {name: {bot: Totals() for bot in plan.bots} for name in plan.variants}
        self._results: dict[str, Counter[DealResult]] = {name: Counter() for name in plan.variants}
        self._open_deals: dict[Scheduled, list[list[int]]] = defaultdict(list)

    def add(self, game: PlayedGame, latency: Latencies = ()) -> None:
        self.games += 1
        for seat, bot in enumerate(game.seats):
            for totals in (self.overall[bot], self.by_variant[game.variant][bot]):
                totals.add(game, seat, latency[seat] if latency else {})
        scheduled = game.scheduled
        self.format.record(scheduled, game.winners)
        numbers = self.format.sharing_cards(scheduled)
        deal = scheduled._replace(number=numbers.start)
        winners = [game.seats[seat] for seat in game.winners]
        shares = [winners.count(bot) * WHOLE_GAME // (len(winners) or 1) for bot in deal.members]
        self._open_deals[deal].append(shares)
        if len(self._open_deals[deal]) == len(numbers):
            self._results[game.variant][_summed(deal, self._open_deals.pop(deal))] += 1

    def enter(self, entry: Entry) -> None:
        """Only a ladder has entries, and only its pairings go by games that were voided."""

    def pass_over(self, void: Void) -> None: ...

    def totals_of(self, bot: str) -> Totals:
        """Those of its overall row."""
        return self.overall[bot]

    def bracket(self) -> list[MatchResult] | None:
        if not isinstance(self.format, Knockout):
            return None
        return [
            MatchResult(
                stage=match.stage,
                third_place=match.third_place,
                bots=tuple(filter(None, match.bots)),
                wins=tuple(match.wins),
                winner=match.winner,
            )
            for match in self.format.matches
            if None not in match.bots
        ]

    def _deal_results(self, variant: str) -> Counter[DealResult]:
        """A run can end amid a paired deal, and then the rotations that it played stand."""
        unfinished = (item for item in self._open_deals.items() if item[0].variant == variant)
        return self._results[variant] + Counter(_summed(*item) for item in unfinished)

    def standings(self) -> tuple[list[Row], dict[str, list[Row]]]:
        """The overall rows, and those of each variant."""
        results = {name: self._deal_results(name) for name in self.by_variant}
        ratings = {name: self._fit(self.by_variant[name], results[name]) for name in results}
        if self.plan.rating_model == "variant-mean":
            overall = mean_ratings(list(ratings.values()))
        elif len(ratings) == 1:
            (overall,) = ratings.values()
        else:
            pooled: Counter[DealResult] = Counter()
            for each in results.values():
                pooled.update(each)
            overall = self._fit(self.overall, pooled)
        return rows_of(self.overall, overall, self.format), {
            name: rows_of(self.by_variant[name], ratings[name], self.format) for name in ratings
        }

    def _fit(self, totals: Mapping[str, Totals], results: Counter[DealResult]) -> Ratings:
        return fit_ratings(
            [bot for bot, own in totals.items() if own.games],
            results,
            paired=self.plan.deals == "paired",
            model=self.plan.rating_model,
            absent=[bot for bot, own in totals.items() if 0 < own.games == own.forfeits],
        )


def _summed(deal: Scheduled, rotations: list[list[int]]) -> DealResult:
    return DealResult(deal.members, tuple(map(sum, zip(*rotations, strict=True))))


def rows_of(totals: Mapping[str, Totals], ratings: Ratings, format: Format) -> list[Row]:
    # Bots rank by the rating as it is published.
    shown = {bot: round(ratings.rating(bot), 1) for bot in ratings.index}
    ranks, by_rating = format.rank(shown), not isinstance(format, Knockout)
    rows: list[Row] = []
    for bot, below in itertools.pairwise([*ranks, ""]):
        own, rating = totals[bot], shown.get(bot)
        close = (
            by_rating and bot in shown and below in shown and ratings.too_close_to_call(bot, below)
        )
        down, up = ratings.interval(bot) if bot in shown else (0, 0)
        rows.append(
            Row(
                rank=ranks[bot],
                bot=bot,
                games=own.games,
                wins=own.wins,
                draws=own.draws,
                losses=own.games - own.wins - own.draws,
                forfeits=own.forfeits,
                score=own.shares / WHOLE_GAME / own.games if own.games else None,
                rating=rating,
                rating_low=None if rating is None else round(rating - down, 1),
                rating_high=None if rating is None else round(rating + up, 1),
                points=own.points,
                faults={kind: own.faults[kind] for kind in FAULT_KINDS},
                latency_ms=Latency(*(percentile_ms(own.latency, part) for part in (0.5, 0.99))),
                too_close_to_call=close,
            )
        )
    return rows
