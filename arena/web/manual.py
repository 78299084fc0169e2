"""Renders the protocol and the rules, which are Markdown files, as pages of the live site."""

import itertools
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flask import Blueprint, Response, send_file
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from arena.web.live import render_page

_PACKAGE = Path(__file__).parent.parent
SCHEMA_FILE = _PACKAGE / "protocol" / "schema.json"
# The two documents' paths in a clone of the repository.
PROTOCOL, RULES = "protocol.md", "docs/reference/rules.md"
_ON_THE_SITE = {
    "protocol.md": "protocol.html",
    "rules.md": "rules.html",
    "schema.json": "schema.json",
}
_PAGES = {PROTOCOL: ("protocol.html", "Write a bot"), RULES: ("rules.html", "Rules")}

source_routes = Blueprint("manual", __name__)  # the files that the protocol's page links to


class Manual(NamedTuple):
    """A rendered document and its table of contents."""

    contents: list[tuple[str, str]]  # each section's id and title
    html: Markup


@source_routes.get("/protocol.md")
def protocol_source() -> Response:
    return send_file(manual_file(PROTOCOL), mimetype="text/plain")


@source_routes.get("/schema.json")
def schema() -> Response:
    return send_file(SCHEMA_FILE, mimetype="application/json")


def manual_page(source: str) -> str:
    """Render `PROTOCOL` or `RULES` as a page of the current site."""
    section, title = _PAGES[source]
    manual = read_manual(source)
    return render_page("live/manual.html", root="", section=section, title=title, manual=manual)


def manual_file(source: str) -> Path:
    """Return a document's path: in the installed package, or else in the repository's clone."""
    packaged = _PACKAGE / "protocol" / Path(source).name
    return packaged if packaged.exists() else _PACKAGE.parent / source


@cache
def read_manual(source: str) -> Manual:
    """Render a Markdown document, with an id on each heading and links fitted to the site."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(manual_file(source).read_text(encoding="utf-8"))
    contents = []
    for token, following in itertools.pairwise(tokens):
        token.attrs.pop("style", None)  # a column's alignment, which our CSP would block
        if token.type == "heading_open":
            anchor = re.sub(r"[^\w\- ]", "", following.content.lower()).replace(" ", "-")
            token.attrs["id"] = anchor
            if token.tag == "h2":
                contents.append((anchor, following.content))
        for child in token.children or ():
            if child.type == "link_open":
                _point_at_site(child)
    return Manual(contents, Markup(parser.renderer.render(tokens, parser.options, {})))


def _point_at_site(link: Token) -> None:
    """Point a relative link at the site's page, or make it plain text if the site lacks it."""
    target = str(link.attrs["href"])
    if target.startswith(("#", "http://", "https://")):
        return
    path, mark, anchor = target.partition("#")
    if page := _ON_THE_SITE.get(Path(path).name):
        link.attrs["href"] = page + mark + anchor
    else:
        del link.attrs["href"]
