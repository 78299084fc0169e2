"""The live site's state: the tournament file, the standings and a cache of rendered pages.

It is refreshed when a visitor asks for a page, and it never writes to the store.
"""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flask import current_app, has_request_context, request, url_for

from arena.config.model import Season, Tournament
from arena.errors import ArenaError
from arena.formats.plan import Plan
from arena.player.process import PlayerProcess
from arena.site.pages import Pages
from arena.site.rendering import Site, render
from arena.site.search import GameIndex
from arena.site.totals import PageTotals
from arena.standings.following import Follower
from arena.standings.model import Leaderboard
from arena.storage.luck import LuckFile
from arena.storage.results import Store, read_store
from arena.storage.results_writer import is_locked
from arena.text import printable_lines
from arena.tournament.loading import load_file, rounds_of
from arena.tournament.planning import make_plan

LIVE_KEY = "arena.live"
SITE_KEY = "arena.site"  # for an app that has no tournament
ROUND_KEY = "arena.round"  # in a request's environment: the round of a season that it asks for
_MAX_CACHED_BYTES = 32_000_000
_log = logging.getLogger(__name__)


class LogOnce:
    """Logs an error for the organiser once, however often it recurs. Visitors never see it."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence
        self._logged: str | None = None

    def log(self, error: ArenaError) -> None:
        if str(error) != self._logged:
            _log.warning("Warning: %s\n%s", printable_lines(str(error)), self._consequence)
        self._logged = str(error)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Logs an `ArenaError` instead of raising it. After a success, it is logged anew."""
        try:
            yield
        except ArenaError as error:
            self.log(error)
        else:
            self._logged = None


class _RefreshTimer:
    """Limits how often something is refreshed, however many visitors ask for it."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._next = float("-inf")

    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        now = time.monotonic()
        # Wait longer after a slow refresh, so that most of a core is left for the referee.
        wait_s = max(self._interval_s, 4 * (now - started))
        self._next = now + min(wait_s, 10 * self._interval_s)


class _File:
    """Follows edits to the file, and keeps the last good version while it is broken."""

    def __init__(self, path: Path, interval_s: float) -> None:
        self._path = path.absolute()
        self._loaded = load_file(path)
        self._timer = _RefreshTimer(interval_s)
        self._lock = threading.Lock()
        self._errors = LogOnce("The site keeps the last good version of the file.")

    def current(self, *, reread: bool = False) -> Tournament | Season:
        with self._lock:
            if reread or self._timer.due():
                with self._timer.refreshing(), self._errors.catching():
                    self._loaded = load_file(self._path)
            return self._loaded


class _Totals:
    """What one store's games add up to under one plan."""

    def __init__(self, plan: Plan) -> None:
        self.follower = Follower(plan)
        self.results = PageTotals()
        self.index = GameIndex()

    def still_hold(self, plan: Plan, store: Store) -> bool:
        return plan == self.follower.plan and self.follower.can_follow(store)

    def catch_up(self, store: Store) -> None:
        for stored in self.follower.new_games(store):
            self.index.add(stored.serial, self.results.add(stored.game))


class CachedPage(NamedTuple):
    body: bytes
    etag: str


class LiveSite:
    """Visitors share one read of the store, and one rendering of each page, until it changes."""

    def __init__(self, sites: "LiveSites", tournament: Tournament, interval_s: float) -> None:
        self._file, self._is_playing, self._tournament = sites.file, sites.is_playing, tournament
        self._timer = _RefreshTimer(interval_s)
        self._lock = threading.Lock()
        self._errors = LogOnce("The site keeps the last standings that it could read.")
        self._totals: _Totals | None = None
        self._seen: object = None
        self._cache: dict[Hashable, CachedPage] = {}
        self._cached_bytes = 0
        self._refresh(tournament)

    def tournament(self, *, reread: bool = False) -> Tournament:
        """The round as its file was last read."""
        rounds = rounds_of(self._file.current(reread=reread))
        own = (each for each in rounds if each.path == self._tournament.path)
        return next(own, self._tournament)

    def board(self) -> Leaderboard:
        with self._lock:
            self._keep_current()
            return self._pages.board

    @property
    def plan(self) -> Plan:
        return self._pages.plan

    @property
    def store_path(self) -> Path:
        return self._tournament.store_path

    @property
    def index(self) -> GameIndex:
        """The games that count. Use it only within `cached`, which holds the lock."""
        assert self._totals is not None
        return self._totals.index

    def cached(self, key: Hashable, make: Callable[[Pages], str]) -> CachedPage:
        """What `make` makes of the current standings. Equal keys must mean equal pages."""
        with self._lock:
            self._keep_current()
            if key not in self._cache:
                if self._cached_bytes > _MAX_CACHED_BYTES:
                    self._clear_cache()
                body = make(self._pages).encode()
                self._cache[key] = CachedPage(body, hashlib.sha256(body).hexdigest()[:32])
                self._cached_bytes += len(body)
            return self._cache[key]

    def _keep_current(self) -> None:
        tournament = self.tournament()
        if self._timer.due() or tournament != self._tournament:
            self._tournament = tournament
            with self._timer.refreshing(), self._errors.catching():
                try:
                    self._refresh(tournament)
                except ArenaError:
                    self._mark_stale()
                    raise

    def _refresh(self, tournament: Tournament) -> None:
        # The lock comes first, so that a run that ends meanwhile is not taken for a stopped one.
        site = replace(site_of(tournament), playing=self._is_playing(tournament))
        with read_store(tournament.store_path) as store:
            counts = store.last_serial(), store.void_count(), store.entry_count()
            absent = list(store.absences())
            seen = (
                tournament,
                site,
                counts,
                absent,
                store.seeds(),
                store.versions(),
                store.waits(),
                store.rulings(),
                store.fixed_plan(),
                LuckFile(store.path).size(),
                not store.has_games() and _seeding_state(tournament),
            )
            totals = self._totals
            if totals and seen == self._seen and totals.still_hold(totals.follower.plan, store):
                return
            plan = make_plan(tournament, store)
            if totals is None or not totals.still_hold(plan, store):
                totals = _Totals(plan)
            totals.catch_up(store)
            board = totals.follower.leaderboard(store)
        self._pages = Pages(site, board, totals.follower.tally, totals.results, absent=absent)
        self._totals, self._seen = totals, seen
        self._clear_cache()

    def _mark_stale(self) -> None:
        if not self._pages.site.stale:
            self._pages.site, self._seen = replace(self._pages.site, stale=True), None
            self._clear_cache()

    def _clear_cache(self) -> None:
        self._cache, self._cached_bytes = {}, 0


def _seeding_state(tournament: Tournament) -> list[object]:
    """It changes when the rounds that seed a bracket finish, and is quick to read."""
    state: list[object] = []
    for round in rounds_of(tournament.seeding) if tournament.seeding else ():
        with read_store(round.store_path) as store:
            state.append((store.finished_plan(), store.void_count(), store.seeds()))
        state.append(LuckFile(round.store_path).size())
    return state


class LiveSites:
    """The site of a round, or of each round of a season."""

    def __init__(self, path: Path, interval_s: float, player: PlayerProcess | None = None) -> None:
        self.file, self.player = _File(path, interval_s), player
        self._interval_s, self._timer = interval_s, _RefreshTimer(interval_s)
        self._lock = threading.Lock()
        self._by_path: dict[Path, LiveSite] = {}
        self._last_played: dict[Path, int] = {}
        for round in rounds_of(self.file.current()):
            self.of(round)

    def of(self, round: Tournament) -> LiveSite:
        with self._lock:
            if round.path not in self._by_path:
                self._by_path[round.path] = LiveSite(self, round, self._interval_s)
            return self._by_path[round.path]

    def is_playing(self, round: Tournament) -> bool:
        """The player keeps a store locked between its turns too."""
        if self.player is None:
            return is_locked(round.store_path)
        status = self.player.status.rounds.get(round.slug)
        return status is not None and status.state in ("playing", "pausing", "elsewhere")

    def is_in_a_run(self, round: Tournament) -> bool:
        """Whether `arena run` is playing, which lends neither bots nor cores."""
        if self.player is None:
            return is_locked(round.store_path)
        return any(each.state == "elsewhere" for each in self.player.status.rounds.values())

    def latest_round(self, *, reread: bool = False) -> Tournament:
        """The one that played last, or the first. It is one that teams can enter, if any is."""
        loaded = self.file.current(reread=reread)
        if not isinstance(loaded, Season):
            return loaded
        rounds = [each for each in loaded.all_rounds if each.registration] or loaded.all_rounds
        if self._timer.due():
            with self._timer.refreshing():
                for round in rounds:
                    with suppress(ArenaError), read_store(round.store_path) as store:
                        self._last_played[round.path] = store.last_played()
        played = [each for each in rounds if self._last_played.get(each.path)]
        return max(
            reversed(played), key=lambda each: self._last_played[each.path], default=rounds[0]
        )


def live_sites() -> LiveSites:
    found: LiveSites = current_app.extensions[LIVE_KEY]
    return found


def live_site() -> LiveSite:
    """That of the round which the request names, or else of the latest."""
    sites, name = live_sites(), has_request_context() and request.environ.get(ROUND_KEY)
    named = (each for each in rounds_of(sites.file.current()) if each.slug == name)
    return sites.of(next(named, None) or sites.latest_round())


def site_of(tournament: Tournament) -> Site:
    has_teams = tournament.registration is not None
    return Site(
        tournament.name,
        tournament.season,
        live=True,
        registration=has_teams,
        analysis=tournament.analysis,
    )


def season_site(season: Season) -> Site:
    has_teams = season.teams_round.registration is not None
    return Site(season.name, is_season=True, live=True, registration=has_teams)


def current_site() -> Site:
    if SITE_KEY in current_app.extensions:
        site: Site = current_app.extensions[SITE_KEY]
        return site
    loaded = live_sites().file.current()
    if isinstance(loaded, Season) and ROUND_KEY not in request.environ:
        return season_site(loaded)
    return site_of(live_site().tournament())


def render_page(template: str, /, **values: object) -> str:
    """Renders a template for the current request. Use it in place of Flask's `render_template`."""
    site = current_site()
    defaults = {"root": f"{request.script_root}/", "url_for": url_for}
    return render(template, site, request.path.removeprefix("/"), **defaults | values)
