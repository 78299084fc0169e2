"""The live site's public addresses. Those that the static site has too are the same in both."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from flask import Blueprint, abort, current_app, redirect, render_template, request, send_file
from werkzeug import Response

from arena.errors import ArenaError
from arena.site import rendering
from arena.site.pages import Pages
from arena.site.replay import replay_page
from arena.site.totals import Summary
from arena.standings.text import csv_text, json_text, markdown
from arena.storage.results import Store, StoredGame, read_store
from arena.web.live import LiveSite
from arena.web.manual import SCHEMA_FILE, manual_file, manual_html
from arena.web.projector import projector_page

LIVE_KEY = "arena.live"
_GAMES_PER_PAGE = 48

views = Blueprint("site", __name__, static_folder="assets", static_url_path="/live-assets")


def _live() -> LiveSite:
    live: LiveSite = current_app.extensions[LIVE_KEY]
    return live


def _shared(render: Callable[[Pages], str], *query: int, mimetype: str = "text/html") -> Response:
    """The same bytes for every visitor, and none for one who has them already."""
    body, etag = _live().rendered((request.path, *query), render)
    response = Response(body, mimetype=mimetype, headers={"Cache-Control": "no-cache"})
    response.set_etag(etag)
    return response.make_conditional(request)


def _named(names: Iterable[str], address_of: Callable[[str], str]) -> str:
    """The one of `names` whose page was asked for."""
    matches = (name for name in names if f"/{address_of(name)}" == request.path)
    return next(matches, None) or abort(404)


@contextmanager
def _store() -> Iterator[Store]:
    try:
        with read_store(_live().store_path) as store:
            yield store
    except ArenaError:  # its message names the organiser's files
        abort(503, "The results cannot be read just now.")


def _game(store: Store, game_id: str) -> StoredGame:
    found = None
    with suppress(ArenaError):  # its message names the store
        found = store.game(game_id)
    return found or abort(404, "No finished game has this id, or several start with it.")


@views.get("/")
@views.get(f"/{rendering.HOME}")
def home() -> Response:
    return _shared(Pages.home)


@views.get("/variants/<_stem>.html")
def variant(_stem: str) -> Response:
    def render(pages: Pages) -> str:
        return pages.variant(_named(pages.variant_addresses, pages.variant_addresses.__getitem__))

    return _shared(render)


@views.get("/bots/<_stem>.html")
def bot(_stem: str) -> Response:
    return _shared(lambda pages: pages.bot(_named(pages.plan.bots, rendering.bot_address)))


@views.get(f"/{rendering.FAIR_PLAY}")
def fair_play() -> Response:
    return _shared(Pages.fair_play)


@views.get(f"/{rendering.REPLAYS}")
def replays() -> Response:
    before = max(0, request.args.get("before", 0, type=int))

    def render(pages: Pages) -> str:
        with _store() as store:
            last = min(before - 1, store.last_serial()) if before else store.last_serial()
            after = max(0, last - _GAMES_PER_PAGE)
            window = list(itertools.takewhile(lambda each: each.serial <= last, store.games(after)))
        games = [
            Summary.of(game) for _, game, _, _ in window if pages.plan.includes(game.scheduled)
        ]
        return pages.replay_list(games[::-1], before=before, older=after and after + 1)

    return _shared(render, before)


@views.get("/games/<game_id>.html")
def replay(game_id: str) -> Response:
    def render(pages: Pages) -> str:
        with _store() as store:
            _, game, _, void_reason = _game(store, game_id)
            rules = store.played_rules(game.variant) or abort(404)
        notice = None
        if void_reason is not None:
            notice = f"The organiser voided this game, so it does not count. Reason: {void_reason}"
        elif not pages.plan.includes(game.scheduled):
            notice = "This game is no longer part of the tournament, so it does not count."
        entered = set(game.seats).issubset(pages.plan.bots)
        return replay_page(pages.site, game, rules, link_bots=entered, notice=notice)

    return _shared(render)


@views.get("/find")
def find() -> Response:
    with _store() as store:
        found = _game(store, request.args.get("game", "")).game
    return redirect(rendering.game_address(found.game))


@views.get("/projector")
@views.get("/projector.html")
def projector() -> Response:
    number = request.args.get("slide", 0, type=int)
    return _shared(lambda pages: projector_page(pages, number), number)


@views.get("/leaderboard.json")
def leaderboard_json() -> Response:
    return _shared(lambda pages: json_text(pages.board), mimetype="application/json")


@views.get("/leaderboard.csv")
def leaderboard_csv() -> Response:
    return _shared(lambda pages: csv_text(pages.board), mimetype="text/csv")


@views.get("/leaderboard.md")
def leaderboard_markdown() -> Response:
    return _shared(lambda pages: markdown(pages.board), mimetype="text/plain")


@views.get("/protocol")
@views.get("/protocol.html")
def protocol() -> Response:
    return _shared(lambda _: render_template("protocol.html", root="", manual=manual_html()))


@views.get("/protocol.md")
def protocol_source() -> Response:
    return send_file(manual_file(), mimetype="text/plain")


@views.get("/schema.json")
def schema() -> Response:
    return send_file(SCHEMA_FILE, mimetype="application/json")
