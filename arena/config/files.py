"""A file's text, whichever editor or spreadsheet saved it."""

import codecs
import re
import stat
from collections.abc import Callable
from pathlib import Path

from arena.config.model import MAX_FILE_BYTES
from arena.errors import ArenaError

# The mark of UTF-32-LE begins with that of UTF-16-LE, so it goes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DOCUMENTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%PDF")
_SAVE_AS_UTF8 = 'Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
# What the letters of other code pages turn into when they are read as Western European text.
_GARBLE = re.compile(r"[À-ž]{4}|[\x80-\U0010ffff]{5}|[ƒˆ˜¤¦¨¬¯¸\ufffd]|[‚†‡‰£¥¶][^\W\d]|[a-z][‚‡‰]")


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


def read_text(path: Path) -> str:
    """The file's text, with "\\n" for every kind of line end."""
    data = read_bytes(path)
    if data.startswith(_DOCUMENTS):
        raise ArenaError(f"this is a workbook or a document, not plain text. {_SAVE_AS_UTF8}")
    text = _decode(data).rstrip("\0\x1a")
    if "\0" in text:
        raise ArenaError(f"this is not a text file, or it mixes encodings. {_SAVE_AS_UTF8}")
    # Files that were joined have a byte-order mark where each one began.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r{1,2}\n|\r", "\n", text))


def _decode(data: bytes) -> str:
    encoding = _wide_encoding(data) or "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise ArenaError(f"the {encoding.upper()} text is damaged. {_SAVE_AS_UTF8}") from None
    return _decode_code_page(data.splitlines(keepends=True))


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[:400:2].count(0), data[1:400:2].count(0)
    if abs(even - odd) > len(data[:400]) // 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decode_code_page(lines: list[bytes]) -> str:
    """A wrong guess would publish a garbled name, so only a plausible reading counts."""
    doubtful_lines = []
    for encoding, is_plausible in (("cp1252", _suits_windows), ("mac-roman", _suits_a_mac)):
        # HttpSession by line, because one tool may have added rows to another's file.
        texts = [_decode_line(line, encoding, is_plausible) for line in lines]
        if None not in texts:
            return "".join(filter(None, texts))
        doubtful_lines.append(texts.index(None) + 1)
    raise ArenaError(
        f"line {max(doubtful_lines)} is in an encoding that cannot be told. {_SAVE_AS_UTF8}"
    )


def _decode_line(line: bytes, encoding: str, is_plausible: Callable[[str], bool]) -> str | None:
    try:
        return line.decode()
    except UnicodeDecodeError:
        text = line.decode(encoding, errors="replace")
        return text if not _GARBLE.search(text) and is_plausible(text) else None


def _suits_windows(text: str) -> bool:
    # Accented letters of a Mac come out as these capitals, in the middle of a word.
    return not re.search(r"[a-z][ŠŒŽŸ]|[A-Z][ŠŒŽŸ][a-z]", text)


def _suits_a_mac(text: str) -> bool:
    words = [word for word in re.findall(r"[^\0-@\[-`{-\x7f]+", text) if not word.isascii()]
    return all(word.isalpha() and word[1:] == word[1:].lower() for word in words)
