"""Where each page is, and the template environment that renders it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from arena.text import counted, file_stem, printable

HOME, REPLAYS, FAIR_PLAY = "index.html", "replays.html", "fair-play.html"
ASSETS = "arena-assets"
PAGE_FOLDERS = ("bots", "games", "variants")


@lru_cache(maxsize=4096)
def bot_address(bot: str) -> str:
    return f"bots/{file_stem(bot)}.html"


def variant_address(variant: str) -> str:
    return f"variants/{file_stem(variant)}.html"


def game_address(game_id: str) -> str:
    return f"games/{game_id}.html"


def root_from(address: str) -> str:
    """Links are relative, so the site works from disk and under any path."""
    return "../" * address.count("/")


TEMPLATE_FOLDER = Path(__file__).with_name("templates")
ASSET_FOLDER = Path(__file__).with_name("assets")
_NO_DATA = "–"


@dataclass(frozen=True)
class Site:
    """What the frame round every page shows."""

    name: str
    live: bool = False
    registration: bool = False

    @property
    def links(self) -> list[tuple[str, str]]:
        links = [
            (HOME, "Standings"),
            (REPLAYS, "Replays"),
            (FAIR_PLAY, "Fair play"),
        ]
        if self.live:
            links += [("projector.html", "Projector"), ("protocol.html", "Write a bot")]
        if self.registration:
            links.append(("join", "Enter a team"))
        return links


@lru_cache(maxsize=4096)
def isolated(text: str) -> Markup:
    """Other people's text, whose writing direction must not spill into ours."""
    return Markup("<bdi>%s</bdi>") % printable(text)


def _figure(pattern: str) -> Callable[[float | None], str]:
    return lambda value: _NO_DATA if value is None else pattern.format(value)


FILTERS: dict[str, Callable[..., Any]] = {
    "isolated": isolated,
    "printable": printable,
    "counted": counted,
    "thousands": _figure("{:,}"),
    "whole": _figure("{:.0f}"),
    "percent": _figure("{:.1%}"),
    "ms": _figure("{:,.1f}"),
    "bot_address": bot_address,
    "game_address": game_address,
}


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # compiling is most of what a small site costs
    )
    environment.filters.update(FILTERS)
    return environment


def render(template: str, site: Site, address: str, /, **values: object) -> str:
    """The page at `address`. Pass `root` for a page that is served somewhere else."""
    frame = {"site": site, "address": address, "root": root_from(address)}
    return _environment().get_template(template).render(frame | values)
