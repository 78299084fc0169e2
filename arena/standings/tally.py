"""Running totals of a round's games, and the standings that they give."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from arena.engine.evaluator import unsupported_reason
from arena.formats import new_format
from arena.formats.deals import Scheduled
from arena.formats.interface import Entry, rank_by
from arena.formats.plan import Plan
from arena.protocol.messages import FAULT_KINDS
from arena.referee.record import PlayedGame, Void, percentile_ms
from arena.rules import Rules
from arena.standings.model import Estimate, Latency, MatchResult, Row
from arena.stats.ratings import (
    WHOLE_GAME,
    DealResult,
    Ratings,
    fit_ratings,
    fit_skill,
    mean_ratings,
)

Latencies = Sequence[Mapping[int, int]]  # a histogram for each seat
Luck = Sequence[float]  # by seat
OVERALL = ""  # in the place of a variant, none of which has this name
_ORDINARY, _WITHDREW_EARLY, _NEVER_MOVED, _NO_GAMES = range(4)


def doubts_of(plan: Plan) -> dict[str, str]:
    """With analysis: the variants whose luck cannot be told, and why."""
    reasons = {
        name: unsupported_reason(part.rules)
        for name, part in plan.variants.items()
        if plan.analysis
    }
    return {name: reason for name, reason in reasons.items() if reason}


def result_of(game: PlayedGame, luck: Luck) -> DealResult:
    """In a match a bot may hold several seats, but a match has no luck."""
    winners, bots = [game.seats[seat] for seat in game.winners], game.members
    shares = tuple(winners.count(bot) * WHOLE_GAME // (len(winners) or 1) for bot in bots)
    return DealResult(bots, shares, tuple(luck[game.seats.index(bot)] for bot in bots if luck))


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
    has_moved: bool = False  # in some game, it did not leave every choice to the referee
    faults: Counter[str] = field(default_factory=Counter)
    latency: Counter[int] = field(default_factory=Counter)

    def add(self, game: PlayedGame, rules: Rules, seat: int, latency: Mapping[int, int]) -> None:
        self.has_moved = self.has_moved or game.has_own_move(seat, rules)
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
    """With analysis it has a twin, `adjusted`, which is told each game once its luck is known."""

    def __init__(self, plan: Plan, *, is_adjusted: bool = False) -> None:
        self.plan, self.format, self._is_adjusted = plan, new_format(plan), is_adjusted
        has_twin = plan.analysis and not is_adjusted
        self.adjusted = type(self)(plan, is_adjusted=True) if has_twin else None
        self.games, self.doubts = 0, doubts_of(plan)
        self.overall = {bot: Totals() for bot in plan.bots}
        self.by_variant = {name: {bot: Totals() for bot in plan.bots} for name in plan.variants}
        self._results: dict[str, Counter[DealResult]] = {name: Counter() for name in plan.variants}
        self._open_deals: dict[Scheduled, list[DealResult]] = defaultdict(list)

    def change_plan(self, plan: Plan) -> None:
        """Go on under a plan by which every game so far counts as it did."""
        self.plan = plan
        self.format.change_plan(plan)
        for totals in (self.overall, *self.by_variant.values()):
            # In the plan's order, which decides the last digits of a rating.
            in_order = {bot: totals.get(bot) or Totals() for bot in plan.bots}
            totals.clear()
            totals.update(in_order)
        if self.adjusted is not None:
            self.adjusted.change_plan(plan)

    def add(self, game: PlayedGame, latency: Latencies = (), luck: Luck = ()) -> None:
        self.games += 1
        rules = self.format.variants[game.variant]
        for seat, bot in enumerate(game.seats):
            for totals in (self.overall[bot], self.by_variant[game.variant][bot]):
                totals.add(game, rules, seat, latency[seat] if latency else {})
        scheduled = game.scheduled
        self.format.record(scheduled, game.winners)
        numbers = self.format.sharing_cards(scheduled)
        deal = scheduled._replace(number=numbers.start)
        self._open_deals[deal].append(result_of(game, luck))
        if len(self._open_deals[deal]) == len(numbers):
            self._results[game.variant][_summed(self._open_deals.pop(deal))] += 1

    def enter(self, entry: Entry) -> None:
        """Only a ladder has entries, and only its pairings go by games that were voided."""

    def pass_over(self, void: Void) -> None: ...

    def totals_of(self, bot: str) -> Totals:
        """Those of its overall row."""
        return self.overall[bot]

    def verdict_on(self, bot: str) -> str:
        """Return a sentence that compares the bot's last two versions, or "" if there is none."""
        return ""

    def bracket(self) -> list[MatchResult] | None:
        if not self.plan.policy.has_bracket:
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
        unfinished = (own for deal, own in self._open_deals.items() if deal.variant == variant)
        return self._results[variant] + Counter(map(_summed, unfinished))

    def standings(self) -> tuple[list[Row], dict[str, list[Row]]]:
        """The overall rows, and those of each variant."""
        return self._rows({OVERALL: self.overall} | self.by_variant)

    def _ratings(self) -> dict[str, Ratings]:
        """By variant, and overall."""
        results = {name: self._deal_results(name) for name in self.by_variant}
        ratings = {name: self._fit(self.by_variant[name], results[name]) for name in results}
        if self.plan.rating_model == "variant-mean" and not self._is_adjusted:
            overall = mean_ratings(list(ratings.values()))
        elif len(ratings) == 1:
            (overall,) = ratings.values()
        else:
            pooled: Counter[DealResult] = Counter()
            for each in results.values():
                pooled.update(each)
            overall = self._fit(self.overall, pooled)
        return {OVERALL: overall} | ratings

    def _skills(self) -> dict[str, Ratings]:
        return self.adjusted._ratings() if self.adjusted else {}

    def _fit(self, totals: Mapping[str, Totals], results: Counter[DealResult]) -> Ratings:
        bots = [bot for bot, own in totals.items() if own.games]
        absent = [bot for bot in bots if totals[bot].games == totals[bot].forfeits]
        if self._is_adjusted:
            return fit_skill(bots, results, absent)
        paired, model = self.plan.deals == "paired", self.plan.rating_model
        return fit_ratings(bots, results, paired=paired, model=model, absent=absent)

    def _rows(
        self, totals: Mapping[str, Mapping[str, Totals]]
    ) -> tuple[list[Row], dict[str, list[Row]]]:
        ratings, skills, doubts = self._ratings(), self._skills(), self.doubts
        doubted = {*doubts, OVERALL} if len(doubts) == len(self.plan.variants) else doubts.keys()
        rows = {
            part: self._rows_of(own, ratings[part], None if part in doubted else skills.get(part))
            for part, own in totals.items()
        }
        return rows.pop(OVERALL), rows

    def _rows_of(
        self, totals: Mapping[str, Totals], ratings: Ratings, skills: Ratings | None
    ) -> list[Row]:
        ranking = skills if skills and skills.index and self.plan.ranking == "skill" else ratings
        # Bots rank by the figure as it is published.
        shown = {bot: round(ranking.rating(bot), 1) for bot in ranking.index}
        ranks, by_rating = self.format.rank(shown), not self.plan.policy.has_bracket
        tiers = {bot: self._tier(bot, totals[bot]) for bot in ranks}
        if not {_WITHDREW_EARLY, _NEVER_MOVED}.isdisjoint(tiers.values()):
            ranks = rank_by({bot: -(tiers[bot] * len(ranks) + ranks[bot]) for bot in ranks}, ranks)
        rows = []
        for bot, below in itertools.pairwise([*ranks, ""]):
            are_rated = by_rating and bot in shown and below in shown
            close = (
                are_rated and tiers[bot] == tiers[below] and ranking.too_close_to_call(bot, below)
            )
            row = _row(ranks[bot], bot, totals[bot], _estimate(ratings, bot), close=close)
            if (why := self.plan.inactive.get(bot)) is not None:
                row = replace(row, not_entered=why == "not-entered", withdrawn=why != "not-entered")
            if tiers[bot] == _NEVER_MOVED:
                row = replace(row, never_moved=True)
            if self.plan.analysis:
                skill, low, high = (skills and _estimate(skills, bot)) or (None, None, None)
                row = replace(row, skill=skill, skill_low=low, skill_high=high)
            rows.append(row)
        return rows

    def _tier(self, bot: str, own: Totals) -> int:
        """Return the bot's part of the standings. A higher tier ranks below, whatever its rating.

        Otherwise a team could win a round by withdrawing after a lucky start.
        """
        if not own.games:
            return _ORDINARY if self.plan.policy.has_bracket else _NO_GAMES
        if self.plan.ranks_idle_last and not own.has_moved:
            return _NEVER_MOVED
        why = self.plan.inactive.get(bot)
        has_quit = why == "withdrawn-last" or (why == "withdrawn-early" and self.format.is_finished)
        return _WITHDREW_EARLY if has_quit else _ORDINARY


def _summed(rotations: Sequence[DealResult]) -> DealResult:
    bots, shares, luck = zip(*rotations, strict=True)
    return DealResult(
        bots[0],
        tuple(map(sum, zip(*shares, strict=True))),
        tuple(map(sum, zip(*luck, strict=True))),
    )


def _estimate(ratings: Ratings, bot: str) -> Estimate | None:
    if bot not in ratings.index:
        return None
    rating, (down, up) = round(ratings.rating(bot), 1), ratings.interval(bot)
    return Estimate(rating, round(rating - down, 1), round(rating + up, 1))


def _row(rank: int, bot: str, own: Totals, rated: Estimate | None, *, close: bool) -> Row:
    rating, low, high = rated or (None, None, None)
    return Row(
        rank=rank,
        bot=bot,
        games=own.games,
        wins=own.wins,
        draws=own.draws,
        losses=own.games - own.wins - own.draws,
        forfeits=own.forfeits,
        score=own.shares / WHOLE_GAME / own.games if own.games else None,
        rating=rating,
        rating_low=low,
        rating_high=high,
        points=own.points,
        faults={kind: own.faults[kind] for kind in FAULT_KINDS},
        latency_ms=Latency(*(percentile_ms(own.latency, part) for part in (0.5, 0.99))),
        too_close_to_call=close,
    )
