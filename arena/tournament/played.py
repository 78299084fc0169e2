"""What the store keeps and the published folder shows. Everything here is public."""

from msgspec import Struct

from arena.play.record import GameResult
from arena.rules import Game, Rules
from arena.tournament.plan import Members


class PlayedGame(GameResult, frozen=True, kw_only=True):
    game: str  # its id
    variant: str
    seats: tuple[str, ...]
    number: int  # among the games of its table
    attempt: int
    seed_sha256: str
    key: str  # in hexadecimal
    moves: str  # in the rules' notation

    @property
    def members(self) -> Members:
        return tuple(sorted(self.seats))

    def dealt(self, rules: Rules) -> Game:
        """The game before its first move."""
        return Game(rules, bytes.fromhex(self.key), absent=self.absent)


class Seed(Struct, frozen=True):
    sha256: str
    seed: str | None  # None until it is revealed


class Void(Struct, frozen=True, kw_only=True):
    """A game that the organiser struck out, with the result that it had."""

    game: str
    variant: str
    seats: tuple[str, ...]
    number: int
    winners: tuple[int, ...]
    reason: str
