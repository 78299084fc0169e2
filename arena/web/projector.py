"""The standings as slides that each fill one screen."""

import math
from typing import NamedTuple

from flask import render_template

from arena.site.charts import RatingAxis
from arena.site.pages import Pages
from arena.standings.model import Leaderboard, Row

_COLUMN_ROWS = 10
_SLIDE_ROWS = 2 * _COLUMN_ROWS


class Slide(NamedTuple):
    title: str
    rows: list[Row]  # the whole table
    start: int


def _slides(board: Leaderboard) -> list[Slide]:
    """Every bot overall, then the top of each variant that has games."""
    starts = range(0, len(board.overall) or 1, _SLIDE_ROWS)
    if len(board.variants) == 1:
        return [Slide(next(iter(board.variants)), board.overall, start) for start in starts]
    return [Slide("Overall", board.overall, start) for start in starts] + [
        Slide(name, rows, 0) for name, rows in board.variants.items() if rows and rows[0].games
    ]


def projector_page(pages: Pages, number: int) -> str:
    slides = _slides(pages.board)
    number %= len(slides)
    title, rows, start = slides[number]
    shown = rows[start : start + _SLIDE_ROWS]
    height = len(shown) if len(rows) <= _COLUMN_ROWS else math.ceil(min(len(rows), _SLIDE_ROWS) / 2)
    return render_template(
        "projector.html",
        root="",
        board=pages.board,
        title=title,
        first=start + 1,
        last=start + len(shown),
        columns=[column for column in (shown[:height], shown[height:]) if column],
        layout="two" if len(rows) > _COLUMN_ROWS else "few" if len(rows) <= 6 else "one",
        axis=RatingAxis(rows),
        number=number,
        count=len(slides),
    )
