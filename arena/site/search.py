"""This module searches a round's games in memory, for the live site's list of replays."""

import bisect
import itertools
import math
from array import array
from typing import NamedTuple

from msgspec.structs import replace

from arena.protocol.messages import FAULT_KINDS
from arena.site.totals import GameSummary, MarkedFault

GAMES_PER_PAGE = 48
# The results that each value of the filter matches. The standings count them the same way.
RESULTS = {
    "won": ("Won",),
    "drew": ("Drew",),
    "lost": ("Lost", "Forfeited", "Absent"),
    "forfeited": ("Forfeited", "Absent"),
    "absent": ("Absent",),
}
FAULTS = ("any", *FAULT_KINDS)


class Filters(NamedTuple):
    """A visitor's search. An empty field matches every game.

    `result` and `fault` apply to `bot`, or, if `bot` is empty, to any seat but the opponent's.
    """

    bot: str = ""
    opponent: str = ""
    variant: str = ""
    result: str = ""
    fault: str = ""

    def match(self, game: GameSummary) -> bool:
        if self.variant not in ("", game.variant) or self.opponent not in ("", *game.seats):
            return False
        bots = (bot for bot in game.seats if self.bot in ("", bot) and bot != self.opponent)
        return any(self._fit(game, bot) for bot in bots)

    def _fit(self, game: GameSummary, bot: str) -> bool:
        if self.result and game.result_of(bot) not in RESULTS.get(self.result, ()):
            return False
        return not self.fault or any(self.fault in ("any", f.kind) for f in game.faults_of(bot))


class Found(NamedTuple):
    """One page of the games that match, as their serial numbers in the store, the latest first."""

    serials: list[int]
    total: int
    page: int
    pages: int
    # By link text, the `before` to pass to `find` (None for the latest page).
    links: dict[str, int | None]


class GameIndex:
    """An index of a round's games, by everything that `Filters` can ask for.

    Games that no filter can tell apart share one summary, called an outline. So most games cost
    only 12 bytes.
    """

    def __init__(self) -> None:
        self._outlines: dict[GameSummary, int] = {}  # each with its number, in order
        self._serials, self._numbers = array("q"), array("I")

    def add(self, serial: int, game: GameSummary) -> None:
        kinds = sorted({(fault.seat, fault.kind) for fault in game.faults})
        faults = tuple(MarkedFault(0, seat, kind, 0) for seat, kind in kinds)
        outline = replace(game, game="", stock_sizes=(), versions=(), faults=faults)
        self._serials.append(serial)
        self._numbers.append(self._outlines.setdefault(outline, len(self._outlines)))

    def find(self, filters: Filters, before: int) -> Found:
        """Return the page of matches below the serial number `before`.

        If `before` is 0, return the latest page. Paging by serial keeps a page the same while new
        games come in.
        """
        serials = self._serials
        if any(filters):
            matches = list(map(filters.match, self._outlines))
            wanted = map(matches.__getitem__, self._numbers)
            serials = array("q", itertools.compress(serials, wanted))
        total = len(serials)
        end = bisect.bisect_left(serials, before) if before else total
        end = end or min(total, GAMES_PER_PAGE)  # nothing is that old, so show the oldest
        newer, older = math.ceil((total - end) / GAMES_PER_PAGE), max(0, end - 1) // GAMES_PER_PAGE
        ends: dict[str, int] = {}
        if newer:
            ends |= {"Latest": total, "Newer": end + GAMES_PER_PAGE}
        if older:
            ends |= {"Older": end - GAMES_PER_PAGE, "Oldest": end - older * GAMES_PER_PAGE}
        links = {text: serials[at] if at < total else None for text, at in ends.items()}
        shown = serials[max(0, end - GAMES_PER_PAGE) : end]
        return Found(list(reversed(shown)), total, newer + 1, newer + 1 + older, links)
