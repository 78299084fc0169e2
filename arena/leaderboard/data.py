"""The standings as data: JSON and CSV."""

import csv
import io

import msgspec

from arena.leaderboard.model import Leaderboard, Row
from arena.markup import readable_json, spreadsheet_text
from arena.protocol.messages import FAULT_KINDS

_FIGURES = (
    *("games", "wins", "draws", "losses", "forfeits", "score"),
    *("rating", "rating_low", "rating_high", "points"),
)
_COLUMNS = (
    *("variant", "rank", "bot", *_FIGURES, *FAULT_KINDS),
    *("latency_p50_ms", "latency_p99_ms", "too_close_to_call"),
)


def json_text(board: Leaderboard, variant: str | None = None) -> str:
    if variant is not None:
        board = msgspec.structs.replace(board, variants={variant: board.variants[variant]})
    return readable_json(board)


def csv_text(board: Leaderboard, variant: str | None = None) -> str:
    """The overall rows come first, with an empty variant."""
    sections = (
        {variant: board.variants[variant]} if variant else {"": board.overall} | board.variants
    )
    text = io.StringIO()
    text.write(",".join(_COLUMNS) + "\n")
    # Text is always quoted, so that a spreadsheet that splits at semicolons cannot split a name.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for name, rows in sections.items():
        writer.writerows(_cells(name, row) for row in rows)
    return text.getvalue()


def _cells(variant: str, row: Row) -> list[object]:
    return [
        spreadsheet_text(variant),
        row.rank,
        spreadsheet_text(row.bot),
        *(getattr(row, figure) for figure in _FIGURES),
        *(row.faults[kind] for kind in FAULT_KINDS),
        row.latency_ms.p50,
        row.latency_ms.p99,
        int(row.too_close_to_call),
    ]
