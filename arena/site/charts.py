"""The standings page's charts: rating intervals as SVG, and the head-to-head heat map."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from arena.site.totals import Versus
from arena.standings.model import Row
from arena.stats.ratings import MEAN_RATING

_TICK_STEPS = (10, 20, 50, 100, 200, 500, 1000)
_MAX_TICKS = 5
_SHADES = 4  # on each side of an even score


class RatingAxis:
    """One scale for all rows. It draws in percentages, so a chart fits any width."""

    def __init__(self, rows: Sequence[Row]) -> None:
        ends = [end for row in rows for end in (row.rating_low, row.rating_high) if end is not None]
        self._low = min([MEAN_RATING - 10, *ends])
        self._span = max([MEAN_RATING + 10, *ends]) - self._low

    def _x(self, rating: float) -> str:
        return f"{3 + 94 * (rating - self._low) / self._span:.1f}%"

    def labels(self) -> Markup:
        step = next((s for s in _TICK_STEPS if self._span / s < _MAX_TICKS), _TICK_STEPS[-1])
        first = math.ceil((self._low - MEAN_RATING) / step)
        last = math.floor((self._low + self._span - MEAN_RATING) / step)
        ticks = [MEAN_RATING + step * count for count in range(first, last + 1)]
        texts = [f'<text x="{self._x(tick)}" y="80%">{tick:.0f}</text>' for tick in ticks]
        return Markup(f'<svg class="axis" aria-hidden="true">{"".join(texts)}</svg>')

    def bar(self, row: Row) -> Markup:
        if row.rating is None or row.rating_low is None or row.rating_high is None:
            return Markup()
        mean, low, high = map(self._x, (MEAN_RATING, row.rating_low, row.rating_high))
        return Markup(
            f'<svg role="img"><title>{row.rating_low:.0f} to {row.rating_high:.0f}</title>'
            f'<line class="mean" x1="{mean}" x2="{mean}" y2="100%"/>'
            f'<line x1="{low}" x2="{high}" y1="50%" y2="50%"/>'
            f'<circle cx="{self._x(row.rating)}" cy="50%" r="5"/></svg>'
        )


class HeatRow(NamedTuple):
    bot: str
    cells: Markup


def heat_rows(bots: Sequence[str], records: Sequence[Mapping[str, Versus]]) -> list[HeatRow]:
    """`records` has, for each of `bots`, its results by opponent."""
    return [
        HeatRow(bot, Markup("".join([_heat_cell(bot == other, own.get(other)) for other in bots])))
        for bot, own in zip(bots, records, strict=True)
    ]


def _heat_cell(itself: bool, record: Versus | None) -> str:
    if itself:
        return '<td class="self"></td>'
    if record is None or (score := record.score) is None:
        return "<td>·</td>"
    shade = round((score - 0.5) * 2 * _SHADES)
    detail = f"{record.wins} won, {record.draws} drawn, {record.losses} lost"
    return f'<td class="h{shade}" title="{detail}">{score * 100:.0f}</td>'
