"""The `[registration]` table, which lets teams enter themselves."""

import ipaddress
import os
from pathlib import Path
from typing import Any

from arena.errors import ArenaError
from arena.tournament.model import MAX_BOTS, Registration
from arena.tournament.reading.refusals import quoted, within
from arena.tournament.reading.section import below_a_table
from arena.tournament.reading.values import trim

_KEYS = ("join_code", "join_code_env", "allow_networks", "max_teams", "teams_file")
_MAX_JOIN_CODE_LENGTH = 200


def read_registration(values: Any, file: Path) -> Registration:
    with within("[registration]"):
        table = below_a_table(values, _KEYS)
        teams = table.path("teams_file", file.parent) or file.with_name(f"{file.stem}.teams.db")
        if teams.name.lower().endswith((".arena.db", ".toml", ".csv")):
            raise ArenaError(
                "teams_file names a results store, a tournament file or a roster. "
                'Give the teams a file of their own, such as "club.teams.db".'
            )
        return Registration(
            teams_path=Path(os.path.realpath(teams)),
            # Only the site needs the code, and a run may well be started from another terminal.
            join_code=table.secret("join_code", _check_join_code, needed=False),
            join_code_env=table.text("join_code_env", trim),
            allow_networks=tuple(map(_check_network, table.texts("allow_networks"))),
            max_teams=table.integer("max_teams", Registration.max_teams, 1, MAX_BOTS),
        )


def _check_join_code(code: str) -> str:
    code = trim(code)
    if not 0 < len(code) <= _MAX_JOIN_CODE_LENGTH or not code.isprintable():
        raise ArenaError(
            f"teams must be able to type it: use 1 to {_MAX_JOIN_CODE_LENGTH} visible characters."
        )
    return code


def _check_network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise ArenaError(
            f"allow_networks: {quoted(text)} is no network. "
            'Write it like "192.168.1.0/24", or "127.0.0.1" for one address.'
        ) from None
