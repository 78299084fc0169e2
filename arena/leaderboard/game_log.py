"""games.jsonl.gz: one line for each game, added to without ever showing half a line."""

import gzip
import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from arena.files import PARTIAL_SUFFIX, explaining_write_errors
from arena.tournament.played import PlayedGame

GAMES_FILE = "games.jsonl.gz"


class LoggedGame(PlayedGame, frozen=True, kw_only=True):
    # Some changed moves are legal and lead to the same result. This shows even those.
    moves_sha256: str


def moves_digest(moves: str) -> str:
    return hashlib.sha256(moves.encode()).hexdigest()[:16]


class GameLog:
    """Two copies take turns as the published one, so a refresh writes only the new games."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / GAMES_FILE
        self._spare = folder / f".{GAMES_FILE}.spare{PARTIAL_SUFFIX}"
        self._link = folder / f".{GAMES_FILE}.link{PARTIAL_SUFFIX}"
        self._started = False

    def extend(self, games: Iterable[PlayedGame]) -> None:
        """Adds `games`. The first call replaces whatever the folder held."""
        with explaining_write_errors(self._path):
            if not self._started:
                self.close()
            with self._spare.open("ab") as spare:
                if self._started:
                    with self._path.open("rb") as published:
                        published.seek(spare.tell())
                        shutil.copyfileobj(published, spare)
                with gzip.GzipFile("", "wb", compresslevel=6, fileobj=spare, mtime=0) as lines:
                    for game in games:
                        fields = msgspec.structs.asdict(game)
                        line = LoggedGame(**fields, moves_sha256=moves_digest(game.moves))
                        lines.write(msgspec.json.encode(line) + b"\n")
            if self._started:
                with suppress(OSError):  # without hard links, each refresh copies the whole file
                    os.link(self._path, self._link)
            self._spare.replace(self._path)
            with suppress(FileNotFoundError):
                self._link.replace(self._spare)
            self._started = True

    def close(self) -> None:
        for path in (self._spare, self._link):
            with suppress(OSError):
                path.unlink()
