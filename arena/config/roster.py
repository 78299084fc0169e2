"""A roster: a table of bots, as a spreadsheet or a sign-up form exports it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from arena.bots.entrant import Entrant, Hosted
from arena.config.columns import Columns, find_columns, name_column_key
from arena.config.files import WORKBOOK_MARKS, decode, encoding_warning, read_bytes
from arena.config.model import check_bot_count
from arena.config.values import check_name, check_token, check_url, trim
from arena.config.workbook import read_sheets
from arena.errors import ArenaError, quoted, within
from arena.text import shorten

_ENCODING_FIX = 'Save it as "CSV UTF-8", or name its encoding, as in roster_encoding = "cp1250".'
_SEPARATORS = "\t;,|"
_HEADER_WITHIN_ROWS = 50
_MAX_LINE_LENGTH = 131_072  # what the csv module allows for one cell
_END = "\x01"  # read after the last line: it is a row of its own unless a quote is still open
_RULED_LINE = re.compile(r"[-=:+`\s]*")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+")


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Header(NamedTuple):
    line: int
    cells: list[str]
    separator: str
    columns: Columns


def read_roster(
    path: Path, encoding: str | None, name_heading: str | None, warnings: list[str]
) -> list[tuple[str, Entrant]]:
    """Return each bot of the roster, with the line on which it was entered."""
    assumed = None
    with within(path):
        data = read_bytes(path)
        if data.startswith(WORKBOOK_MARKS):
            text, header = _sheet_of_bots(read_sheets(data), name_heading)
        else:
            text, assumed = decode(data, _ENCODING_FIX, encoding)
            header = _find_header(text, name_heading) or _refuse_no_header(name_heading)
        rows = [row for row in _rows(text, header.separator) if _is_entry(row, header)]
        check_bot_count(len(rows))
        if header.columns.names_people:
            _refuse_peoples_names(header)
        bots = [(f"{path.name} line {row.line}", _bot(row, header)) for row in rows]
    if assumed:
        names = (bot.name for _, bot in bots)
        warnings.append(encoding_warning(path, assumed, names, _ENCODING_FIX))
    return bots


def _refuse_peoples_names(header: _Header) -> NoReturn:
    headings = ", ".join(quoted(cell) for cell in header.cells if cell)
    raise ArenaError(
        f"the column {quoted(header.cells[header.columns.name])} seems to hold people's names, "
        "and bots' names are published. In the tournament file, choose the column of teams, or "
        f"confirm this one, with {name_column_key('HEADING')}. "
        f"The headings are {shorten(headings, 400)}."
    )


def _sheet_of_bots(sheets: dict[str, str], name_heading: str | None) -> tuple[str, _Header]:
    found = {}
    for name, text in sheets.items():
        with within(f"sheet {quoted(name)}"):
            if header := _find_header(text, name_heading, separators=","):
                found[name] = text, header
    if len(found) > 1:
        first, second, *_ = map(quoted, found)
        raise ArenaError(f"the sheets {first} and {second} both list bots. Hide or delete one.")
    return next(iter(found.values()), None) or _refuse_no_header(name_heading)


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
            if not _RULED_LINE.fullmatch(trim("".join(cells))):
                yield _Row(line, [cell and trim(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        pass  # a cell of over 128 kB, which has the same cause
    raise ArenaError(
        f'line {line}: a cell starts with a " that is never closed. Remove or close it.'
    )


def _find_header(
    text: str, name_heading: str | None, separators: str = _SEPARATORS
) -> _Header | None:
    """The separator is the one under which a header shows, so titles and data cannot mislead."""
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > _MAX_LINE_LENGTH:
            raise ArenaError(
                f"line {number} is over the limit of {_MAX_LINE_LENGTH:,} characters. "
                "Delete the columns that are not needed."
            )
    found: list[_Header] = []
    refusal = None
    for separator in separators:
        try:
            found.extend(_headers(text, separator, name_heading))
        except ArenaError as error:
            refusal = refusal or error
    if refusal and not found:
        raise refusal
    return _header_below_titles(found, text) if found else None


def _refuse_no_header(name_heading: str | None) -> NoReturn:
    if name_heading is not None:
        raise ArenaError(
            f'no line has the headings {quoted(name_heading)} and "url". '
            "Give roster_name_column a heading as the roster spells it."
        )
    raise ArenaError(
        'no line has the headings "name" and "url". Put a line such as name,url,token above '
        "the bots, with commas, semicolons or tabs between the columns."
    )


def _headers(text: str, separator: str, name_heading: str | None) -> Iterator[_Header]:
    for row in islice(_rows(text, separator), _HEADER_WITHIN_ROWS):
        with within(f"line {row.line}"):
            columns = find_columns(row.cells, name_heading)
        if columns:
            yield _Header(row.line, row.cells, separator, columns)


def _header_below_titles(headers: list[_Header], text: str) -> _Header:
    """A title such as "Team names, bot URLs" passes for a header: take the last above any bot."""
    top = min(header.line for header in headers)
    below = enumerate(text.split("\n")[top:], top + 1)
    first_bot = next((number for number, line in below if "://" in line), math.inf)
    above_bots = [header for header in headers if header.line < first_bot]
    return max(above_bots, key=lambda header: (header.line, len(header.cells)))


def _is_entry(row: _Row, header: _Header) -> bool:
    columns = header.columns
    name, url = _cell(row, columns.name), _cell(row, columns.url)
    if (name, url) == (header.cells[columns.name], header.cells[columns.url]):
        return False  # the header, which exports that were joined repeat
    if row.line < header.line:
        return url.startswith(("http://", "https://")) and bool(name) and not name.endswith(":")
    if any("://" in cell for cell in row.cells):
        return True
    is_comment = row.cells[0].startswith("# ")
    return bool(name or url) and not is_comment


def _bot(row: _Row, header: _Header) -> Entrant:
    name, url, token = (_cell(row, column) for column in header.columns[:3])
    with within(f"line {row.line}"):
        if row.line < header.line:
            raise ArenaError(
                f"this looks like a bot, but is above the header on line {header.line}. "
                "Move it below, or delete it."
            )
        if any(row.cells[len(header.cells) :]):
            raise ArenaError(
                f"the row has more cells than the header on line {header.line}. Put a value that "
                'holds the separator in "quotes", or give the extra column a heading.'
            )
        if "\n" in name and "://" in name:
            raise ArenaError('a " in the name swallows the next rows. Remove or close it.')
        if row.cells[0].startswith("# "):
            raise ArenaError("a roster cannot comment out a bot. Delete the row, or the #.")
        if not url:
            raise ArenaError("the row has no URL. Fill it in, or delete the row.")
        if _ROUNDED_NUMBER.fullmatch(token):
            raise ArenaError(
                "a spreadsheet has rounded the token as if it were a number. "
                "Format the column as text, and enter the token again."
            )
        return Hosted(
            name=check_name(" ".join(unicodedata.normalize("NFC", name).split())),
            url=check_url(url),
            token=check_token(token) if token else None,
        )


def _cell(row: _Row, column: int | None) -> str:
    return row.cells[column] if column is not None and column < len(row.cells) else ""
