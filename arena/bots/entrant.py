"""A bot as it was entered, in each of its kinds, and the limits that it plays under."""

from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

SAMPLE_BOTS = ("random", "greedy", "planner", "champion", "master")


class Limits(Struct, frozen=True):
    move_ms: int = 1000
    bank_ms: int = 3000
    strikes: int = 3
    startup_s: float = 60
    hosted_startup_s: float | None = None  # if hosted bots get another time

    @property
    def deadline_s(self) -> float:
        """The longest that one request may take."""
        return (self.move_ms + self.bank_ms) / 1000

    def startup_for(self, entrant: "Entrant") -> float:
        return (isinstance(entrant, Hosted) and self.hosted_startup_s) or self.startup_s

    def with_startup(self, seconds: float | None) -> "Limits":
        """A time that is given holds for every kind of bot."""
        return self if seconds is None else replace(self, startup_s=seconds, hosted_startup_s=None)


# Free hosts take about a minute to wake, and often a little more.
DEFAULT_LIMITS = Limits(hosted_startup_s=120)


class Sandbox(Struct, frozen=True):
    """The limits of a bot in the sandbox."""

    memory_mb: int = 512
    processes: int = 256  # threads count too
    disk_mb: int = 512
    build_s: float = 300
    build_network: bool = False


class _Entry(Struct, frozen=True, kw_only=True):
    name: str
    token: str | None = None
    token_env: str | None = None  # the variable that `token` came from
    concurrency: int | None = None  # overrides the hello
    requests_per_minute: int | None = None  # likewise
    of_team: bool = False  # it comes from the teams file, so if it is launched it is an upload


class Relayed(Struct, frozen=True):
    """Where the relay of `arena serve` has a team's connected bot."""

    access_file: str
    team: int


class Hosted(_Entry, frozen=True, kw_only=True):
    """A bot that its team runs."""

    url: str
    ca_pem: str | None = None  # certificates to trust, besides the public ones
    # A URL that came from the web may reach only public addresses and `allow_networks`.
    trusted: bool = True
    allow_networks: tuple[str, ...] = ()
    relayed: Relayed | None = None  # for a connected bot, whose `url` is empty


class Launched(_Entry, frozen=True, kw_only=True):
    """A bot that the arena starts with a command."""

    command: tuple[str, ...]  # $PORT and $PYTHON are substituted at launch
    cwd: str = "."
    build: tuple[str, ...] | None = None  # runs once for each content of `cwd`
    sandbox: Sandbox | None = None
    version_is_content: bool = False  # its version is a hash of its files, whatever its hello says
    has_own_folder: bool = True  # if not, its files are only the code that `command` names


class Sample(_Entry, frozen=True, kw_only=True):
    """One of `SAMPLE_BOTS`, started as a server of its own."""

    sample: str


class Function(Struct, frozen=True, kw_only=True):
    """A Python function in a file. Only a comparison plays one without serving it."""

    name: str
    file: str  # its whole path
    function: str


Entrant: TypeAlias = Hosted | Launched | Sample
