"""The round robin and the gauntlet: each pairing plays the same number of games of each variant."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from arena.formats.deals import Members, Scheduled
from arena.formats.interface import RoundFormat, Series

if TYPE_CHECKING:
    from arena.formats.plan import Plan


class RoundRobin(RoundFormat):
    def __init__(self, plan: "Plan") -> None:
        # A byte for each game of a pairing, which is 1 once it is played.
        self._played: dict[tuple[str, Members], bytearray] = {}
        super().__init__(plan)

    def change_plan(self, plan: "Plan") -> None:
        super().change_plan(plan)
        self._planned = sum(
            plan.pairing_count(name) * part.games for name, part in plan.variants.items()
        )
        self.games_played = sum(
            played.count(1, 0, plan.variants[variant].games)
            for (variant, members), played in self._played.items()
            if self.includes(Scheduled(variant, members, 0))
        )

    @property
    def games_planned(self) -> int:
        return self._planned

    @property
    def is_finished(self) -> bool:
        return self.plan.ended_early or 0 < self._planned == self.games_played

    def due(self) -> Iterator[Series]:
        if self.plan.ended_early:
            return
        for variant, part in self.plan.variants.items():
            for members in self.plan.pairings(variant):
                played = self._played.get((variant, members), b"").ljust(part.games, b"\0")
                for gap in re.finditer(b"\0+", played[: part.games]):
                    yield Series(variant, members, range(*gap.span()))

    def record(self, game: Scheduled, winners: tuple[int, ...]) -> Iterable[Series]:
        played = self._played.setdefault((game.variant, game.members), bytearray())
        played += bytes(max(0, game.number + 1 - len(played)))
        self.games_played += self.includes(game) and not played[game.number]
        played[game.number] = 1
        return ()

    def includes(self, game: Scheduled) -> bool:
        """Games of a removed bot or variant stay stored, and do not count."""
        part = self.plan.variants.get(game.variant)
        if part is None or not 0 <= game.number < part.games:
            return False
        return self.plan.has_pairing(game.variant, game.members)
