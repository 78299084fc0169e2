"""The luck of a store's games, in a file beside it. If that is lost, it is worked out again.

Lines are only added, so several processes can write without a lock, and none makes a reader wait.
"""

# MERGED:
# The reviews of a store's games, kept in a file beside it so that none is worked out twice.
#
# Lines are only added, so several processes can write without a lock, and none makes a reader wait.
# Whatever is lost or damaged is worked out again.

import hashlib
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from arena.analysis import VERSION
from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.storage.database import side_file
from arena.system.files import explaining_write_errors

_read_luck_line = msgspec.json.Decoder(
    tuple[str, tuple[float, ...], str]
).decode  # id, luck, digest


def _luck_digest(game: PlayedGame, rules: Rules, luck: Sequence[float]) -> str:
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
                    game, luck, digest = _read_luck_line(line)
                    self._known[game] = luck, digest

    def take(self, game: PlayedGame, rules: Rules) -> tuple[float, ...] | None:
        """Its luck by seat, if that has been read. It is given only once."""
        luck, digest = self._known.pop(game.game, ((), ""))
        return luck if digest == _luck_digest(game, rules, luck) else None

    def add(self, game: PlayedGame, rules: Rules, luck: Sequence[float]) -> None:
        line = msgspec.json.encode([game.game, luck, _luck_digest(game, rules, luck)])
        with explaining_write_errors(self._path), self._path.open("ab") as file:
            file.write(b"\n%b\n" % line)  # the line before may have been cut short


_Value = TypeVar("_Value")


class _Line(NamedTuple):
    game: str
    part: str
    content: bytes  # JSON in zlib
    digest: str


_read_line = msgspec.json.Decoder(_Line).decode


def _digest(game: PlayedGame, rules: Rules, part: str, content: bytes) -> str:
    """Return a hash that a damaged line, or one of another game or evaluator, does not match."""
    played = [game.game, game.key, game.moves, game.absent, game.faults]
    made_from = msgspec.json.encode([VERSION, rules, played, part, content])
    return hashlib.sha256(made_from).hexdigest()[:16]


class ReviewFile:
    """A file of the named parts of games' reviews, such as one seat's mistakes.

    If the file cannot be written, what is added lasts only as long as this object.
    """

    def __init__(self, store: Path) -> None:
        self._path = side_file(store, ".reviews")
        self._bytes_read = 0
        self._lines: dict[tuple[str, str], _Line] = {}  # by game and part

    def games_with(self, part: str) -> list[str]:
        """Return the ids of the games that have a line for `part`, which `get` may yet reject."""
        self._read_new_lines()
        return [game for game, name in self._lines if name == part]

    def get(self, game: PlayedGame, rules: Rules, part: str, kind: type[_Value]) -> _Value | None:
        """Return one part of a game's review, or None if there is no valid line for it."""
        self._read_new_lines()
        line = self._lines.get((game.game, part))
        if line and line.digest == _digest(game, rules, part, line.content):
            with suppress(msgspec.ValidationError):  # another release gave it another shape
                return msgspec.json.decode(zlib.decompress(line.content), type=kind)
        return None

    def add(self, game: PlayedGame, rules: Rules, part: str, value: object) -> None:
        """Keep one part of a game's review, in place of any earlier one."""
        content = zlib.compress(msgspec.json.encode(value))
        line = _Line(game.game, part, content, _digest(game, rules, part, content))
        self._lines[game.game, part] = line
        with suppress(OSError), self._path.open("ab") as file:
            # The line before may have been cut short, so this one starts with a line break.
            file.write(b"\n%b\n" % msgspec.json.encode(line))

    def _read_new_lines(self) -> None:
        with suppress(OSError), self._path.open("rb") as file:
            if file.seek(0, os.SEEK_END) < self._bytes_read:  # it was deleted and begun again
                self._bytes_read = 0
            file.seek(self._bytes_read)
            while (text := file.readline()).endswith(b"\n"):
                self._bytes_read += len(text)
                with suppress(ValueError):  # it is blank or damaged
                    line = _read_line(text)
                    self._lines[line.game, line.part] = line
