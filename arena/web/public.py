"""The live site's public routes. The static site's pages have the same addresses here."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import segno
from flask import Blueprint, abort, current_app, redirect, request, send_file
from markupsafe import Markup
from werkzeug import Response

from arena.bots.http.addresses import is_loopback
from arena.errors import ArenaError
from arena.site.charts import RatingAxis
from arena.site.pages import MAX_ROWS, Pages
from arena.site.rendering import HOME, REPLAYS, game_address, render
from arena.site.replay import replay_page
from arena.site.search import FAULTS, RESULTS, Filters
from arena.site.totals import GameSummary
from arena.standings.model import Leaderboard, Row
from arena.standings.text import csv_text, excel_csv_text, json_text, markdown
from arena.storage.results import Store, StoredGame, read_store
from arena.storage.teams import reading_teams
from arena.text import name_key
from arena.web.finals import finals_page, on_stage
from arena.web.live import live_site, render_page
from arena.web.manual import PROTOCOL, RULES, SCHEMA_FILE, manual_file, read_manual
from arena.web.reviews import live_reviews

PUBLIC_URL_KEY = "ARENA_PUBLIC_URL"
_LONGEST_SITE = 300  # characters, which a QR code can hold whatever the Host header
_NO_SUCH_GAME = "No finished game has this id, or several start with it."
_COLUMN_ROWS = 10  # on the projector
_SLIDE_ROWS = 2 * _COLUMN_ROWS

routes = Blueprint("site", __name__, static_folder="assets", static_url_path="/live-assets")


def _cached(
    make: Callable[[Pages], str], *query: Hashable, mimetype: str = "text/html"
) -> Response:
    """Renders once for all visitors, and answers 304 to one who has the page already."""
    body, etag = live_site().cached((request.script_root, request.path, *query), make)
    response = Response(body, mimetype=mimetype, headers={"Cache-Control": "no-cache"})
    response.set_etag(etag)
    return response.make_conditional(request)


@contextmanager
def _store() -> Iterator[Store]:
    try:
        with read_store(live_site().store_path) as store:
            yield store
    except ArenaError:  # its message names the organiser's files
        abort(503, "The results cannot be read just now.")


def _game(store: Store, game_id: str) -> StoredGame | None:
    try:
        return store.game(game_id)
    except ArenaError as error:
        if error.__cause__ is not None:  # the store is at fault, and not the id
            raise
        return None


@routes.get("/")
@routes.get("/<_stem>.html")
@routes.get("/bots/<_stem>.html")
@routes.get("/variants/<_stem>.html")
def page(_stem: str = "") -> Response:
    """Any page in `Pages.by_address`."""
    address = request.path.removeprefix("/") or HOME
    reviews = live_reviews()

    def make(pages: Pages) -> str:
        return (reviews.added_to(pages).by_address.get(address) or abort(404)).render(MAX_ROWS)

    return _cached(make, address.startswith("bots/") and reviews.revision)


@routes.get(f"/{REPLAYS}")
def replays() -> Response:
    before = max(0, request.args.get("before", 0, type=int))
    filters = Filters(*(request.args.get(name, "") for name in Filters._fields))

    def make(pages: Pages) -> str:
        found = live_site().index.find(filters, before)
        with _store() as store:
            stored = [next(store.games(after=serial - 1), None) for serial in found.serials]
        return pages.replay_list(
            [GameSummary.of(each.game) for each in stored if each and each.serial in found.serials],
            found=found,
            filters=filters,
            results=RESULTS,
            faults=FAULTS,
            links={text: _list_address(filters, at) for text, at in found.links.items()},
        )

    return _cached(make, filters, before)


def _list_address(filters: Filters, before: int | None = None) -> str:
    query = {
        name: value for name, value in (*filters._asdict().items(), ("before", before)) if value
    }
    return f"{REPLAYS}?{urlencode(query)}" if query else REPLAYS


@routes.get("/games/<game_id>.html")
def replay(game_id: str) -> Response:
    def make(pages: Pages) -> str:
        with _store() as store:
            _, game, _, void_reason = _game(store, game_id) or abort(404, _NO_SUCH_GAME)
            rules = store.played_rules(game.variant) or abort(404)
        notice = None
        if void_reason is not None:
            notice = f"This game was voided, so it does not count. Reason: {void_reason}"
        elif not pages.format.includes(game.scheduled):
            notice = "This game is no longer part of the tournament, so it does not count."
        entered = set(game.seats).issubset(pages.plan.bots)
        review = f"{game.game}.review.json" if pages.site.analysis else None
        return replay_page(
            pages.site,
            game,
            rules,
            link_bots=entered,
            notice=notice,
            follows=True,
            review_address=review,
        )

    return _cached(make)


@routes.get("/find")
def find() -> Response:
    """Takes a bot's name, the start of a game's id, or a part of a name, in that order."""
    text = request.args.get("game", "")
    key, bots = name_key(text), live_site().tournament().bots
    names = {name_key(bot.name): bot.name for bot in bots}
    if key not in names:
        with _store() as store:
            if found := _game(store, text):
                return redirect(game_address(found.game.game))
        holders = [each for each in names if key and key in each]
        if len(holders) != 1:
            abort(404, f"{_NO_SUCH_GAME} It names {'several bots' if holders else 'no bot'}.")
        (key,) = holders
    return redirect(_list_address(Filters(bot=names[key])))


@routes.get("/leaderboard.json")
def leaderboard_json() -> Response:
    return _cached(lambda pages: json_text(pages.board), mimetype="application/json")


@routes.get("/leaderboard.csv")
def leaderboard_csv() -> Response:
    return _cached(lambda pages: csv_text(pages.board), mimetype="text/csv")


@routes.get("/leaderboard-excel.csv")
def leaderboard_excel_csv() -> Response:
    return _cached(lambda pages: excel_csv_text(pages.board), mimetype="text/csv")


@routes.get("/leaderboard.md")
def leaderboard_markdown() -> Response:
    return _cached(lambda pages: markdown(pages.board), mimetype="text/plain")


@routes.get("/protocol")
@routes.get("/protocol.html")
def protocol() -> Response:
    return _manual_page(PROTOCOL, "protocol.html", "Write a bot")


@routes.get("/rules")
@routes.get("/rules.html")
def rules() -> Response:
    return _manual_page(RULES, "rules.html", "Rules")


def _manual_page(source: str, section: str, title: str) -> Response:
    values = {"section": section, "title": title, "manual": read_manual(source)}
    return _cached(lambda _: render_page("live/manual.html", root="", **values))


@routes.get("/protocol.md")
def protocol_source() -> Response:
    return send_file(manual_file(PROTOCOL), mimetype="text/plain")


@routes.get("/schema.json")
def schema() -> Response:
    return send_file(SCHEMA_FILE, mimetype="application/json")


@routes.get("/projector")
@routes.get("/projector.html")
def projector() -> Response:
    """A knockout's bracket, or the standings as slides that each fill one screen."""
    if live_site().board().bracket:
        showing = on_stage()
        return _cached(lambda pages: finals_page(pages, showing), showing and showing.game.game)
    number, join_url = request.args.get("slide", 0, type=int), _join_url()
    return _cached(lambda pages: _slide_page(pages, number, join_url), number, join_url)


def _join_url() -> str | None:
    """None unless teams can join. A phone cannot visit the localhost that a projector shows."""
    if (registration := live_site().tournament().registration) is None:
        return None
    with suppress(ArenaError), reading_teams(registration.teams_path) as teams:
        if teams.is_open() and teams.places_taken() < registration.max_teams:
            is_local = is_loopback(urlsplit(request.url_root).hostname or "localhost")
            site = current_app.config[PUBLIC_URL_KEY] or (is_local and teams.site())
            return f"{site or request.url_root[:_LONGEST_SITE]}join"
    return None


@lru_cache(maxsize=8)
def _qr_code(url: str) -> Markup:
    """Dark on light in either theme, or cameras may not read it."""
    code = segno.make_qr(url, error="m")
    return Markup(code.svg_inline(light="#fff", omitsize=True, svgclass="qr", title="QR code"))


class _Slide(NamedTuple):
    variant: str | None
    rows: list[Row]  # all of these standings, of which the slide shows those from `start`
    start: int


def _slides(board: Leaderboard) -> list[_Slide]:
    """Every bot overall, then the top of each variant that has games."""
    starts = range(0, len(board.overall) or 1, _SLIDE_ROWS)
    if len(board.variants) == 1:
        return [_Slide(next(iter(board.variants)), board.overall, start) for start in starts]
    return [_Slide(None, board.overall, start) for start in starts] + [
        _Slide(name, rows, 0) for name, rows in board.variants.items() if rows and rows[0].games
    ]


def _slide_page(pages: Pages, number: int, join_url: str | None) -> str:
    slides = _slides(pages.board)
    number %= len(slides)
    variant, rows, start = slides[number]
    shown = rows[start : start + _SLIDE_ROWS]
    height = len(shown) if len(rows) <= _COLUMN_ROWS else math.ceil(min(len(rows), _SLIDE_ROWS) / 2)
    return render(
        "live/projector.html",
        pages.site,
        "projector.html",
        board=pages.board,
        title=variant or "Overall",
        so_far=pages.progress(variant),
        first=start + 1,
        last=start + len(shown),
        columns=[column for column in (shown[:height], shown[height:]) if column],
        layout="two" if len(rows) > _COLUMN_ROWS else "few" if len(rows) <= 6 else "one",
        axis=RatingAxis(rows, pages.board),
        number=number,
        count=len(slides),
        join_url=join_url,
        qr_code=join_url and _qr_code(join_url),
    )
