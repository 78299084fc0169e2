"""The pages' addresses, and the one Jinja environment, which renders static and live pages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from arena.standings.season import points_text
from arena.standings.text import margin_text, stage_name
from arena.text import counted, file_stem, printable

HOME, REPLAYS, FAIR_PLAY = "index.html", "replays.html", "fair-play.html"
ASSETS = "arena-assets"
ASSET_FOLDER = Path(__file__).with_name("assets")
PAGE_FOLDERS = ("bots", "games", "variants")
_LONG_NAME = 24  # characters, past which a name may get smaller type


@dataclass(frozen=True)
class Site:
    """What every page may show, apart from the results."""

    name: str
    season: str | None = None  # the name of the one that this is a round of
    is_season: bool = False
    live: bool = False
    registration: bool = False
    playing: bool = False  # a run is playing now, which only the live site can know
    stale: bool = False  # the store cannot be read, so the results are the last that could be
    analysis: bool = False
    only_play: bool = False  # the site of `arena play`, which has no tournament
    only_review: bool = False  # likewise, that of `arena review --out`

    @property
    def links(self) -> list[tuple[str, str]]:
        if self.only_play:
            return [("play", "Play"), ("rules.html", "Rules")]
        if self.only_review:
            return [(HOME, "Habits")]
        links = [(HOME, "Standings"), (REPLAYS, "Replays"), (FAIR_PLAY, "Fair play")]
        if self.is_season:
            links = [(HOME, "Season")]
        elif self.season:
            links.insert(0, (f"../../{HOME}", "Season"))
        if self.live:
            links += [("projector.html", "Projector"), ("rules.html", "Rules")]
            links += [("play", "Play"), ("protocol.html", "Write a bot")]
        if self.registration:
            links.append(("join", "Enter a team"))
        return links


@lru_cache(maxsize=4096)
def bot_address(bot: str) -> str:
    return f"bots/{file_stem(bot)}.html"


def variant_address(variant: str) -> str:
    return f"variants/{file_stem(variant)}.html"


def game_address(game_id: str) -> str:
    return f"games/{game_id}.html"


@lru_cache(maxsize=4096)
def _isolated(text: str) -> Markup:
    """Other people's text, whose writing direction must not spill into ours."""
    tag = '<bdi class="long">%s</bdi>' if len(text) > _LONG_NAME else "<bdi>%s</bdi>"
    return Markup(tag) % printable(text)


def _number(pattern: str) -> Callable[[float | None], str]:
    return lambda value: "–" if value is None else pattern.format(value)


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # compiling is most of what a small site costs
)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_ENVIRONMENT.filters.update(
    isolated=_isolated,
    printable=printable,
    counted=counted,
    thousands=_number("{:,}"),
    whole=_number("{:.0f}"),
    margin=margin_text,
    points=points_text,
    stage_name=stage_name,
    percent=_number("{:.1%}"),
    ms=_number("{:,.1f}"),
    bot_address=bot_address,
    game_address=game_address,
)


def render(template: str, site: Site, address: str, /, **values: object) -> str:
    """The page at `address`. Its links to other pages start with the value `root`.

    Without one they are relative, so that the site works from disk and under any path.
    """
    if values.get("root") is None:
        values["root"] = "../" * address.count("/")
    return _ENVIRONMENT.get_template(template).render(values, site=site, address=address)
