"""A match of two bots on paired deals, which a sequential test may end early.

The two sides take alternate seats, then swap and play the same cards. So with any number of seats
each side holds every seat once, and equal bots expect half the score. Those two games are a "pair".
A game's "luck" is how much the cards favoured each seat, and the test can allow for it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from arena.formats.deals import Deal, Scheduled, deal, rotations_of
from arena.formats.interface import RoundFormat, Series, rank_by
from arena.formats.plan import Plan
from arena.rules import Rules
from arena.stats.sequential import SequentialTest
from arena.system.text import counted

# How far play may run ahead of the last counted pair, so that one long game holds up no others.
_PAIRS_AHEAD = 256
# Computing a game's luck takes longer than playing a quick game, so luck is used only if the test
# is still undecided after PLAIN_PAIRS pairs. From then on, play stops for the analysis after every
# BATCH_PAIRS pairs, so that the analysis slows no bot whose clock is running.
PLAIN_PAIRS, BATCH_PAIRS = 64, 32


class Match:
    """The schedule and the score of a comparison between two sides.

    Pairs of games are counted in the order of the schedule. Counting them as they finish would
    favour a bot that wins quickly.
    """

    def __init__(
        self,
        sides: tuple[str, str],
        variants: Sequence[Rules],
        pairs: int,
        test: SequentialTest | None = None,
        *,
        uses_luck: bool = False,
    ) -> None:
        """Plan up to `pairs` pairs, changing variant with each. One bot may play both `sides`."""
        self.variants = {rules.name: rules for rules in variants}
        self.pairs_counted = 0
        self.half_points = 0  # the first side's score, in half points
        self._sides, self._pairs, self._test = sides, pairs, test
        self._members, self._names = tuple(sorted(set(sides))), list(self.variants)
        self._waiting: dict[int, int] = {}  # the half points of games that are not yet counted
        self._uses_luck = uses_luck

    @property
    def is_finished(self) -> bool:
        decided = self._test is not None and self._test.is_stronger is not None
        return decided or self.pairs_counted == self._pairs

    @property
    def pairs_planned(self) -> int:
        return self.pairs_counted if self.is_finished else self._pairs

    def due(self) -> Iterator[Series]:
        return self._series(self.pairs_counted, self._horizon)

    @property
    def _needs_luck(self) -> bool:
        return self._uses_luck and self.pairs_counted >= PLAIN_PAIRS

    @property
    def _horizon(self) -> int:
        """The index of the first pair that may not be played yet."""
        if not self._uses_luck:
            return self.pairs_counted + _PAIRS_AHEAD
        return self.pairs_counted + BATCH_PAIRS if self._needs_luck else PLAIN_PAIRS

    @property
    def to_analyse(self) -> range:
        """The numbers of the games that need their luck. No game is due until `add_luck`.

        The range is empty until all the games up to the horizon are played.
        """
        numbers = range(2 * self.pairs_counted, 2 * min(self._horizon, self._pairs))
        is_due = self._needs_luck and not self.is_finished
        return numbers if is_due and all(n in self._waiting for n in numbers) else range(0)

    def add_luck(self, by_game: Sequence[Sequence[float]]) -> None:
        """Count the games of `to_analyse`, given each one's luck by seat."""
        own = [
            sum(luck for seat, luck in enumerate(by_seat) if side_at(number, seat) == 0)
            for number, by_seat in zip(self.to_analyse, by_game, strict=True)
        ]
        for one, other in zip(own[::2], own[1::2], strict=True):
            if not self.is_finished:
                self._count_pair((one + other) / 2)

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> list[Series]:
        self._waiting[game.number] = half_points(game.number, winners)
        before = self._horizon
        while not (self.is_finished or self._needs_luck):
            if not all(each in self._waiting for each in rotations_of(2 * self.pairs_counted, 2)):
                break
            self._count_pair()
        return list(self._series(before, self._horizon))

    def _count_pair(self, luck: float | None = None) -> None:
        won = sum(map(self._waiting.pop, rotations_of(2 * self.pairs_counted, 2)))
        self.pairs_counted, self.half_points = self.pairs_counted + 1, self.half_points + won
        if self._test is not None:
            self._test.add(won, luck)

    def _series(self, first_pair: int, end_pair: int) -> Iterator[Series]:
        for number in range(2 * first_pair, 0 if self.is_finished else 2 * end_pair):
            if number < 2 * self._pairs and number not in self._waiting:
                yield Series(self._variant_of(number), self._members, range(number, number + 1))

    def _variant_of(self, number: int) -> str:
        return self._names[number // 2 % len(self._names)]

    def includes(self, game: Scheduled) -> bool:
        expected = Scheduled(self._variant_of(game.number), self._members, game.number)
        return 0 <= game.number < 2 * self.pairs_planned and game == expected

    def deal(self, seed: str, game: Scheduled, attempt: int) -> Deal:
        # The cards do not depend on the names, so a seed gives all bots the same deals.
        dealt = deal(seed, game.variant, ("one", "other"), game.number, attempt, paired=True)
        seats = range(self.variants[game.variant].players)
        return dealt._replace(seats=tuple(self._sides[side_at(game.number, at)] for at in seats))

    def sharing_cards(self, game: Scheduled) -> range:
        return rotations_of(game.number, 2)

    def rank(self, ratings: Mapping[str, float]) -> dict[str, int]:
        lead = self.half_points - 2 * self.pairs_counted
        return rank_by(dict(zip(self._sides, (lead, -lead), strict=True)), self._members)


class PublishedMatch(RoundFormat):
    """A match as `arena compare --out` publishes it. The plan says how many pairs were counted."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        sides = plan.bots[0], plan.bots[-1]
        self._match = Match(sides, list(self.variants.values()), plan.pairs)

    @property
    def games_planned(self) -> int:
        return 2 * self.plan.pairs

    @property
    def is_finished(self) -> bool:
        return self._match.is_finished

    def due(self) -> Iterable[Series]:
        return self._match.due()

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]:
        self.games_played += 1
        return self._match.record(game, winners)

    def includes(self, game: Scheduled) -> bool:
        return self._match.includes(game)

    def deal(self, seed: str, game: Scheduled, attempt: int) -> Deal:
        return self._match.deal(seed, game, attempt)

    def describe(self) -> str:
        pairs = counted(self.plan.pairs, "pair")
        return f"A match of {pairs} of games. Its length is not checked."


def side_at(number: int, seat: int) -> int:
    """Return the side (0 or 1) that holds a seat in the game with this number."""
    return (seat + number) % 2


def half_points(number: int, winners: Sequence[int]) -> int:
    """Return the first side's score in a game: 2 for a win, 1 for a shared win, 0 for a loss."""
    sides = {side_at(number, seat) for seat in winners}
    return 1 if len(sides) == 2 else 2 * (0 in sides)
