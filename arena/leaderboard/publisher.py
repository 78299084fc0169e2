"""Writes the published folder from the store, again and again as the store grows."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from arena.files import PARTIAL_SUFFIX, explaining_write_errors, write_atomically
from arena.leaderboard.data import csv_text, json_text
from arena.leaderboard.follower import Follower
from arena.leaderboard.game_log import GameLog
from arena.leaderboard.model import FORMAT, Leaderboard
from arena.leaderboard.site import StaticSite
from arena.leaderboard.tables import markdown
from arena.markup import readable_json
from arena.tournament.plan import Plan
from arena.tournament.played import PlayedGame
from arena.tournament.store import Store

LEADERBOARD_FILE, PLAN_FILE = "leaderboard.json", "plan.json"


class PlanFile(Struct, kw_only=True):
    format: int = FORMAT
    plan: Plan


class Publisher:
    """After an error it is in no known state: start a new one."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder = folder
        self._follower = Follower(plan)
        self._log = GameLog(folder)
        self._site = StaticSite(plan, folder)
        with explaining_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
        for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
            with suppress(OSError):
                leftover.unlink()
        write_atomically(folder / PLAN_FILE, readable_json(PlanFile(plan=plan)))

    def publish(self, store: Store) -> Leaderboard:
        # The games go first, so that the standings never count a game that is not there.
        self._log.extend(self._new_games(store))
        board = self._follower.leaderboard(store)
        write_atomically(self._folder / "leaderboard.md", markdown(board))
        write_atomically(self._folder / "leaderboard.csv", csv_text(board))
        self._site.write(board, self._follower.tally)
        write_atomically(self._folder / LEADERBOARD_FILE, json_text(board))
        return board

    def _new_games(self, store: Store) -> Iterator[PlayedGame]:
        for stored in self._follower.new_games(store):
            self._site.add(stored)
            yield stored.game

    def close(self) -> None:
        self._log.close()
