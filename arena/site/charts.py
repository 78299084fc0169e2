"""This module draws the charts: rating intervals, a rating's history, and the heat map.

The first two are SVG, drawn in percentages so that they fit any width. The heat map is a table of
each bot's score against each other bot.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from arena.site.totals import Versus
from arena.standings.ladder import Point
from arena.standings.model import Estimate, Leaderboard, Row
from arena.stats.ratings import MEAN_RATING

_TICK_STEPS = (10, 20, 50, 100, 200, 500, 1000)
_MAX_TICKS = 5
_SHADES = 4  # on each side of an even score


class RatingAxis:
    """The scale on which every row of the standings draws its rating interval.

    A row may have two ratings: a plain one from results alone, and a skill rating from which the
    estimated effect of lucky and unlucky cards has been taken out.
    """

    def __init__(self, rows: Sequence[Row], board: Leaderboard) -> None:
        self.has_skill = any(row.adjusted for row in rows)
        self.by_skill = self.has_skill and board.ranks_by_skill
        ends = [end for row in rows for end in self.ranked_by(row) or ()]
        self._low = min([MEAN_RATING - 10, *ends])
        self._span = max([MEAN_RATING + 10, *ends]) - self._low

    def ranked_by(self, row: Row) -> Estimate | None:
        """Return the rating that decides the row's rank, which is the one that is drawn."""
        return row.adjusted if self.by_skill else row.plain

    def beside(self, row: Row) -> Estimate | None:
        """Return the row's other rating, which is shown in a column beside the chart."""
        return row.plain if self.by_skill else row.adjusted

    def _x(self, rating: float) -> str:
        return f"{3 + 94 * (rating - self._low) / self._span:.1f}%"

    def labels(self) -> Markup:
        """Return the axis. On a narrow screen, the style sheet hides some labels by their class."""
        most = _MAX_TICKS - 2 * self.has_skill  # the extra column narrows the chart
        step = next((s for s in _TICK_STEPS if self._span / s < most), _TICK_STEPS[-1])
        first = math.ceil((self._low - MEAN_RATING) / step)
        last = math.floor((self._low + self._span - MEAN_RATING) / step)
        texts = []
        for count in range(first, last + 1):
            tick, kind = MEAN_RATING + step * count, "odd" if count % 2 else "even"
            mark = f' class="{kind}"' if count else ""
            texts.append(f'<text x="{self._x(tick)}" y="80%"{mark}>{tick:.0f}</text>')
        return Markup(f'<span class="axis"><svg aria-hidden="true">{"".join(texts)}</svg></span>')

    def bar(self, row: Row) -> Markup:
        """Return the row's rating as a dot on a bar that spans its interval."""
        if (rated := self.ranked_by(row)) is None:
            return Markup()
        mean, low, high = map(self._x, (MEAN_RATING, rated.low, rated.high))
        return Markup(
            f'<svg role="img"><title>{rated.low:.0f} to {rated.high:.0f}</title>'
            f'<line class="mean" x1="{mean}" x2="{mean}" y2="100%"/>'
            f'<line x1="{low}" x2="{high}" y1="50%" y2="50%"/>'
            f'<circle cx="{self._x(rated.value)}" cy="50%" r="5"/></svg>'
        )


def history_chart(points: Sequence[Point]) -> Markup:
    """Return a chart of a ladder bot's rating over time. A dotted line leads to a new version."""
    if not points:
        return Markup()
    low = min(point.rated.rating - point.rated.margin for point in points) - 5
    span = max(point.rated.rating + point.rated.margin for point in points) + 5 - low
    first, last = points[0].at, points[-1].at

    def x(point: Point) -> str:
        return f"{16 + 80 * (point.at - first) / (last - first) if last > first else 56:.1f}%"

    def y(rating: float) -> str:
        return f"{86 - 84 * (rating - low) / span:.1f}%"

    step = next((s for s in _TICK_STEPS if span / s < _MAX_TICKS), _TICK_STEPS[-1])
    parts = [
        f'<line class="grid" x1="38" x2="100%" y1="{y(tick)}" y2="{y(tick)}"/>'
        f'<text y="{y(tick)}" dy=".3em">{tick}</text>'
        for tick in range(math.ceil(low / step) * step, math.ceil(low + span), step)
    ]
    for before, point in itertools.pairwise([points[0], *points]):
        (rating, margin), at = point.rated, x(point)
        kind = "step" if before.version == point.version else "step change"
        parts.append(
            f'<line class="margin" x1="{at}" x2="{at}" '
            f'y1="{y(rating - margin)}" y2="{y(rating + margin)}"/>'
            f'<line class="{kind}" x1="{x(before)}" x2="{at}" '
            f'y1="{y(before.rated.rating)}" y2="{y(rating)}"/>'
            f'<circle cx="{at}" cy="{y(rating)}" r="3.5"/>'
        )
    if last > first:
        parts.append(f'<text x="38" y="99%">{first:%d %b %H:%M}</text>')
    parts.append(f'<text x="100%" y="99%" text-anchor="end">{last:%d %b %H:%M} UTC</text>')
    title = f"The rating, from {points[0].rated.rating:.0f} to {points[-1].rated.rating:.0f}"
    return Markup(f'<svg class="history" role="img"><title>{title}</title>{"".join(parts)}</svg>')


class HeatRow(NamedTuple):
    """One bot's row of the heat map, as HTML cells."""

    bot: str
    cells: Markup


def heat_rows(bots: Sequence[str], records: Sequence[Mapping[str, Versus]]) -> list[HeatRow]:
    """Return the heat map's rows. `records` has each bot's results, by opponent."""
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
