"""The join code: the tournament file's, or else one that is drawn and kept with the teams."""

import hmac
import re
from pathlib import Path

from arena.errors import ArenaError
from arena.tournament.model import Registration
from arena.tournament.reading import name_key
from arena.tournament.teams.register import editing_teams, reading_teams


def written_code(file: Path, registration: Registration) -> str | None:
    """The code that the file gives. An unset `join_code_env` is refused, never replaced."""
    if registration.join_code is None and registration.join_code_env is not None:
        raise ArenaError(
            f"{file}: [registration]: join_code_env {registration.join_code_env} is not set, or "
            "holds no code that a team could type. Set it."
        )
    return registration.join_code


def join_code(file: Path, registration: Registration) -> str:
    if code := written_code(file, registration):
        return code
    with reading_teams(registration.teams_path) as register:
        if code := register.drawn_code():
            return code
    with editing_teams(registration.teams_path) as register:
        return register.drawn_code() or register.draw_code()


def is_same_code(typed: str, code: str) -> bool:
    """Phones add capitals and spaces of their own, so those and hyphens do not count."""
    return hmac.compare_digest(_plain(typed), _plain(code))


def _plain(code: str) -> bytes:
    return (re.sub(r"[ -]", "", name_key(code)) or code).encode(errors="replace")
