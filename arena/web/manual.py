"""The protocol's manual as HTML."""

import itertools
import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_PACKAGE = Path(__file__).parent.parent
SCHEMA_FILE = _PACKAGE / "protocol" / "schema.json"


def manual_file() -> Path:
    """A wheel has it in the package, and a checkout at its root."""
    packaged = _PACKAGE / "protocol" / "protocol.md"
    return packaged if packaged.exists() else _PACKAGE.parent / "protocol.md"


@cache
def manual_html() -> Markup:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(manual_file().read_text(encoding="utf-8"))
    for token, following in itertools.pairwise(tokens):
        token.attrs.pop("style", None)  # a column's alignment, which our CSP would block
        if token.type == "heading_open":
            token.attrs["id"] = re.sub(r"[^\w\- ]", "", following.content.lower()).replace(" ", "-")
        for child in token.children or ():
            if child.type == "link_open":
                _point_at_site(child)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _point_at_site(link: Token) -> None:
    """Of the checkout's files, the site has only the schema. Links to the others become text."""
    target = str(link.attrs["href"])
    if target.endswith(SCHEMA_FILE.name):
        link.attrs["href"] = SCHEMA_FILE.name
    elif not target.startswith(("#", "http://", "https://")):
        del link.attrs["href"]
