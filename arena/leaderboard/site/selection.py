"""Chooses, as games come in, the few whose replays the static site holds."""

from collections import Counter, defaultdict

from arena.leaderboard.site.results import Summary
from arena.tournament.plan import Plan

_EXTRAS = 150  # beyond one game for each bot
_MOST_OF_A_KIND = 3
_PAGE_BYTES, _BYTES_PER_CHARACTER = 4000, 6  # a replay's likely size, from its moves' notation


class Selection:
    """A choice is final, so a replay is written once, and its address keeps working.

    Every bot gets a game first. A third of the room is for more: each bot's first wins and
    losses in each variant, and its first games with a fault.
    """

    def __init__(self, plan: Plan, room: int) -> None:
        self.games: list[Summary] = []
        self.by_bot: dict[str, list[Summary]] = defaultdict(list)
        self._uncovered = set(plan.bots)
        self._room = self._whole_room = room
        self._kinds: Counter[tuple[str, ...]] = Counter()
        self._extras = 0
        sections = max(1, len(plan.bots) * len(plan.variants))
        self._of_a_kind = max(1, min(_MOST_OF_A_KIND, _EXTRAS // sections))

    def wants(self, game: Summary, moves: str) -> bool:
        size = _PAGE_BYTES + _BYTES_PER_CHARACTER * len(moves)
        left = self._room - size
        if newcomers := len(self._uncovered.intersection(game.seats)):
            # One endless game must not take the room of many bots.
            fair = self._room * newcomers / len(self._uncovered)
            return left > 0 and (size <= 2 * fair or left > self._whole_room * 2 / 3)
        return (
            self._extras < _EXTRAS
            and left > max(self._whole_room * 2 / 3, size * len(self._uncovered) / 2)
            and any(self._kinds[kind] < self._of_a_kind for kind in _kinds_of(game))
        )

    def admit(self, game: Summary, size: int) -> bool:
        """Takes a wanted game, unless its page turned out too large."""
        if size > self._room:
            self._room = 0  # or more pages would be made only to be thrown away
            return False
        self._room -= size
        self._extras += self._uncovered.isdisjoint(game.seats)
        self._uncovered.difference_update(game.seats)
        self._kinds.update(_kinds_of(game))
        self.games.append(game)
        for bot in game.seats:
            self.by_bot[bot].append(game)
        return True


def _kinds_of(game: Summary) -> list[tuple[str, ...]]:
    kinds: list[tuple[str, ...]] = [(bot, game.variant, game.result_of(bot)) for bot in game.seats]
    return kinds + [(bot, "fault") for bot in game.seats if game.faults]
