"""Reads a file as bytes, as text or as TOML, and explains what is wrong with it."""

import re
import stat
import tomllib
from pathlib import Path
from typing import Any

from arena.config.model import MAX_FILE_BYTES
from arena.config.values import BACKSLASH_HINT
from arena.errors import ArenaError
from arena.text import printable, shorten

_UNICODE = ["ascii", "utf-8", "utf-8-sig"]
_UNICODE += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
# The code pages, each with how many times likelier than Windows-1252 it must be. A few names are
# little evidence, and below these margins some Western ones were misread: "Bøje" as "Břje".
# They suit the scores of the chardet series that pyproject.toml names.
_MARGINS = {"cp1252": 1, "cp1250": 2.5, "cp1251": 2, "cp1253": 2.5, "cp1254": 2.3}
_MARGINS |= {"mac-roman": 1.6, "cp932": 1.5, "cp949": 2.5, "gb18030": 1.5}
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DOCUMENTS = (*WORKBOOK_MARKS, b"{\\rtf", b"%PDF")

# tomllib needs time and memory that grow with the square of a dotted key's parts.
_ENDLESS_KEY = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}"""
)
_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)
_TOML_HINTS = {
    r"[=\[,]\s*[“”„‘’«]|[“”‘’»]\s*\]?\s*$": 'Use straight quotes ("), not typographic ones.',
    r"^[^\"'#]*[\u00a0\u2000-\u200b\u202f\u3000]": (
        "The line holds a no-break or invisible space: retype its spaces."
    ),
    r'=[^\'#]*"[^"]*\\': BACKSLASH_HINT,
    r"(?i)=\s*(true|false|yes|no|on|off)\s*(#|$)": "Write true or false, in lower case.",
    r"=\s*\d{4}-\d": "Write a date and time in full, with seconds: 2030-01-31T18:00:00",
    r"^\s*(;|//)": "Start a comment with #.",
    r"^\s*[\w-]+\s*:": "Write key = value, with = and no colon.",
    r"=\s*\d[\d.,' ]*\w{0,7}\s*(#|$)": "Write a plain number, such as 1000, or put text in quotes.",
    r"=\s*\[?\s*[^\s\"'\[{#]": 'Put text in quotes, as in name = "Otters".',
    r"=\s*(#|$)": "Give the key a value, or remove the line.",
}


def read_bytes(path: Path) -> bytes:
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


def decode(
    data: bytes, path: Path, warnings: list[str], fix: str, code_page: str | None = None
) -> str:
    """The text of the file `path`, with "\\n" for every kind of line end.

    Text that is not Unicode is read in `code_page`, or else in the likeliest one with a warning.
    `fix` tells the user how to have the file read rightly.
    """
    import chardet  # slow to import, and many commands read no file

    if data.startswith(_DOCUMENTS):
        raise ArenaError(f"this is a workbook or a document, not plain text. {fix}")
    readings = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=MAX_FILE_BYTES,
        compat_names=False,
        include_encodings=[*_UNICODE, *([code_page] if code_page else _MARGINS)],
        no_match_encoding=code_page or "cp1252",
    )
    western = sum(each["confidence"] for each in readings if each["encoding"] == "cp1252")
    best = next(  # they come likeliest first
        each
        for each in readings
        if each["confidence"] >= western * _MARGINS.get(each["encoding"] or "", 1)
    )
    # chardet names none for a short file with a control character, such as DOS's end mark.
    encoding = (best["encoding"] or "utf-8").upper().replace("CP125", "WINDOWS-125")
    try:
        text = data.decode(encoding).rstrip("\0\x1a")
    except UnicodeDecodeError as error:
        line = len((data[: error.start].decode(encoding, "replace") + ".").splitlines())
        raise ArenaError(
            f"line {line}: the {encoding} text is damaged, or is in another encoding. {fix}"
        ) from None
    if "\0" in text:
        raise ArenaError(f"this is not a text file, or it mixes encodings. {fix}")
    if not (code_page or text.isascii() or encoding.startswith("UTF")):
        warning = (
            f"{path} is not Unicode, so {encoding.title()} was assumed, which may garble names."
        )
        warnings.append(printable(f"Warning: {warning} {fix}"))
    # Files that were joined have a byte-order mark where each one began.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r{1,2}\n|\r", "\n", text))


def read_toml(path: Path, warnings: list[str]) -> dict[str, Any]:
    text = decode(read_bytes(path), path, warnings, "Save it as UTF-8.")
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
    """The line itself is not shown, because it may hold a token."""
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
