"""The pages."""

import html
from pathlib import Path

from arena.files import write_atomically
from arena.leaderboard.model import Leaderboard
from arena.leaderboard.tables import terminal_text
from arena.leaderboard.tally import Tally
from arena.tournament.plan import Plan
from arena.tournament.store import StoredGame


class StaticSite:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder = folder

    def add(self, stored: StoredGame) -> None:
        """Takes note of one more game."""

    def write(self, board: Leaderboard, tally: Tally) -> None:
        page = (
            f'<!doctype html><meta charset="utf-8"><pre>{html.escape(terminal_text(board))}</pre>'
        )
        write_atomically(self._folder / "index.html", page)
