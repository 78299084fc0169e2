"""The live site of a season: its table at the top, and each round's site under /rounds/NAME/."""

from collections.abc import Iterable
from dataclasses import replace
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, abort, redirect, request
from flask.typing import ResponseReturnValue

from arena.config.model import Season
from arena.markup import readable_json
from arena.publishing.publication import ROUNDS
from arena.site.rendering import HOME
from arena.site.season import season_page
from arena.standings.season import SEASON_COPIES
from arena.web.live import ROUND_KEY, CachedPage, live_sites, season_site

# These are the same in every round. A round's other pages have one address, under its folder.
_AT_THE_TOP = ("site.rules", "site.protocol")
_TYPES = {"json": "application/json", "csv": "text/csv", "md": "text/plain"}


def add_seasons(app: Flask) -> None:
    app.wsgi_app = _with_rounds(app.wsgi_app)  # type: ignore[assignment]
    app.before_request(_route)


def _with_rounds(app: WSGIApplication) -> WSGIApplication:
    def mounted(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        match environ.get("PATH_INFO", "").split("/", 3):
            case ["", folder, name, rest] if folder == ROUNDS:
                environ["SCRIPT_NAME"] = f"{environ.get('SCRIPT_NAME', '')}/{ROUNDS}/{name}"
                environ["PATH_INFO"], environ[ROUND_KEY] = f"/{rest}", name
        return app(environ, start_response)

    return mounted


def _route() -> ResponseReturnValue | None:
    sites, name = live_sites(), request.environ.get(ROUND_KEY)
    season, query = sites.file.current(), request.full_path.removesuffix("?")
    if name is not None:
        top = request.script_root.rsplit("/", 2)[0]
        if not isinstance(season, Season) or name not in {each.slug for each in season.all_rounds}:
            del request.environ[ROUND_KEY]
            request.root_path = top
            abort(404)
        # A team has one link, whatever the round.
        return redirect(top + query, 307) if "teams" in request.blueprints else None
    if not isinstance(season, Season) or request.blueprint != "site":
        return None
    address = request.path.removeprefix("/") or HOME
    if address in (HOME, "leaderboard.json", *SEASON_COPIES):
        return _table(season, address)
    if request.endpoint in (*_AT_THE_TOP, "site.static"):
        return None
    return redirect(f"{request.script_root}/{ROUNDS}/{sites.latest_round().slug}{query}")


def _table(season: Season, address: str) -> ResponseReturnValue:
    sites = live_sites()
    board = sites.season_board(season)
    if address == HOME:
        site = replace(season_site(season), stale=sites.is_stale(season))
        return CachedPage.of(season_page(site, board)).response()
    text = SEASON_COPIES.get(address, readable_json)(board)
    return CachedPage.of(text).response(_TYPES[address.rpartition(".")[2]])
