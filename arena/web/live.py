"""The pages of a tournament that may be running. It only ever reads the store."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import NamedTuple

from arena.config.model import Tournament
from arena.errors import ArenaError
from arena.formats.round_robin import Plan
from arena.site.pages import Pages
from arena.site.totals import PageTotals
from arena.standings.tally import Follower
from arena.storage.results import Store, read_store
from arena.tournament.planning import make_plan
from arena.web.context import site_of
from arena.web.current import TournamentFile, Trouble
from arena.web.pace import Pace

_CACHED_BYTES = 32_000_000


class Rendered(NamedTuple):
    body: bytes
    etag: str


class _Totals:
    """What one store's games add up to under one plan."""

    def __init__(self, plan: Plan) -> None:
        self.follower = Follower(plan)
        self.results = PageTotals()

    def still_hold(self, plan: Plan, store: Store) -> bool:
        return plan == self.follower.plan and self.follower.can_follow(store)

    def catch_up(self, store: Store) -> None:
        for stored in self.follower.new_games(store):
            self.results.add(stored.game)


class LiveSite:
    """Visitors share one look at the store, and one rendering of each page, until there is news."""

    def __init__(self, file: TournamentFile, interval_s: float) -> None:
        self._file = file
        self._pace = Pace(interval_s)
        self._lock = threading.Lock()
        self._trouble = Trouble("The site keeps the last standings that it could read.")
        self._totals: _Totals | None = None
        self._seen: object = None
        self._cache: dict[Hashable, Rendered] = {}
        self._cached_bytes = 0
        self._tournament = file.current()
        self._refresh(self._tournament)

    @property
    def store_path(self) -> Path:
        return self._tournament.store_path

    def rendered(self, key: Hashable, render: Callable[[Pages], str]) -> Rendered:
        """What `render` makes of the present standings. Equal keys must mean equal pages."""
        with self._lock:
            self._look_for_news()
            if key not in self._cache:
                if self._cached_bytes > _CACHED_BYTES:
                    self._forget_pages()
                body = render(self._pages).encode()
                self._cache[key] = Rendered(body, hashlib.sha256(body).hexdigest()[:32])
                self._cached_bytes += len(body)
            return self._cache[key]

    def _look_for_news(self) -> None:
        tournament = self._file.current()
        if self._pace.due() or tournament != self._tournament:
            self._tournament = tournament
            with self._pace.working():
                try:
                    self._refresh(tournament)
                except ArenaError as error:
                    self._trouble.report(error)
                else:
                    self._trouble.clear()

    def _refresh(self, tournament: Tournament) -> None:
        with read_store(tournament.store_path) as store:
            counts = (store.last_serial(), store.void_count())
            seen, totals = (tournament, counts, store.seeds(), store.versions()), self._totals
            if totals and seen == self._seen and totals.still_hold(totals.follower.plan, store):
                return
            plan = make_plan(tournament, store)
            if totals is None or not totals.still_hold(plan, store):
                totals = _Totals(plan)
            totals.catch_up(store)
            board = totals.follower.leaderboard(store)
        self._pages = Pages(site_of(tournament), board, totals.follower.tally, totals.results)
        self._totals, self._seen = totals, seen
        self._forget_pages()

    def _forget_pages(self) -> None:
        self._cache, self._cached_bytes = {}, 0
