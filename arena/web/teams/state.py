"""What the team pages keep in memory between requests: rate limits and bot tests."""

import math
import threading
import time
from collections.abc import Callable

from flask import abort, current_app

from arena.config.model import Registration, Tournament
from arena.system.errors import ArenaError
from arena.web.live import LiveSites, LogOnce, live_sites
from arena.web.teams.bot_tests import CheckQueue
from arena.web.teams.connections import Connections
from arena.web.teams.timing import upload_deadlines
from arena.web.teams.upload_checks import UploadReceiver

STATE_KEY = "arena.teams"
UPLOADS, UPLOAD_WINDOW_S = 10, 600
_MAX_VISITORS = 10_000


class Throttle:
    """Allows each visitor `limit` tries in any `window_s`.

    The `limits` library's moving window never forgets a visitor.
    """

    def __init__(
        self, *, limit: int, window_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._limit, self._window_s, self._clock = limit, window_s, clock
        self._tries: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def take(self, visitor: str, *, counts: bool = True) -> int:
        """Counts a try and returns 0, or else returns the seconds until there is another.

        One that `counts` for nothing is refused like any other, or the answer would give it away.
        """
        with self._lock:
            now = self._clock()
            recent = [each for each in self._tries.pop(visitor, []) if now < each + self._window_s]
            self._tries[visitor] = recent
            if len(self._tries) > _MAX_VISITORS:
                del self._tries[next(iter(self._tries))]  # the least recently seen
            if len(recent) >= self._limit:
                return math.ceil(recent[0] + self._window_s - now)
            if counts:
                recent.append(now)
            return 0

    def forget(self, visitor: str) -> None:
        with self._lock:
            self._tries.pop(visitor, None)


class TeamState:
    def __init__(self, sites: LiveSites) -> None:
        self.wrong_codes = Throttle(limit=10, window_s=60)
        self.dials = Throttle(limit=60, window_s=60)  # by team
        self.connections = Connections(sites.is_playing)
        self.checks = CheckQueue(scheduler=sites.scheduler, is_in_a_run=sites.is_in_a_run)
        self.uploads = UploadReceiver(self.checks, lambda: upload_deadlines(sites.file.current()))
        self.upload_rate = Throttle(limit=UPLOADS, window_s=UPLOAD_WINDOW_S)  # by team
        # Refused uploads take disk too. This is the higher limit, so that the other explains.
        self.large_bodies = Throttle(limit=2 * UPLOADS, window_s=UPLOAD_WINDOW_S)
        self.errors = LogOnce("The team pages need this fixed.")


def team_state() -> TeamState:
    found: TeamState = current_app.extensions[STATE_KEY]
    return found


def resume_upload_checks() -> None:
    """Start again the checks of uploads that an earlier server left unfinished."""
    team_state().uploads.resume(live_sites().latest_round())


def current_registration(*, reread: bool = False) -> tuple[Tournament, Registration]:
    """The file and its teams, as last read. Pass `reread` after changing the teams."""
    tournament = live_sites().latest_round(reread=reread)
    if not tournament.path.parent.is_dir():  # or a team that joins would start a new teams file
        raise ArenaError(f"{tournament.path.parent} has vanished. Move it back.")
    if tournament.registration is None:
        abort(404, "In this tournament, the organiser enters the bots.")
    return tournament, tournament.registration
