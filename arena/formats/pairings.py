"""Chooses pairings when there are too many combinations of bots to play them all.

A pairing is the set of bots that meet in a game, one for each seat.
"""

import heapq
import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice, permutations, repeat

from arena.formats.deals import Members

_CANDIDATES = 48  # bots considered for each seat
_SWAPS_PER_PAIRING, _MOST_SWAPS = 150, 200_000
# Choosing one pairing takes about as many microseconds as there are bots, and 100 more.
_MOST_WORK = 1_500_000
_ROTATION_CANDIDATES = 4


def select_pairings(
    bots: Sequence[str], seats: int, count: int, played: Collection[Members] = ()
) -> tuple[Members, ...]:
    """Select `count` pairings, so that bots play equally often and meet each other evenly.

    The pairings already `played` are all kept. Bots that are in none of them get as many pairings
    as the others had, even if that takes more than `count`.
    """
    design = _Design(sorted(bots), seats)
    for pairing in played:
        design.add(pairing)
    newcomers = [bot for bot in bots if not design.appearances[bot]]
    fair_share = len(played) * seats // max(1, len(bots) - len(newcomers))
    possible = math.comb(len(bots), seats)
    fair_share = min(fair_share, math.comb(len(bots) - 1, seats - 1))
    fresh: list[Members] = []
    is_large = count * (len(bots) + 100) > _MOST_WORK
    while len(design.pairings) < possible:
        newcomers = [bot for bot in newcomers if design.appearances[bot] < fair_share]
        if len(design.pairings) >= count and not newcomers:
            break
        if is_large and not newcomers and count - len(design.pairings) >= len(bots):
            fresh += design.add_rotations()
            continue
        fresh.append(design.next_pairing(newcomers[:1]))
        design.add(fresh[-1])
    design.even_out_bots(fresh)
    if not is_large:
        design.even_out_pairs(fresh)
    return tuple(sorted(design.pairings))


def _exchanged(pairing: Members, leaving: str, joining: str) -> Members:
    return tuple(sorted([joining, *(bot for bot in pairing if bot != leaving)]))


class _Design:
    """A growing set of pairings, with how often each bot appears and each two bots meet."""

    def __init__(self, bots: list[str], seats: int) -> None:
        self.bots, self.seats = bots, seats
        self.pairings: set[Members] = set()
        self.appearances = dict.fromkeys(bots, 0)
        self.met: dict[str, Counter[str]] = {bot: Counter() for bot in bots}
        # By distance on the circle of bots, how often `add_rotations` has paired bots that far
        # apart.
        self._gaps = [0] * len(bots)
        self._random = random.Random(0)

    def add(self, pairing: Members, change: int = 1) -> None:
        (self.pairings.add if change > 0 else self.pairings.remove)(pairing)
        for bot in pairing:
            self.appearances[bot] += change
            for other in pairing:
                if other != bot:
                    self.met[bot][other] += change

    def _replace(self, fresh: list[Members], index: int, pairing: Members) -> None:
        self.add(fresh[index], -1)
        self.add(pairing)
        fresh[index] = pairing

    def _meetings(self, bot: str, others: Iterable[str]) -> int:
        return sum(map(self.met[bot].__getitem__, others))

    def next_pairing(self, first: list[str]) -> Members:
        """Return an unused pairing of `first` and the bots that have played and met the least."""
        pool = heapq.nsmallest(
            _CANDIDATES, self.bots, key=lambda bot: self.appearances[bot] + self._random.random()
        )
        chosen = first[:]
        while len(chosen) < self.seats:
            free = (bot for bot in pool if bot not in chosen)
            chosen.append(
                min(free, key=lambda bot: (self.appearances[bot], self._meetings(bot, chosen)))
            )
        while (pairing := tuple(sorted(chosen))) in self.pairings:
            if (other := self._random.choice(self.bots)) not in chosen:
                chosen[self._random.randrange(len(first), self.seats)] = other
        return pairing

    def add_rotations(self) -> list[Members]:
        """Add and return one pairing and all its shifts around the circle of bots.

        The shifts seat every bot equally often, and this is far quicker than choosing each pairing.
        Meetings are balanced by the bots' distance on the circle, and `met` is not updated.
        """
        size = len(self.bots)
        drawn = (sorted(self._random.sample(range(size), self.seats)) for _ in repeat(None))
        free = (each for each in drawn if tuple(self.bots[at] for at in each) not in self.pairings)
        starts = list(islice(free, _ROTATION_CANDIDATES))
        gaps = [[(a - b) % size for a, b in permutations(start, 2)] for start in starts]
        best = min(gaps, key=lambda each: sum(self._gaps[gap] + each.count(gap) for gap in each))
        seats = (self.bots[at:] + self.bots[:at] for at in starts[gaps.index(best)])
        shifts = dict.fromkeys(tuple(sorted(each)) for each in zip(*seats, strict=True))
        added = [pairing for pairing in shifts if pairing not in self.pairings]
        self.pairings.update(added)
        for bot, times in Counter(chain(*added)).items():
            self.appearances[bot] += times
        for gap in best:
            self._gaps[gap] += 1
        return added

    def even_out_bots(self, fresh: list[Members]) -> None:
        """Give seats in the `fresh` pairings to the bots with the fewest pairings.

        This stops when no seat can be moved from a bot that has at least two pairings more.
        """
        moved = True
        while moved:
            moved = False
            idlest = min(self.bots, key=self.appearances.__getitem__)
            for index, pairing in enumerate(fresh):
                if idlest in pairing:
                    continue
                for bot in pairing:
                    if self.appearances[bot] > self.appearances[idlest] + 1 and (
                        (changed := _exchanged(pairing, bot, idlest)) not in self.pairings
                    ):
                        self._replace(fresh, index, changed)
                        idlest, moved = min(self.bots, key=self.appearances.__getitem__), True
                        break

    def even_out_pairs(self, fresh: list[Members]) -> None:
        """Swap bots between random `fresh` pairings, unless that makes meetings less even.

        Unevenness is measured as the sum of the squares of how often each two bots meet.
        """
        for _ in range(min(_SWAPS_PER_PAIRING * len(fresh), _MOST_SWAPS)):
            i, j = self._random.randrange(len(fresh)), self._random.randrange(len(fresh))
            left = [bot for bot in fresh[i] if bot not in fresh[j]]
            right = [bot for bot in fresh[j] if bot not in fresh[i]]
            if len(left) < 2:
                continue
            one = left.pop(self._random.randrange(len(left)))
            other = right.pop(self._random.randrange(len(right)))
            gained = self._meetings(one, right) + self._meetings(other, left)
            lost = self._meetings(one, left) + self._meetings(other, right)
            if gained + 2 * len(left) > lost:
                continue
            first, second = _exchanged(fresh[i], one, other), _exchanged(fresh[j], other, one)
            if first not in self.pairings and second not in self.pairings:
                self._replace(fresh, i, first)
                self._replace(fresh, j, second)
