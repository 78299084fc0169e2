"""A roster: a table of bots, as a spreadsheet or a sign-up form exports it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from arena.errors import ArenaError
from arena.play.entrant import Entrant
from arena.tournament.reading.columns import Columns, find_columns
from arena.tournament.reading.decoding import read_text
from arena.tournament.reading.refusals import within
from arena.tournament.reading.size import check_bot_count
from arena.tournament.reading.values import check_name, check_token, check_url, trim

_SEPARATORS = "\t;,|"
_HEADER_WITHIN_ROWS = 50
_END = "\x01"  # read after the last line: it is a row of its own unless a quote is still open
_RULE = re.compile(r"[-=:+ ]*")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_roster(path: Path) -> list[tuple[str, Entrant]]:
    """Each bot, with the place where it was entered."""
    with within(path):
        text = read_text(path)
        separator, header, columns = _find_header(text)
        rows = [
            row
            for row in _rows(text, separator)
            if row.line > header.line and _is_entry(row, header, columns)
        ]
        check_bot_count(len(rows))
        return [(f"{path.name} line {row.line}", _bot(row, header, columns)) for row in rows]


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """The rows that are not blank, each with the line that it starts on."""
    lines = io.StringIO(f"{text}\n{_END}")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line, last_line = 1, text.count("\n") + 2
    try:
        for cells in reader:
            if reader.line_num == last_line:
                if line == last_line:
                    return
                break
            cells = [trim(cell) for cell in cells]
            if not all(map(_RULE.fullmatch, cells)):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        pass  # a cell of over 128 kB, which has the same cause
    raise ArenaError(
        f'line {line}: a cell starts with a " that is never closed. Remove or close it.'
    )


def _find_header(text: str) -> tuple[str, _Row, Columns]:
    """The separator is the one under which a header shows, so titles and data cannot mislead."""
    found: list[tuple[str, _Row, Columns]] = []
    refusal = None
    for separator in _SEPARATORS:
        try:
            found.extend(_headers(text, separator))
        except ArenaError as error:
            refusal = refusal or error
    if found:
        # A title such as "Team names, bot URLs" can pass for a header, but the real one is lower.
        return max(found, key=lambda each: (each[1].line, len(each[1].cells)))
    raise refusal or ArenaError(
        'no line has the headings "name" and "url". Put a line such as name,url,token above '
        "the bots, with commas, semicolons or tabs between the columns."
    )


def _headers(text: str, separator: str) -> Iterator[tuple[str, _Row, Columns]]:
    """The rows that read as a header, down to the first URL below one."""
    seen = False
    for row in islice(_rows(text, separator), _HEADER_WITHIN_ROWS):
        if seen and any("://" in cell for cell in row.cells):
            return
        with within(f"line {row.line}"):
            columns = find_columns(row.cells)
        if columns:
            seen = True
            yield separator, row, columns


def _is_entry(row: _Row, header: _Row, columns: Columns) -> bool:
    name, url = _cell(row, columns.name), _cell(row, columns.url)
    if (name, url) == (header.cells[columns.name], header.cells[columns.url]):
        return False  # exports that were joined repeat their header
    if any("://" in cell for cell in row.cells):
        return True
    is_comment = row.cells[0].startswith("# ")
    return bool(name or url) and not is_comment


def _bot(row: _Row, header: _Row, columns: Columns) -> Entrant:
    name, url, token = (_cell(row, column) for column in columns)
    with within(f"line {row.line}"):
        if any(row.cells[len(header.cells) :]):
            raise ArenaError(
                f"the row has more cells than the header on line {header.line}. Put a value that "
                'holds the separator in "quotes", or give the extra column a heading.'
            )
        if "\n" in name and "://" in name:
            raise ArenaError('a " in the name swallows the next rows. Remove or close it.')
        if not url:
            raise ArenaError("the row has no URL. Fill it in, or delete the row.")
        if _ROUNDED_NUMBER.fullmatch(token):
            raise ArenaError(
                "a spreadsheet has rounded the token as if it were a number. "
                "Format the column as text, and enter the token again."
            )
        return Entrant(
            name=check_name(" ".join(unicodedata.normalize("NFC", name).split())),
            url=check_url(url),
            token=check_token(token) if token else None,
        )


def _cell(row: _Row, column: int | None) -> str:
    return row.cells[column] if column is not None and column < len(row.cells) else ""
