"""A tournament as its file describes it."""

from dataclasses import dataclass, field
from pathlib import Path

from arena.bots.entrant import Entrant, Limits
from arena.formats.deals import Deals
from arena.rules import Rules

MAX_FILE_BYTES = 1 << 20
MAX_BOTS = 1000
MAX_GAMES = 10_000_000
MAX_NAME_LENGTH = 64


@dataclass(frozen=True, kw_only=True)
class Registration:
    teams_path: Path
    # With neither of these, a code is drawn and stored.
    join_code: str | None = field(default=None, repr=False)
    join_code_env: str | None = None
    allow_networks: tuple[str, ...] = ()
    max_teams: int = 100


@dataclass(frozen=True, kw_only=True)
class Tournament:
    """A tournament file, read and checked."""

    path: Path
    name: str
    variants: tuple[Rules, ...]
    unplayed_variants: tuple[str, ...] = ()  # defined in the file, but not listed
    bots: tuple[Entrant, ...] = field(repr=False)
    games: int = 20
    max_tables: int = 200
    deals: Deals = "independent"
    seed: str | None = field(default=None, repr=False)
    limits: Limits = field(default_factory=Limits)
    ca_pem: str | None = field(default=None, repr=False)
    registration: Registration | None = None

    @property
    def secrets(self) -> list[str | None]:
        """What a launched bot must not find in its environment, unless it is its own."""
        join_code = self.registration.join_code if self.registration else None
        return [join_code, *(bot.token for bot in self.bots)]

    @property
    def store_path(self) -> Path:
        return self.path.with_name(f"{self.path.stem}.arena.db")

    @property
    def log_folder(self) -> Path:
        return self.path.with_name(f"{self.path.stem}.arena.logs")

    @property
    def published_folder(self) -> Path:
        return self.path.parent / "leaderboards" / self.path.stem
