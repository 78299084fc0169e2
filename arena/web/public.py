"""The live site's public routes. The static site's pages have the same addresses here."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from flask import Blueprint, abort, redirect, request, send_file
from werkzeug import Response

from arena.errors import ArenaError
from arena.site.charts import RatingAxis
from arena.site.pages import MAX_ROWS, Pages
from arena.site.rendering import HOME, REPLAYS, game_address
from arena.site.replay import replay_page
from arena.site.totals import GameSummary
from arena.standings.model import Leaderboard, Row
from arena.standings.text import csv_text, excel_csv_text, json_text, markdown
from arena.storage.results import Store, StoredGame, read_store
from arena.web.live import live_site, render_page
from arena.web.manual import SCHEMA_FILE, manual_file, manual_html

_GAMES_PER_PAGE = 48
_COLUMN_ROWS = 10  # on the projector
_SLIDE_ROWS = 2 * _COLUMN_ROWS

routes = Blueprint("site", __name__, static_folder="assets", static_url_path="/live-assets")


def _cached(render: Callable[[Pages], str], *query: int, mimetype: str = "text/html") -> Response:
    """Renders once for all visitors, and answers 304 to one who has the page already."""
    body, etag = live_site().cached((request.path, *query), render)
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


def _game(store: Store, game_id: str) -> StoredGame:
    found = None
    with suppress(ArenaError):  # its message names the store
        found = store.game(game_id)
    return found or abort(404, "No finished game has this id, or several start with it.")


@routes.get("/")
@routes.get("/<_stem>.html")
@routes.get("/bots/<_stem>.html")
@routes.get("/variants/<_stem>.html")
def page(_stem: str = "") -> Response:
    """Any page in `Pages.by_address`."""
    address = request.path.removeprefix("/") or HOME
    return _cached(lambda pages: (pages.by_address.get(address) or abort(404)).render(MAX_ROWS))


@routes.get(f"/{REPLAYS}")
def replays() -> Response:
    before = max(0, request.args.get("before", 0, type=int))

    def render(pages: Pages) -> str:
        with _store() as store:
            last = min(before - 1, store.last_serial()) if before else store.last_serial()
            after = max(0, last - _GAMES_PER_PAGE)
            window = list(itertools.takewhile(lambda each: each.serial <= last, store.games(after)))
        games = [
            GameSummary.of(game) for _, game, _, _ in window if pages.plan.includes(game.scheduled)
        ]
        return pages.replay_list(games[::-1], before=before, older=after and after + 1)

    return _cached(render, before)


@routes.get("/games/<game_id>.html")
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

    return _cached(render)


@routes.get("/find")
def find() -> Response:
    with _store() as store:
        found = _game(store, request.args.get("game", "")).game
    return redirect(game_address(found.game))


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
    return _cached(lambda _: render_page("live/protocol.html", root="", manual=manual_html()))


@routes.get("/protocol.md")
def protocol_source() -> Response:
    return send_file(manual_file(), mimetype="text/plain")


@routes.get("/schema.json")
def schema() -> Response:
    return send_file(SCHEMA_FILE, mimetype="application/json")


@routes.get("/projector")
@routes.get("/projector.html")
def projector() -> Response:
    """The standings as slides that each fill one screen."""
    number = request.args.get("slide", 0, type=int)
    return _cached(lambda pages: _slide_page(pages.board, number), number)


class _Slide(NamedTuple):
    title: str
    rows: list[Row]  # all of these standings, of which the slide shows those from `start`
    start: int


def _slides(board: Leaderboard) -> list[_Slide]:
    """Every bot overall, then the top of each variant that has games."""
    starts = range(0, len(board.overall) or 1, _SLIDE_ROWS)
    if len(board.variants) == 1:
        return [_Slide(next(iter(board.variants)), board.overall, start) for start in starts]
    return [_Slide("Overall", board.overall, start) for start in starts] + [
        _Slide(name, rows, 0) for name, rows in board.variants.items() if rows and rows[0].games
    ]


def _slide_page(board: Leaderboard, number: int) -> str:
    slides = _slides(board)
    number %= len(slides)
    title, rows, start = slides[number]
    shown = rows[start : start + _SLIDE_ROWS]
    height = len(shown) if len(rows) <= _COLUMN_ROWS else math.ceil(min(len(rows), _SLIDE_ROWS) / 2)
    return render_page(
        "live/projector.html",
        root="",
        board=board,
        title=title,
        first=start + 1,
        last=start + len(shown),
        columns=[column for column in (shown[:height], shown[height:]) if column],
        layout="two" if len(rows) > _COLUMN_ROWS else "few" if len(rows) <= 6 else "one",
        axis=RatingAxis(rows),
        number=number,
        count=len(slides),
    )
