"""A knockout on the projector: its bracket, and the game that the organiser has stepped to."""

import itertools
import math
import time
from typing import Any, NamedTuple

from arena.config.model import Tournament
from arena.formats.knockout import BracketMatch, Knockout
from arena.lifecycle.machine import RoundState
from arena.rules.describe import ENDINGS_IN_WORDS
from arena.site.pages import Pages
from arena.site.replay import frames_of
from arena.tournament.messages import Showing
from arena.web.live import live_sites

_LINGER_S = 8.0  # the last position stays up for so long, and then the bracket is back
# More than this on one slide could not be read across a room.
_MOST_COLUMNS, _MOST_MATCHES = 4, 8


class Column(NamedTuple):
    """Matches of one stage, as many as fit the screen's height."""

    stage: int
    matches: list[BracketMatch]


class ShownGame(NamedTuple):
    """The game that is being played out for the room, and how far that has got."""

    showing: Showing
    moves: int | None  # None once all of them, and the result, may be seen


def shown_game(round: Tournament) -> ShownGame | None:
    """Return the round's game that the projector is to show now, if there is one."""
    status, now = live_sites().status(round), time.time()
    if status is None or (showing := status.showing) is None:
        return None
    if showing.ended_at and now > showing.ended_at + _LINGER_S:
        return None
    if showing.ended_at or now >= showing.started_at + showing.seconds:
        return ShownGame(showing, None)
    return ShownGame(showing, max(0, int((now - showing.started_at) * 1000 / showing.move_ms)))


def game_so_far(shown: ShownGame, round: Tournament) -> dict[str, Any]:
    """Return what the card table draws. No move or result leaves the server early."""
    showing, game = shown.showing, shown.showing.game
    rules = next(each for each in round.variants if each.name == game.variant)
    replay = frames_of(game, rules)
    result = {"winners": game.winners, "ending": ENDINGS_IN_WORDS[game.ending]}
    return {
        "game": game.game,
        "names": game.seats,
        "top": replay.top,
        "piles": rules.discard_piles,
        "stacks": rules.style == "stacks",
        "places": replay.places,
        "frames": replay.frames[: shown.moves],
        "move_ms": 0 if showing.ended_at else showing.move_ms,
        "result": result if shown.moves is None else None,
    }


def bracket_slides(format: Knockout) -> list[list[Column]]:
    """Return the bracket's columns, slide by slide.

    A large bracket leaves out the early stages that are over, and slides that name no bot yet.
    """
    undecided = (match.stage for match in format.matches if match.winner is None)
    first = min([format.stages - _MOST_COLUMNS + 1, *undecided])
    shown = (match for match in format.matches if match.stage >= first and not match.is_bye)
    columns = []
    for stage, group in itertools.groupby(shown, lambda match: match.stage):
        matches = sorted(group, key=lambda match: match.third_place)
        height = math.ceil(len(matches) / math.ceil(len(matches) / _MOST_MATCHES))
        columns += [
            Column(stage, matches[at : at + height]) for at in range(0, len(matches), height)
        ]
    slides = (columns[at : at + _MOST_COLUMNS] for at in range(0, len(columns), _MOST_COLUMNS))
    return [each for each in slides if any(m.members for column in each for m in column.matches)]


def headline(pages: Pages, state: RoundState, shown: ShownGame | None) -> dict[str, object]:
    """Return the match that is on or next as `now`, and the absent bots that matches wait for."""
    assert isinstance(pages.format, Knockout)
    matches = pages.format.matches
    if shown is not None:
        own = (match for match in matches if match.members == shown.showing.game.members)
        return {"now": next(own, None), "waits_for": []}
    missing = pages.absent.keys() - state.forfeiting
    ready = [match for match in matches if match.winner is None and None not in match.bots]
    return {
        "now": next((match for match in ready if missing.isdisjoint(match.members)), None),
        "waits_for": sorted(missing.intersection(bot for each in ready for bot in each.members)),
    }
