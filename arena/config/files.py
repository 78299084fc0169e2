"""Reads a file as bytes, text, TOML or a workbook, and explains what is wrong with it."""

import csv
import io
import re
import stat
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from arena.config.model import MAX_FILE_BYTES
from arena.config.values import BACKSLASH_HINT
from arena.system.errors import ArenaError, quoted
from arena.system.text import printable, shorten

_UNICODE = ["ascii", "utf-8", "utf-8-sig"]
_UNICODE += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
# One code page for each writing system. A few names are too little evidence to tell the Latin code
# pages apart: the bytes of "Bøje" in Windows-1252 are "Břje" in Windows-1250.
_CODE_PAGES = ["cp1252", "cp1251", "cp1253", "cp932", "cp949", "gb18030"]
_NAMES_SHOWN = 5
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DOCUMENTS = (*WORKBOOK_MARKS, b"{\\rtf", b"%PDF")

# tomllib needs time and memory that grow with the square of a dotted key's parts.
_ENDLESS_KEY = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}"""
)
_TOML_NAME = re.compile(r"""\bname[ \t]*=[ \t]*["']([^"'\n]{1,200})""")
_SAVE_AS_UTF8 = "Save it as UTF-8."
_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)
# Advice for a line of invalid TOML, by a pattern that finds the mistake. The first match counts.
_TOML_HINTS = {
    r"[=\[,]\s*[“”„‘’«]|[“”‘’»]\s*\]?\s*$": 'Use straight quotes ("), not typographic ones.',
    r"^[^\"'#]*[\u00a0\u2000-\u200b\u202f\u3000]": (
        "The line holds a no-break or invisible space: retype its spaces."
    ),
    r'=[^\'#]*"[^"]*\\': BACKSLASH_HINT,
    r"(?i)=\s*(true|false|yes|no|on|off)\s*(#|$)": "Write true or false, in lower case.",
    r"=\s*\d{4}-\d": "Write a date and time in full, with seconds: 2030-01-31T18:00:00",
    r"^\s*```": "Remove the lines of backticks, which came with the copied text.",
    r"^\s*(;|//)": "Start a comment with #.",
    r"^\s*[\w-]+\s*:": "Write key = value, with = and no colon.",
    r"=\s*\d[\d.,' ]*\w{0,7}\s*(#|$)": "Write a plain number, such as 1000, or put text in quotes.",
    r"=\s*\[?\s*[^\s\"'\[{#]": 'Put text in quotes, as in name = "Otters".',
    r"=\s*(#|$)": "Give the key a value, or remove the line.",
}

# The remaining constants are for workbooks.
_MAX_UNPACKED_BYTES = 32 << 20
_MAX_CELLS = 1_000_000
_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits
_SAVE_AS_CSV = 'Save the sheet of bots as "CSV UTF-8".'


class Text(NamedTuple):
    """The text of a file, and its encoding if that had to be assumed."""

    content: str
    assumed_encoding: str | None


def read_bytes(path: Path) -> bytes:
    """Return the content of a regular file of at most 1 MiB, or raise `ArenaError`."""
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise ArenaError("this is a folder or a device. Give the path of a file.")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        meant = Path(f"{path}.toml")
        hint = f"Did you mean {meant}?" if meant.is_file() else "Check the path."
        raise ArenaError(f"there is no such file. {hint}") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ArenaError(f"cannot read it: {cause}. Check the path and its permissions.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ArenaError("the file is over the limit of 1 MiB. Check that it is the right one.")
    return data


def decode(data: bytes, fix: str, code_page: str | None = None) -> Text:
    """Return a file's text, with "\n" for every kind of line end.

    Text that is not Unicode is read in `code_page`, or in the likeliest code page if none is given.
    `fix` tells the user how to have the file read rightly.
    """
    import chardet  # slow to import, and many commands read no file

    if data.startswith(_DOCUMENTS):
        raise ArenaError(f"this is a workbook or a document, not plain text. {fix}")
    detected = chardet.detect(
        data,
        max_bytes=MAX_FILE_BYTES,
        compat_names=False,
        include_encodings=[*_UNICODE, *([code_page] if code_page else _CODE_PAGES)],
        no_match_encoding=code_page or "cp1252",
    )
    # chardet names no encoding for a short file with a control character, such as DOS's end mark.
    encoding = (detected["encoding"] or "utf-8").upper().replace("CP125", "WINDOWS-125")
    try:
        text = data.decode(encoding).rstrip("\0\x1a")
    except UnicodeDecodeError as error:
        line = len((data[: error.start].decode(encoding, "replace") + ".").splitlines())
        raise ArenaError(
            f"line {line}: the {encoding} text is damaged, or is in another encoding. {fix}"
        ) from None
    if "\0" in text:
        raise ArenaError(f"this is not a text file, or it mixes encodings. {fix}")
    is_known = code_page or text.isascii() or encoding.startswith("UTF")
    # Files that were joined have a byte-order mark where each one began.
    text = re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r{1,2}\n|\r", "\n", text))
    return Text(text, None if is_known else encoding.title())


def encoding_warning(path: Path, assumed: str, names: Iterable[str], fix: str) -> str:
    """Return a warning that shows how the names in a file read in the encoding that was assumed."""
    affected = [quoted(name) for name in names if not name.isascii()]
    shown = ", ".join(affected[:_NAMES_SHOWN]) + (", ..." if affected[_NAMES_SHOWN:] else "")
    result = f"It gives {shown}. If that is wrong:" if affected else "If any text looks wrong:"
    return printable(f"Warning: {path} is not Unicode, so {assumed} was assumed. {result} {fix}")


def read_toml(path: Path, warnings: list[str]) -> dict[str, Any]:
    """Return the keys of a TOML file. If its encoding had to be assumed, add to `warnings`."""
    text, assumed = decode(read_bytes(path), _SAVE_AS_UTF8)
    if assumed:  # only names are shown, because other values may be secrets
        warnings.append(encoding_warning(path, assumed, _TOML_NAME.findall(text), _SAVE_AS_UTF8))
    if endless := _ENDLESS_KEY.search(text):
        number = text.count("\n", 0, endless.start()) + 1
        raise ArenaError(f"line {number} has a name with over 64 dots. Shorten it.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ArenaError(_explain_toml_error(str(error), text)) from None
    except RecursionError:
        raise ArenaError("brackets are nested too deeply. No key needs more than two.") from None
    except ValueError:
        raise ArenaError("a number has thousands of digits. Shorten it.") from None


def _explain_toml_error(message: str, text: str) -> str:
    """Return tomllib's `message` with advice.

    The result never quotes the faulty line, which may hold a token.
    """
    position = _POSITION.fullmatch(message)
    problem = printable(shorten(position[1] if position else message, 120))
    lines = text.rstrip("\n").split("\n")
    number = min(int(position[2]), len(lines)) if position and position[2] else len(lines)
    hint = _toml_hint(problem, lines[number - 1][:500])
    return f"line {number} is not valid TOML ({problem}). {hint}"


def _toml_hint(problem: str, line: str) -> str:
    if problem.startswith(("Cannot", "Duplicate")):
        return "Give each key and [table] once, and start each bot with a line [[bots]]."
    for pattern, hint in _TOML_HINTS.items():
        if re.search(pattern, line):
            return hint
    return "Check the quotes, commas and brackets on this line and those before it."


def read_sheets(data: bytes) -> dict[str, str]:
    """Return each visible sheet of a workbook as CSV text, by the sheet's name."""
    import python_calamine as calamine  # most rosters are text

    sheets, cells = {}, 0
    try:
        _refuse_large_archive(data)
        workbook = calamine.load_workbook(io.BytesIO(data))
        for each in workbook.sheets_metadata:
            if each.visible != calamine.SheetVisibleEnum.Visible:
                continue
            sheet = workbook.get_sheet_by_name(each.name)
            last_row, last_column = sheet.end or (0, 0)
            if (cells := cells + (last_row + 1) * (last_column + 1)) > _MAX_CELLS:
                raise ArenaError(
                    f"sheet {quoted(each.name)} reaches row {last_row + 1:,} and column "
                    f"{last_column + 1:,}, and the limit is 1 million cells in all. {_SAVE_AS_CSV}"
                )
            text = io.StringIO()
            rows = sheet.to_python(skip_empty_area=False)
            csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
            sheets[each.name] = text.getvalue()
    except calamine.PasswordError:
        raise ArenaError(f"the workbook has a password. {_SAVE_AS_CSV}") from None
    except (calamine.CalamineError, zipfile.BadZipFile, OSError, ValueError) as error:
        cause = printable(shorten(str(error), 100))
        raise ArenaError(
            f"this is a workbook that is damaged, or no workbook ({cause}). {_SAVE_AS_CSV}"
        ) from None
    return sheets


def _refuse_large_archive(data: bytes) -> None:
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ArenaError(
                    f"unpacked, the workbook is over the limit of 32 MiB. {_SAVE_AS_CSV}"
                )


def _cell_text(value: object) -> str:
    """Return a cell's text as a spreadsheet would export it.

    A spreadsheet rounds a long token of digits as if it were a number. Such a cell comes out in the
    form 1.23457E+19, by which the reader of rosters notices the damage.
    """
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return f"{value:.15g}" if abs(value) < _EXACT_BELOW else f"{value:.5E}"
    return " ".join(str(value).splitlines())
