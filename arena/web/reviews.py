"""Serves reviews of games, and finds a bot's habits: the mistakes that it makes most often.

A game's review is its chances to win, its lucky cards and its mistakes. Reviews and habits are both
slow to compute, so the site's worker process computes them when a visitor first asks.
"""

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
_CACHE_S = 120  # habits are kept at least this long, however fast a bot's games come in

_Entry = tuple[Path, str, str]  # a round's results file, a bot's name and the bot's version

routes = Blueprint("reviews", __name__)


class _FoundHabits(NamedTuple):
    """A bot's habits, the ids of the games that they come from, and when they were found."""

    games: list[str]
    at: float
    habits: Habits


class Reviews:
    """A cache of each bot's habits, which is refreshed in the background."""

    def __init__(self, background: Background) -> None:
        self.background = background
        self._found: dict[_Entry, _FoundHabits] = {}
        self._in_progress: set[_Entry] = set()
        self._one_bot_at_a_time = trio.Lock()
        self._searches_done = 0

    @property
    def revision(self) -> tuple[int, float]:
        """A value that changes whenever a bot's cached page may show outdated habits."""
        return self._searches_done, time.monotonic() // _CACHE_S

    def added_to(self, pages: Pages) -> Pages:
        """Make `pages` get its bots' habits from this cache, and return it."""
        pages.habits = self._habits
        return pages

    def _habits(self, bot: str, latest: Sequence[GameSummary]) -> Habits | None:
        """Return the habits that were last found, and start a new search if they are outdated."""
        entry = live_site().store_path, bot, latest[0].version_of(bot) if latest else ""
        ids, known = [game.game for game in latest][:HABIT_GAMES], self._found.get(entry)
        is_due = not known or (known.games != ids and time.monotonic() - known.at > _CACHE_S)
        if is_due and entry not in self._in_progress and (stored := _stored(ids)):
            seats = [
                (game, rules, game.seats.index(bot))
                for game, rules in stored
                if not unsupported_reason(rules)
                and game.seats.index(bot) not in game.absent
                and game.moves
            ]
            self._in_progress.add(entry)

            async def start() -> None:
                self.background.start_soon(partial(self._find, entry, ids, seats))

            self.background.run(start)
        return known.habits if known else None

    async def _find(
        self, entry: _Entry, ids: list[str], seats: list[tuple[PlayedGame, Rules, int]]
    ) -> None:
        try:
            async with self._one_bot_at_a_time:
                found = [
                    await self.background.call_when_idle(stored_mistakes, entry[0], *each)
                    for each in seats
                ]
        finally:
            self._in_progress.remove(entry)
        habits = habits_of(found)
        self._found[entry] = _FoundHabits(ids, time.monotonic(), habits._replace(mistakes=[]))
        self._searches_done += 1


def _stored(ids: Sequence[str]) -> list[tuple[PlayedGame, Rules]]:
    """Return these games with their rules, or nothing if any of them cannot be read."""
    try:
        with read_store(live_site().store_path) as store:
            games = [store.game(each).game for each in ids]
            return [(game, rules) for game in games if (rules := store.played_rules(game.variant))]
    except ArenaError:
        return []


def add_reviews(app: Flask, background: Background) -> None:
    """Add the route for reviews, and the cache of habits, to `app`."""
    app.extensions[REVIEWS_KEY] = Reviews(background)
    app.register_blueprint(routes)


def live_reviews() -> Reviews:
    """Return the current app's cache of habits."""
    found: Reviews = current_app.extensions[REVIEWS_KEY]
    return found


@routes.get("/games/<game_id>.review.json")
def review(game_id: str) -> Response:
    """Answer with a game's review, or with `{"pending":true}` while it is being computed."""
    if not current_site().analysis or not (stored := _stored([game_id])):
        abort(404)
    ((game, rules),) = stored
    content = live_reviews().background.poll(
        stored_review_json, live_site().store_path, game, rules
    )
    return Response(content, mimetype="application/json")
