"""The knockout format plays a seeded bracket of matches, each one game at a time."""

from collections.abc import Iterable, Iterator, Mapping

from arena.formats.deals import Deal, Members, Scheduled
from arena.formats.interface import BracketMatch, RoundFormat, Series, rank_by
from arena.formats.plan import Plan

# A drawn game counts for neither bot. A match stops after this many draws, so that it always ends.
MOST_DRAWS = 10


def _seeds_in_order(stages: int) -> list[int]:
    """Return the seeds in the order of the first stage's slots, with 0 as the top seed.

    The order lets the top two seeds meet only in the final.
    """
    order = [0]
    for _ in range(stages):
        order = [each for seed in order for each in (seed, 2 * len(order) - 1 - seed)]
    return order


class Knockout(RoundFormat):
    """A single-elimination bracket. With four bots or more, it has a match for third place."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._seeds = {bot: seed for seed, bot in enumerate(plan.seeding)}
        self._to_win = plan.best_of // 2 + 1
        self._by_members: dict[Members, BracketMatch] = {}  # two bots meet at most once
        self.stages = max(0, len(plan.seeding) - 1).bit_length()
        self.matches = self._empty_bracket()
        for place, seed in enumerate(_seeds_in_order(self.stages) if self.matches else ()):
            if seed < len(plan.seeding):
                self._seat(plan.seeding[seed], self.matches[place // 2], place % 2)
        for match in self.matches:
            if match.is_bye:
                self._decide(match, match.members[0])

    def _empty_bracket(self) -> list[BracketMatch]:
        matches: list[BracketMatch] = []
        before: list[BracketMatch] = []
        for stage in range(1, self.stages + 1):
            now = [BracketMatch(stage) for _ in range(1 << (self.stages - stage))]
            for place, match in enumerate(before):
                match.winner_to = now[place // 2], place % 2
            if stage == self.stages and len(self.plan.seeding) >= 4:
                matches.append(BracketMatch(stage, third_place=True))
                for side, semi_final in enumerate(before):
                    semi_final.loser_to = matches[-1], side
            matches += (before := now)
        return matches

    def _seat(self, bot: str, match: BracketMatch, side: int) -> None:
        match.bots[side] = bot
        if None not in match.bots:
            self._by_members[match.members] = match

    def _decide(self, match: BracketMatch, winner: str) -> None:
        match.winner = winner
        for bot in match.members:
            if onwards := (match.winner_to if bot == winner else match.loser_to):
                self._seat(bot, *onwards)

    def _seats(self, game: Scheduled) -> Members:
        """Return the bots in seat order. The better seed starts the first game and any decider."""
        seats = sorted(game.members, key=self._seeds.__getitem__)
        return tuple(reversed(seats) if game.number % 2 else seats)

    def _game(self, match: BracketMatch, number: int) -> Scheduled:
        """Return a match's game with this number. The variant changes every two games."""
        names = list(self.variants)
        return Scheduled(names[number // 2 % len(names)], match.members, number)

    def _next_games(self, matches: Iterable[BracketMatch]) -> Iterator[Series]:
        for match in matches:
            if match.winner is None and None not in match.bots:
                variant, members, number = game = self._game(match, match.games)
                if self.only in (None, game):
                    yield Series(variant, members, range(number, number + 1))

    @property
    def games_planned(self) -> int:
        open_matches = (match for match in self.matches if match.winner is None)
        return self.games_played + sum(self._to_win - max(each.wins) for each in open_matches)

    @property
    def is_finished(self) -> bool:
        is_decided = bool(self.matches) and all(match.winner for match in self.matches)
        return is_decided or self.plan.ended_early

    def due(self) -> Iterator[Series]:
        return self._next_games(self.matches)

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> list[Series]:
        match = self._by_members.get(game.members)
        if match is None or match.winner is not None or game != self._game(match, match.games):
            return []
        match.games += 1
        self.games_played += 1
        if len(winners) == 1:
            match.wins[match.bots.index(self._seats(game)[winners[0]])] += 1
        match.both_forfeited, draws = not winners, match.games - sum(match.wins)
        if max(match.wins) == self._to_win or match.both_forfeited or draws == MOST_DRAWS:
            wins = dict(zip(match.bots, match.wins, strict=True))
            self._decide(match, max(match.members, key=lambda bot: (wins[bot], -self._seeds[bot])))
            onwards = [each[0] for each in (match.loser_to, match.winner_to) if each]
            return list(self._next_games(onwards))
        return list(self._next_games([match]))

    def includes(self, game: Scheduled) -> bool:
        match = self._by_members.get(game.members)
        if match is None or not 0 <= game.number < match.games + (match.winner is None):
            return False
        return game == self._game(match, game.number)

    def deal(self, seed: str, game: Scheduled, attempt: int) -> Deal:
        return super().deal(seed, game, attempt)._replace(seats=self._seats(game))

    def describe(self) -> str:
        return f"A knockout, best of {self.plan.best_of}, seeded: {', '.join(self.plan.seeding)}."

    def rank(self, ratings: Mapping[str, float]) -> dict[str, int]:
        """Rank the bots by how far each got. Bots that are not yet out share the first rank."""
        reached = dict.fromkeys(self.plan.bots, self.stages + 1.0)
        for match in self.matches:
            if match.winner is None:
                continue
            if match.third_place:
                reached[match.winner] += 0.5
            else:
                reached |= {bot: match.stage for bot in match.members if bot != match.winner}
        return rank_by(reached, self.plan.bots)
