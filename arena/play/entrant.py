"""How a bot is named, reached and timed."""

from msgspec import Struct

SAMPLE_BOTS = ("random", "greedy", "planner", "champion")


class Limits(Struct, frozen=True):
    move_ms: int = 1000
    bank_ms: int = 3000
    strikes: int = 3
    startup_s: float = 60


class Entrant(Struct, frozen=True, kw_only=True):
    """A bot as it was entered. Exactly one of `url`, `command` and `sample` is set."""

    name: str
    url: str | None = None
    command: tuple[str, ...] | None = None  # $PORT and $PYTHON are substituted at launch
    cwd: str | None = None
    sample: str | None = None
    token: str | None = None
    token_env: str | None = None  # the variable that `token` came from
    concurrency: int | None = None  # overrides the hello
    ca_pem: str | None = None  # certificates to trust, besides the public ones
    # None trusts the URL. Otherwise it may reach only public addresses and these networks.
    allow_networks: tuple[str, ...] | None = None
