"""A roster: a table of bots, as a spreadsheet or a sign-up form exports it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from arena.bots.entrant import Entrant, Hosted
from arena.config.files import read_text
from arena.config.model import check_bot_count
from arena.config.values import check_name, check_token, check_url, trim
from arena.errors import ArenaError, quoted, within

_ENCODING_FIX = 'Save it as "CSV UTF-8", or name its encoding, as in roster_encoding = "cp1250".'
_SEPARATORS = "\t;,|"
_HEADER_WITHIN_ROWS = 50
_END = "\x01"  # read after the last line: it is a row of its own unless a quote is still open
_RULED_LINE = re.compile(r"[-=:+` ]*")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+")


class _Columns(NamedTuple):
    name: int
    url: int
    token: int | None


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Header(NamedTuple):
    line: int
    cells: list[str]
    separator: str
    columns: _Columns


def read_roster(path: Path, encoding: str | None, warnings: list[str]) -> list[tuple[str, Entrant]]:
    """Each bot, with the place where it was entered."""
    with within(path):
        text = read_text(path, warnings, _ENCODING_FIX, encoding)
        header = _find_header(text)
        rows = [row for row in _rows(text, header.separator) if _is_entry(row, header)]
        check_bot_count(len(rows))
        return [(f"{path.name} line {row.line}", _bot(row, header)) for row in rows]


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
            if not all(map(_RULED_LINE.fullmatch, cells)):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        pass  # a cell of over 128 kB, which has the same cause
    raise ArenaError(
        f'line {line}: a cell starts with a " that is never closed. Remove or close it.'
    )


def _find_header(text: str) -> _Header:
    """The separator is the one under which a header shows, so titles and data cannot mislead."""
    found: list[_Header] = []
    refusal = None
    for separator in _SEPARATORS:
        try:
            found.extend(_headers(text, separator))
        except ArenaError as error:
            refusal = refusal or error
    if found:
        return _header_below_titles(found, text)
    raise refusal or ArenaError(
        'no line has the headings "name" and "url". Put a line such as name,url,token above '
        "the bots, with commas, semicolons or tabs between the columns."
    )


def _headers(text: str, separator: str) -> Iterator[_Header]:
    for row in islice(_rows(text, separator), _HEADER_WITHIN_ROWS):
        with within(f"line {row.line}"):
            columns = _find_columns(row.cells)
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
    name, url, token = (_cell(row, column) for column in header.columns)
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


_FILLER = {"what", "is", "the", "of", "for", "s", "please", "enter", "optional", "required"}
_ENTRANT = {"team", "bot", "entrant", "entry", "teams", "bots"}
_PERSON = {"captain", "contact", "coach", "leader", "lead", "member", "members", "teacher"}
_ANY_PERSON = {"your", "full", "player", "student", "participant", "display"}
_URL = {"url", "uri", "endpoint", "urls"}
_NOT_A_BOT = {"email", "mail", "repo", "repository", "github", "gitlab", "source", "code", "logo"}
_JOINED = re.compile(r"\b(team|bot)(name|url|token)\b")


def _find_columns(row: Sequence[str]) -> _Columns | None:
    """None if `row` is no header."""
    headings = [_words(cell) for cell in row]
    urls = _best_columns(headings, _url_score)
    tokens = _best_columns(headings, _token_score)
    names = _best_columns(headings, _name_score)
    if not names or not urls or {*names} & {*urls}:
        return None
    for role, best in (("name", names), ("url", urls), ("token", tokens)):
        if len(best) > 1:
            raise ArenaError(
                f"the columns {quoted(row[best[0]])} and {quoted(row[best[1]])} could both be "
                f'the bot\'s {role}. Rename the one that is not, for instance to "note".'
            )
    if tokens and "env" in headings[tokens[0]]:
        raise ArenaError(
            f"a roster cannot name environment variables, as {quoted(row[tokens[0]])} does. "
            'Use a column "token", or enter these bots under [[bots]] with token_env.'
        )
    return _Columns(names[0], urls[0], tokens[0] if tokens else None)


def _words(heading: str) -> set[str]:
    # Advice in brackets, as in "Bot URL (https://...)", is not part of the heading.
    text = re.sub(r"\(.*?\)", " ", unicodedata.normalize("NFKC", heading[:200]), flags=re.DOTALL)
    if "://" in text and len(text.split()) == 1:
        return set()  # a bot's URL, whatever words it holds
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-zR])", " ", text.replace("GitH", "Gith")).casefold()
    return set(re.findall(r"[^\W_]+", _JOINED.sub(r"\1 \2", text))) - _FILLER


def _best_columns(headings: Sequence[set[str]], fit: Callable[[set[str]], int]) -> list[int]:
    fits = [fit(words) for words in headings]
    best = max(fits, default=0)
    return [column for column, each in enumerate(fits) if each == best > 0]


def _name_score(words: set[str]) -> int:
    """How well a heading fits, from 0 for not at all."""
    if words & (_PERSON | _URL | {"token"}):
        return 0
    if words & {"name", "names"}:
        rest = words - {"name", "names"}
        if not rest or (rest & _ENTRANT and rest <= _ENTRANT | {"your"}):
            return 4
        return 3 if rest & _ENTRANT else int(rest <= _ANY_PERSON)
    if words & _ENTRANT and words <= _ENTRANT | {"your", "called"}:
        return 2
    return int(words in ({"player"}, {"participant"}))


def _url_score(words: set[str]) -> int:
    if words & (_NOT_A_BOT | {"token"}):
        return 0
    rest = words - _ENTRANT - {"your", "http", "https", "server", "web", "public", "api", "to"}
    if words & _URL:
        return 4 if rest <= _URL else 3 if "bot" in words else 1
    return 2 if rest in ({"link"}, {"address"}) else 0


def _token_score(words: set[str]) -> int:
    if not words & {"token", "tokens"}:
        return 0
    rest = words - _ENTRANT - {"token", "tokens", "your", "if", "any"}
    if rest <= {"bearer", "auth", "access", "api", "secret", "authorization", "authentication"}:
        return 3
    # Some other service's token must not be sent to the bot.
    return 0 if words & _NOT_A_BOT else 2 if "bot" in words else 1
