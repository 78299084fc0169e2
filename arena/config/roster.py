"""Reads a roster: a table of bots, as a spreadsheet or a sign-up form exports it.

A roster may have titles above its header, any separator, and headings in a form's own words. So
each heading is split into words, and scored for how well it fits a bot's name, URL or token.
"""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from arena.bots.entrant import Entrant, Hosted
from arena.config.files import WORKBOOK_MARKS, decode, encoding_warning, read_bytes, read_sheets
from arena.config.model import check_bot_count
from arena.config.values import check_name, check_token, check_url, trim
from arena.system.errors import ArenaError, quoted, within
from arena.system.text import name_key, shorten

_MAX_HEADINGS = 1000
# These sets hold the words by which headings are recognised.
_FILLER = {"what", "is", "the", "of", "for", "s", "please", "enter", "optional", "required"}
_ENTRANT = {"team", "bot", "entrant", "entry", "teams", "bots"}
_PERSON = {"captain", "contact", "coach", "leader", "lead", "member", "members", "teacher"}
_PERSON |= {"author", "owner", "manager", "mentor", "developer", "respondent", "submitter"}
# These headings show that the roster is the export of a sign-up form.
_FORM = {"email", "mail", "timestamp", "completion", "submitted", "username"}
_FORM |= {"zeitstempel", "horodateur", "temporal", "tijdstempel", "tidsstempel", "startzeit"}
_ANY_PERSON = {"your", "full", "player", "student", "participant", "display"}
_URL = {"url", "uri", "endpoint", "urls"}
_NOT_A_BOT = {"email", "mail", "repo", "repository", "github", "gitlab", "source", "code", "logo"}
_HINT_OF_URL = re.compile(r"(?i)ur[li]|endpoint|link|address")
_JOINED = re.compile(r"\b(team|bot)(name|url|token)\b")

_ENCODING_FIX = 'Save it as "CSV UTF-8", or name its encoding, as in roster_encoding = "cp1250".'
_SEPARATORS = "\t;,|"
_HEADER_WITHIN_ROWS = 50
_MAX_LINE_LENGTH = 131_072  # what the csv module allows for one cell
# A marker that is read after the last line. It makes a row of its own unless a quote is still open.
_END = "\x01"
_RULED_LINE = re.compile(r"[-=:+`\s]*")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+")


class Columns(NamedTuple):
    """Which columns of a roster hold a bot's name, URL and token."""

    name: int
    url: int
    token: int | None
    names_people: bool  # the names may well be those of whoever filled in a form


def find_columns(row: Sequence[str], name_heading: str | None) -> Columns | None:
    """Return the columns that `row` names, or None if it is not a header.

    `name_heading` is the tournament file's `roster_name_column`, if it has one.
    """
    if len(row) - row.count("") > _MAX_HEADINGS:
        raise ArenaError(f"the row is over the limit of {_MAX_HEADINGS:,} columns. Delete some.")
    if not _HINT_OF_URL.search(unicodedata.normalize("NFKC", " ".join(row))):
        return None  # far quicker than weighing each cell
    headings = {column: _words(cell) for column, cell in enumerate(row) if cell}
    urls = _best_columns(headings, _url_score)
    tokens = _best_columns(headings, _token_score)
    if name_heading is None:
        names = _name_columns(headings)
    else:
        names = [column for column in headings if name_key(row[column]) == name_key(name_heading)]
    if not names or not urls or {*names} & {*urls}:
        return None
    for role, best in (("name", names), ("url", urls), ("token", tokens)):
        if len(best) > 1:
            fix = 'Rename the one that is not, for instance to "note".'
            if role == "name" and name_heading is None:
                fix = f"Say which in the tournament file, as in {name_column_key(row[best[1]])}"
            raise ArenaError(
                f"the columns {quoted(row[best[0]])} and {quoted(row[best[1]])} could both be "
                f"the bot's {role}. {fix}"
            )
    if tokens and "env" in headings[tokens[0]]:
        raise ArenaError(
            f"a roster cannot name environment variables, as {quoted(row[tokens[0]])} does. "
            'Use a column "token", or enter these bots under [[bots]] with token_env.'
        )
    chosen = headings[names[0]]
    # In a form's export, a plain "Name" is often the respondent's own.
    is_personal = chosen & _ANY_PERSON or any(each & _FORM for each in headings.values())
    names_people = name_heading is None and bool(is_personal) and not chosen & _ENTRANT
    return Columns(names[0], urls[0], tokens[0] if tokens else None, names_people)


def name_column_key(heading: str) -> str:
    return f"roster_name_column = {quoted(heading)}"


def _name_columns(headings: Mapping[int, set[str]]) -> list[int]:
    """Return the columns that fit a bot's name best.

    If several are returned, it is unclear which of them holds the name.

    In a form's export, a plain "Name" beside a team's column is taken for a person's name.
    """
    teams = _best_columns(headings, _team_name_score)
    plain = [column for column, words in headings.items() if words in ({"name"}, {"names"})]
    if teams and any(words & _FORM for words in headings.values()):
        return teams
    return [*plain, *teams] or _best_columns(headings, _personal_name_score)


def _words(heading: str) -> set[str]:
    """Return the words of a heading that carry meaning, in lower case."""
    # Advice in brackets, as in "Bot URL (https://...)", is not part of the heading.
    text = re.sub(r"\(.*?\)", " ", unicodedata.normalize("NFKC", heading[:200]), flags=re.DOTALL)
    if "://" in text and len(text.split()) == 1:
        return set()  # a bot's URL, whatever words it holds
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-zR])", " ", text.replace("GitH", "Gith")).casefold()
    return set(re.findall(r"[^\W_]+", _JOINED.sub(r"\1 \2", text))) - _FILLER


def _best_columns(headings: Mapping[int, set[str]], fit: Callable[[set[str]], int]) -> list[int]:
    fits = {column: fit(words) for column, words in headings.items()}
    best = max(fits.values(), default=0)
    return [column for column, each in fits.items() if each == best > 0]


def _team_name_score(words: set[str]) -> int:
    """Return how well a heading fits a team's name. As in the other scores, 0 is not at all."""
    if words & (_PERSON | _URL | {"token"}) or not words & _ENTRANT:
        return 0
    rest = words - _ENTRANT - {"your", "name", "names"}
    if words & {"name", "names"}:
        # "Team rep name" may be a person's name, so that heading does not beat "Team".
        return 1 if rest else 2
    return int(rest <= {"called", "which", "are", "you", "on", "in"})


def _personal_name_score(words: set[str]) -> int:
    if words & {"name", "names"}:
        return int(words <= _ANY_PERSON | {"name", "names"})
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
    """Return the text and the header of the one sheet that lists bots."""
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
    """Yield the rows that are not blank, each with the line that it starts on."""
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
        # A cell is over 128 kB, which is also caused by a quote that is never closed.
        pass
    raise ArenaError(
        f'line {line}: a cell starts with a " that is never closed. Remove or close it.'
    )


def _find_header(
    text: str, name_heading: str | None, separators: str = _SEPARATORS
) -> _Header | None:
    """Return the roster's header, or None if it has none.

    The separator is the one under which the headings are recognised. Counting separators in the
    text would not do, because titles and cells may contain other ones.
    """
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
    """Return the last of `headers` that is above every bot.

    A title such as "Team names, bot URLs" can pass for a header too.
    """
    top = min(header.line for header in headers)
    below = enumerate(text.split("\n")[top:], top + 1)
    first_bot = next((number for number, line in below if "://" in line), math.inf)
    above_bots = [header for header in headers if header.line < first_bot]
    return max(above_bots, key=lambda header: (header.line, len(header.cells)))


def _is_entry(row: _Row, header: _Header) -> bool:
    """Return whether `row` is meant as a bot, and not as a title, a comment or a header."""
    columns = header.columns
    name, url = _cell(row, columns.name), _cell(row, columns.url)
    if (name, url) == (header.cells[columns.name], header.cells[columns.url]):
        # This row is the header, which is repeated where exports were joined.
        return False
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
