"""What the team pages remember between requests. None of it outlives the server."""

from dataclasses import dataclass, field

from flask import abort, current_app

from arena.config.model import Registration, Tournament
from arena.web.context import current_tournament
from arena.web.current import Trouble
from arena.web.teams.bench import Bench
from arena.web.teams.throttle import Throttle

DESK_KEY = "arena.teams"


@dataclass(frozen=True)
class Desk:
    wrong_codes: Throttle = field(default_factory=lambda: Throttle(most=10, window_s=60))
    entries: Throttle = field(default_factory=lambda: Throttle(most=20, window_s=300))
    bench: Bench = field(default_factory=Bench)
    trouble: Trouble = field(default_factory=lambda: Trouble("The team pages need this mended."))


def desk() -> Desk:
    found: Desk = current_app.extensions[DESK_KEY]
    return found


def current_round(*, reread: bool = False) -> tuple[Tournament, Registration]:
    tournament = current_tournament(reread=reread)
    if tournament.registration is None:
        abort(404, "In this tournament, the organiser enters the bots.")
    return tournament, tournament.registration
