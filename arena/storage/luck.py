"""The luck of a store's games, in a file beside it. If that is lost, it is worked out again.

Lines are only added, so several processes can write without a lock, and none makes a reader wait.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from arena.analysis import VERSION
from arena.files import explaining_write_errors
from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.storage.database import side_file

_read_line = msgspec.json.Decoder(tuple[str, tuple[float, ...], str]).decode  # id, luck, digest


def _digest(game: PlayedGame, rules: Rules, luck: Sequence[float]) -> str:
    """So a line that is damaged, or is of another store or evaluator, is never taken."""
    made_from = [VERSION, rules, game.key, game.moves, game.absent, luck]
    return hashlib.sha256(msgspec.json.encode(made_from)).hexdigest()[:16]


class LuckFile:
    def __init__(self, store: Path) -> None:
        self._path = side_file(store, ".luck")
        self._read = 0
        self._known: dict[str, tuple[tuple[float, ...], str]] = {}

    def size(self) -> int:
        """It changes whenever more is known."""
        with suppress(OSError):
            return self._path.stat().st_size
        return 0

    def read_on(self) -> None:
        if self.size() < self._read:
            self._read = 0
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(self._read)
            while (line := file.readline()).endswith(b"\n"):
                self._read += len(line)
                with suppress(ValueError):  # it is blank, or was cut short
                    game, luck, digest = _read_line(line)
                    self._known[game] = luck, digest

    def take(self, game: PlayedGame, rules: Rules) -> tuple[float, ...] | None:
        """Its luck by seat, if that has been read. It is given only once."""
        luck, digest = self._known.pop(game.game, ((), ""))
        return luck if digest == _digest(game, rules, luck) else None

    def add(self, game: PlayedGame, rules: Rules, luck: Sequence[float]) -> None:
        line = msgspec.json.encode([game.game, luck, _digest(game, rules, luck)])
        with explaining_write_errors(self._path), self._path.open("ab") as file:
            file.write(b"\n%b\n" % line)  # the line before may have been cut short
