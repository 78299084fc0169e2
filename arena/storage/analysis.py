"""Caches the analysis of a round's games, in files beside the round's SQLite results store.

The analysis has two parts. A game's "luck" is how much the cards favoured each seat. Its "review"
is its chances to win, its lucky cards and its mistakes.

Lines are only appended, so several processes can write without a lock, and no reader has to wait.
Each line has a digest of what it was computed from. A line that is damaged, or that belongs to
another store or another version of the analysis code, is therefore ignored, and whatever is missing
is computed again.
"""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec

from arena.analysis import VERSION
from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.storage.database import side_file
from arena.system.files import explaining_write_errors

_Line = TypeVar("_Line")
_Value = TypeVar("_Value")


class _LuckLine(NamedTuple):
    game: str
    luck: tuple[float, ...]  # by seat
    digest: str


class _ReviewLine(NamedTuple):
    game: str
    part: str
    content: bytes  # JSON, compressed with zlib
    digest: str


class _AppendOnlyFile(Generic[_Line]):
    """A file of JSON lines, and how far this object has read it."""

    def __init__(self, path: Path, kind: type[_Line]) -> None:
        self._path, self._decode = path, msgspec.json.Decoder(kind).decode
        self._bytes_read = 0

    def size(self) -> int:
        """Return the file's size, which grows with each line, or 0 if it is missing."""
        with suppress(OSError):
            return self._path.stat().st_size
        return 0

    def _new_lines(self) -> Iterator[_Line]:
        """Yield the complete lines that were added since the last call."""
        if self.size() < self._bytes_read:  # the file was deleted and begun again
            self._bytes_read = 0
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(self._bytes_read)
            while (text := file.readline()).endswith(b"\n"):
                self._bytes_read += len(text)
                with suppress(ValueError):  # the line is blank or damaged
                    yield self._decode(text)

    def _append(self, line: _Line) -> None:
        with self._path.open("ab") as file:
            # The line before may have been cut short, so this one starts with a line break.
            file.write(b"\n%b\n" % msgspec.json.encode(line))


class LuckFile(_AppendOnlyFile[_LuckLine]):
    """The luck of each game: how much the cards favoured each seat."""

    def __init__(self, store: Path) -> None:
        super().__init__(side_file(store, ".luck"), _LuckLine)
        self._lines: dict[str, _LuckLine] = {}  # by game

    def read_on(self) -> None:
        """Read the lines that were added since the last call."""
        self._lines |= {line.game: line for line in self._new_lines()}

    def take(self, game: PlayedGame, rules: Rules) -> tuple[float, ...] | None:
        """Return the game's luck by seat, or None if `read_on` has found no valid line for it.

        The game's line is removed from memory, so it can be taken only once.
        """
        line = self._lines.pop(game.game, None)
        return line.luck if line and line.digest == _luck_digest(game, rules, line.luck) else None

    def add(self, game: PlayedGame, rules: Rules, luck: Sequence[float]) -> None:
        """Append a game's luck, or raise `ArenaError` if the file cannot be written."""
        with explaining_write_errors(self._path):
            self._append(_LuckLine(game.game, tuple(luck), _luck_digest(game, rules, luck)))


class ReviewFile(_AppendOnlyFile[_ReviewLine]):
    """The named parts of games' reviews, such as one seat's mistakes.

    If the file cannot be written, what is added lasts only as long as this object.
    """

    def __init__(self, store: Path) -> None:
        super().__init__(side_file(store, ".reviews"), _ReviewLine)
        self._lines: dict[tuple[str, str], _ReviewLine] = {}  # by game and part

    def games_with(self, part: str) -> list[str]:
        """Return the ids of the games that have a line for `part`, which `get` may yet reject."""
        self._read_on()
        return [game for game, name in self._lines if name == part]

    def get(self, game: PlayedGame, rules: Rules, part: str, kind: type[_Value]) -> _Value | None:
        """Return one part of a game's review, or None if there is no valid line for it."""
        self._read_on()
        line = self._lines.get((game.game, part))
        if line and line.digest == _review_digest(game, rules, part, line.content):
            with suppress(msgspec.ValidationError):  # another release wrote it in another shape
                return msgspec.json.decode(zlib.decompress(line.content), type=kind)
        return None

    def add(self, game: PlayedGame, rules: Rules, part: str, value: object) -> None:
        """Keep one part of a game's review, in place of any earlier one."""
        content = zlib.compress(msgspec.json.encode(value))
        line = _ReviewLine(game.game, part, content, _review_digest(game, rules, part, content))
        self._lines[game.game, part] = line
        with suppress(OSError):
            self._append(line)

    def _read_on(self) -> None:
        self._lines |= {(line.game, line.part): line for line in self._new_lines()}


def _luck_digest(game: PlayedGame, rules: Rules, luck: Sequence[float]) -> str:
    return _digest(rules, game.key, game.moves, game.absent, luck)


def _review_digest(game: PlayedGame, rules: Rules, part: str, content: bytes) -> str:
    played = [game.game, game.key, game.moves, game.absent, game.faults]
    return _digest(rules, played, part, content)


def _digest(*sources: object) -> str:
    return hashlib.sha256(msgspec.json.encode([VERSION, *sources])).hexdigest()[:16]
