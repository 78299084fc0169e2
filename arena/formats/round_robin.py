"""In a round robin or a gauntlet, each pairing plays the same number of games of each variant."""

import re
from collections.abc import Iterable, Iterator

from arena.formats.deals import Members, Scheduled
from arena.formats.interface import RoundFormat, Series
from arena.formats.plan import Plan


class RoundRobin(RoundFormat):
    """A fixed schedule of games.

    A pairing is the set of bots that meet in a game. An unplayed game is "dropped", which means
    that it is never played, if one of its bots is inactive (as after a withdrawal) or if the round
    ended early. The plan's `replays`, which are annulled games that must be played again, are never
    dropped.
    """

    def __init__(self, plan: Plan) -> None:
        # A byte for each game of a pairing, which is 1 once it is played.
        self._played: dict[tuple[str, Members], bytearray] = {}
        super().__init__(plan)

    def change_plan(self, plan: Plan) -> None:
        super().change_plan(plan)
        self.games_played = 0
        # The unplayed games between active bots, by variant.
        self._unplayed = {
            name: plan.pairing_count(name) * part.games for name, part in plan.variants.items()
        }
        for (variant, members), played in self._played.items():
            if self.includes(Scheduled(variant, members, 0)):
                self._count(variant, members, played.count(1, 0, plan.variants[variant].games))
        self._replays = {
            game
            for game in plan.replays
            if self.includes(game) and self._is_dropped(game.members) and not self._is_played(game)
        }

    def _count(self, variant: str, members: Members, games: int) -> None:
        self.games_played += games
        if self.plan.active.issuperset(members):
            self._unplayed[variant] -= games

    def _is_dropped(self, members: Members) -> bool:
        return self.plan.ended_early or not self.plan.active.issuperset(members)

    def _is_played(self, game: Scheduled) -> bool:
        played = self._played.get((game.variant, game.members), b"")
        return game.number < len(played) and played[game.number] == 1

    def describe(self) -> str:
        challengers = self.plan.challengers
        return f"A gauntlet for {', '.join(challengers)}." if challengers else ""

    def can_change_to(self, plan: Plan) -> bool:
        return plan.format_name == self.plan.format_name

    def unplayed_in(self, variant: str) -> int:
        """Return how many planned games of a variant have no result.

        The games that were dropped because the round ended early are counted too.
        """
        others = (game for game in self._replays if not self.plan.active.issuperset(game.members))
        return self._unplayed[variant] + sum(game.variant == variant for game in others)

    @property
    def games_planned(self) -> int:
        return self.games_played + sum(map(self.unplayed_in, self.variants))

    @property
    def is_finished(self) -> bool:
        if self._replays:
            return False
        return self.plan.ended_early or (self.games_played > 0 and not any(self._unplayed.values()))

    def due(self) -> Iterator[Series]:
        for variant, members, number in sorted(self._replays):
            yield Series(variant, members, range(number, number + 1))
        if self.plan.ended_early:
            return
        for variant, part in self.plan.variants.items():
            for members in self.plan.pairings(variant):
                played = self._played.get((variant, members), b"").ljust(part.games, b"\0")
                for gap in re.finditer(b"\0+", played[: part.games]):
                    yield Series(variant, members, range(*gap.span()))

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]:
        if self.includes(game) and not self._is_played(game):
            self._count(game.variant, game.members, 1)
        played = self._played.setdefault((game.variant, game.members), bytearray())
        played += bytes(max(0, game.number + 1 - len(played)))
        played[game.number] = 1
        self._replays.discard(game)
        return ()

    def includes(self, game: Scheduled) -> bool:
        """Return whether the game counts. A removed bot or variant leaves games that do not."""
        part = self.plan.variants.get(game.variant)
        if part is None or not 0 <= game.number < part.games:
            return False
        return self.plan.has_pairing(game.variant, game.members)
