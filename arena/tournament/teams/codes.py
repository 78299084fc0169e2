"""The join code: the tournament file's, or else one that is drawn and kept with the teams."""

import hmac
import re
from pathlib import Path

from arena.errors import ArenaError
from arena.tournament.model import Registration
from arena.tournament.reading import name_key
from arena.tournament.reading.refusals import within
from arena.tournament.reading.registration import read_registration
from arena.tournament.reading.toml import read_toml
from arena.tournament.teams.register import editing_teams, reading_teams


def written_code(file: Path, registration: Registration) -> str | None:
    """The code that the file gives. An unset `join_code_env` is refused, never replaced."""
    if registration.join_code is not None:
        return registration.join_code
    with within(file):
        table = read_toml(file).get("registration")
        if table is None:
            raise ArenaError("it no longer has a [registration] table.")
        return read_registration(table, file, need_secrets=True).join_code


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
