"""Escapes other people's text for Markdown, spreadsheets and JSON."""

import html
import json
import re
import unicodedata

import msgspec

from arena.text import printable

# Besides Markdown's own marks: GitHub's maths, emoji and bare links, and Jekyll's braces.
_MARKDOWN_MARKS = re.compile(r"[\\`*_{}\[\]()#!|~$:@]|(?<=www)\.", re.IGNORECASE)


def markdown_text(text: str) -> str:
    return html.escape(_MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text)), quote=False)


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text)
    formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula else text


def readable_json(value: object) -> str:
    """Indented JSON in plain ASCII, which no terminal acts on and every encoding can hold."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    return re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text) + "\n"
