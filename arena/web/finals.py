"""A knockout on the projector: its bracket, and the game that the organiser has stepped to."""

import time

import msgspec
from flask import Blueprint, Response, abort

from arena.formats.knockout import Knockout
from arena.rules.describe import ENDINGS_IN_WORDS
from arena.site.pages import Pages
from arena.site.rendering import render
from arena.site.replay import frames_of
from arena.tournament.messages import Showing
from arena.web.live import live_site, live_sites

_LINGER_S = 8.0  # the last position stays up for so long, and then the bracket is back
_MOST_MATCHES = 8  # of a stage that is over, and is still shown

routes = Blueprint("finals", __name__)


def on_stage() -> Showing | None:
    scheduler = live_sites().scheduler
    status = scheduler and scheduler.status.rounds.get(live_site().tournament().slug)
    showing = status.showing if status else None
    is_over = showing and showing.ended_at and time.time() > showing.ended_at + _LINGER_S
    return None if is_over else showing


def finals_page(pages: Pages, showing: Showing | None) -> str:
    format = pages.format
    if not isinstance(format, Knockout):
        abort(503, "The round's format has just changed.")
    to_play = [match for match in format.matches if match.winner is None]
    waits_for: list[str] = []
    if showing is None:
        # The next game is of the first match that waits for no absent bot.
        missing = pages.absent.keys() - live_site().state().forfeiting
        ready = [match for match in to_play if None not in match.bots]
        now = next((match for match in ready if missing.isdisjoint(match.members)), None)
        waits_for = sorted(missing.intersection(bot for match in ready for bot in match.members))
    else:
        to_play = [match for match in format.matches if match.members == showing.game.members]
        now = next(iter(to_play), None)
    first = format.stages - _MOST_MATCHES.bit_length() + 1
    return render(
        "live/finals.html",
        pages.site,
        "projector.html",
        board=pages.board,
        format=format,
        now=now,
        waits_for=waits_for,
        first_stage=min([first, *(match.stage for match in to_play)]),
    )


@routes.get("/projector.json")
def shown_so_far() -> Response:
    """No move leaves the server before its time, and nor does the result."""
    shown = None
    if showing := on_stage():
        game = showing.game
        rules = live_site().tournament().variants
        played_by = next(each for each in rules if each.name == game.variant)
        replay = frames_of(game, played_by)
        is_whole = showing.ended_at or time.time() >= showing.started_at + showing.seconds
        count = max(0, int((time.time() - showing.started_at) * 1000 / showing.move_ms))
        shown = {
            "game": game.game,
            "names": game.seats,
            "top": replay.top,
            "piles": played_by.discard_piles,
            "stacks": played_by.style == "stacks",
            "places": replay.places,
            "frames": replay.frames if is_whole else replay.frames[:count],
            "move_ms": 0 if showing.ended_at else showing.move_ms,
            "result": {"winners": game.winners, "ending": ENDINGS_IN_WORDS[game.ending]}
            if is_whole
            else None,
        }
    return Response(msgspec.json.encode(shown), mimetype="application/json")
