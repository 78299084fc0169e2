"""The live site's reviews, which the background makes when a visitor first asks for one."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio
from flask import Blueprint, Flask, abort, current_app
from werkzeug import Response

from arena.engine.evaluator import unsupported_reason
from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.site.habits import Habits, habits_of
from arena.site.pages import Pages
from arena.site.totals import GameSummary
from arena.storage.results import read_store
from arena.system.errors import ArenaError
from arena.web.background import Background, stored_mistakes, stored_review_json
from arena.web.live import current_site, live_site

REVIEWS_KEY = "arena.reviews"
HABIT_GAMES = 20
_KEEP_S = 120  # however fast a bot's games come in

_Entry = tuple[Path, str, str]  # a round's store, a bot and its version

routes = Blueprint("reviews", __name__)


class _Known(NamedTuple):
    games: list[str]
    at: float
    habits: Habits


class Reviews:
    def __init__(self, background: Background) -> None:
        self.background = background
        self._known: dict[_Entry, _Known] = {}
        self._wanted: set[_Entry] = set()
        self._one_bot = trio.Lock()
        self._done = 0

    @property
    def revision(self) -> tuple[int, float]:
        """A bot's page may be kept for as long as this stays the same."""
        return self._done, time.monotonic() // _KEEP_S

    def added_to(self, pages: Pages) -> Pages:
        pages.habits = self._habits
        return pages

    def _habits(self, bot: str, latest: Sequence[GameSummary]) -> Habits | None:
        """The last that were found. If they are out of date, the background is set to work."""
        entry = live_site().store_path, bot, latest[0].version_of(bot) if latest else ""
        ids, known = [game.game for game in latest][:HABIT_GAMES], self._known.get(entry)
        is_due = not known or (known.games != ids and time.monotonic() - known.at > _KEEP_S)
        if is_due and entry not in self._wanted and (stored := _stored(ids)):
            seats = [
                (game, rules, game.seats.index(bot))
                for game, rules in stored
                if not unsupported_reason(rules)
                and game.seats.index(bot) not in game.absent
                and game.moves
            ]
            self._wanted.add(entry)

            async def start() -> None:
                self.background.start_soon(partial(self._find, entry, ids, seats))

            self.background.run(start)
        return known.habits if known else None

    async def _find(
        self, entry: _Entry, ids: list[str], seats: list[tuple[PlayedGame, Rules, int]]
    ) -> None:
        try:
            async with self._one_bot:
                found = [
                    await self.background.call_when_idle(stored_mistakes, entry[0], *each)
                    for each in seats
                ]
        finally:
            self._wanted.remove(entry)
        habits = habits_of(found)
        self._known[entry] = _Known(ids, time.monotonic(), habits._replace(mistakes=[]))
        self._done += 1


def _stored(ids: Sequence[str]) -> list[tuple[PlayedGame, Rules]]:
    """Nothing, if a game is not there or the store cannot be read."""
    try:
        with read_store(live_site().store_path) as store:
            games = [store.game(each).game for each in ids]
            return [(game, rules) for game in games if (rules := store.played_rules(game.variant))]
    except ArenaError:
        return []


def add_reviews(app: Flask, background: Background) -> None:
    app.extensions[REVIEWS_KEY] = Reviews(background)
    app.register_blueprint(routes)


def live_reviews() -> Reviews:
    found: Reviews = current_app.extensions[REVIEWS_KEY]
    return found


@routes.get("/games/<game_id>.review.json")
def review(game_id: str) -> Response:
    if not current_site().analysis or not (stored := _stored([game_id])):
        abort(404)
    ((game, rules),) = stored
    content = live_reviews().background.poll(
        stored_review_json, live_site().store_path, game, rules
    )
    return Response(content, mimetype="application/json")
