"""One game, ready to be played. It holds the game's key, and never the secret."""

from msgspec import Struct

from arena.rules import Rules
from arena.tournament.plan import Members


class Job(Struct, frozen=True, kw_only=True):
    game: str  # its id
    rules: Rules
    seats: tuple[str, ...]
    number: int
    attempt: int
    key: bytes

    @property
    def members(self) -> Members:
        return tuple(sorted(self.seats))
