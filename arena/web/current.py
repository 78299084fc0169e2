"""The tournament as its file describes it now."""

import logging
import threading
from pathlib import Path

from arena.config.model import Tournament
from arena.errors import ArenaError
from arena.text import printable_lines
from arena.tournament.loading import load_tournament
from arena.web.pace import Pace

_log = logging.getLogger(__name__)


class Trouble:
    """Tells the organiser of a problem once, however long it lasts. Visitors never see it."""

    def __init__(self, meanwhile: str) -> None:
        self._meanwhile = meanwhile
        self._reported: str | None = None

    def report(self, error: ArenaError) -> None:
        if str(error) != self._reported:
            _log.warning("Warning: %s\n%s", printable_lines(str(error)), self._meanwhile)
        self._reported = str(error)

    def clear(self) -> None:
        self._reported = None


class TournamentFile:
    """Follows edits to the file, and keeps the last good version while it is broken."""

    def __init__(self, path: Path, interval_s: float) -> None:
        self._path = path.absolute()
        self._tournament = load_tournament(path, need_secrets=False)
        self._pace = Pace(interval_s)
        self._lock = threading.Lock()
        self._trouble = Trouble("The site keeps the last good version of the file.")

    def current(self, *, reread: bool = False) -> Tournament:
        with self._lock:
            if reread or self._pace.due():
                with self._pace.working():
                    self._read()
            return self._tournament

    def _read(self) -> None:
        try:
            self._tournament = load_tournament(self._path, need_secrets=False)
        except ArenaError as error:
            self._trouble.report(error)
        else:
            self._trouble.clear()
