"""The tournament file as a whole."""

import ipaddress
import os
import re
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast, get_args

from msgspec import structs

from arena.bots.entrant import Entrant, Hosted, Limits
from arena.config.bots import find_bot_folders, read_bot_folder, read_bot_tables
from arena.config.files import read_bytes
from arena.config.model import MAX_BOTS, MAX_GAMES, MAX_NAME_LENGTH, Registration, Tournament
from arena.config.roster import read_roster
from arena.config.size import check_not_too_large, check_not_too_small
from arena.config.toml import TOP_KEYS, Section, below_a_table, read_toml
from arena.config.values import check_name, trim
from arena.config.variants import read_variants
from arena.errors import ArenaError, quoted, within
from arena.formats.deals import Deals
from arena.text import name_key, printable, shorten

_DAY_S = 86_400
_BELONGS_BELOW = {
    **dict.fromkeys(Limits.__struct_fields__, "It belongs under a line [limits]."),
    **dict.fromkeys(("url", "command", "sample"), "It belongs under a line [[bots]]."),
    **dict.fromkeys(("base", "players", "stock"), "It belongs under a line [variant.NAME]."),
    **dict.fromkeys(("join_code", "allow_networks"), "It belongs under a line [registration]."),
}


def read_tournament(path: Path, *, need_secrets: bool = True) -> Tournament:
    """The tournament that `path` describes, with every path made absolute.

    Commands that play nothing pass `need_secrets=False`: then an unset `token_env` is no error,
    and nor is a missing `cwd`. With a [registration] table there may be too few bots yet, so
    call `check_size` once the teams are added.
    """
    with within(path):
        top = Section(read_toml(path), TOP_KEYS, _BELONGS_BELOW)
        tournament = _tournament(top, path.parent.resolve() / path.name, need_secrets)
        check_not_too_large(tournament)
        if tournament.registration is None:
            check_not_too_small(tournament)
        return tournament


def read_terms(path: Path) -> Tournament:
    """The tournament without its roster and bot folders, which a contestant may lack or break."""
    with within(path):
        top = Section(read_toml(path), TOP_KEYS, _BELONGS_BELOW)
        for key in ("roster", "bot_dirs"):
            top.values.pop(key, None)
        return _tournament(top, path.parent.resolve() / path.name, need_secrets=False)


def _tournament(top: Section, file: Path, need_secrets: bool) -> Tournament:
    ca_file = top.path("ca_file", file.parent)
    ca_pem = read_certificates(ca_file) if ca_file else None
    registration = None
    if "registration" in top:
        values = top.values["registration"]
        registration = read_registration(values, file)
    name = top.text("name", check_name) or shorten(printable(file.stem), MAX_NAME_LENGTH)
    variants, unplayed_variants = read_variants(top)
    return Tournament(
        path=file,
        name=name,
        variants=variants,
        unplayed_variants=unplayed_variants,
        games=top.integer("games", Tournament.games, 1, MAX_GAMES),
        max_tables=top.integer("max_tables", Tournament.max_tables, 1, 2**63 - 1),
        deals=cast(Deals, top.choice("deals", get_args(Deals)) or Tournament.deals),
        seed=_seed(top),
        limits=_limits(top.values.get("limits", {})),
        bots=tuple(
            structs.replace(bot, ca_pem=ca_pem) if isinstance(bot, Hosted) else bot
            for bot in _bots(top, file.parent, need_secrets)
        ),
        ca_pem=ca_pem,
        registration=registration,
    )


def _seed(top: Section) -> str | None:
    seed = top.values.get("seed")
    if type(seed) is int and seed.bit_length() <= 4096:
        return str(seed)
    return top.text("seed", check=str)


def _limits(values: Any) -> Limits:
    usual = Limits()
    with within("[limits]"):
        table = below_a_table(values, Limits.__struct_fields__)
        return Limits(
            move_ms=table.integer("move_ms", usual.move_ms, 1, _DAY_S * 1000),
            bank_ms=table.integer("bank_ms", usual.bank_ms, 0, _DAY_S * 1000),
            strikes=table.integer("strikes", usual.strikes, 1, 1_000_000_000),
            startup_s=table.number("startup_s", usual.startup_s, 0, _DAY_S),
        )


def _bots(top: Section, folder: Path, need_secrets: bool) -> list[Entrant]:
    entries = [*read_bot_tables(top.values.get("bots", []), folder, need_secrets=need_secrets)]
    if roster := top.path("roster", folder):
        with within("roster"):
            entries += read_roster(roster)
    for bot_folder in find_bot_folders(top.texts("bot_dirs"), folder):
        entries.append((f"the folder {quoted(bot_folder.name)}", read_bot_folder(bot_folder)))
    _check_names_differ(entries)
    return [bot for _, bot in entries]


def _check_names_differ(entries: Iterable[tuple[str, Entrant]]) -> None:
    seen: dict[str, str] = {}
    for place, bot in entries:
        key, this = name_key(bot.name), f"{quoted(bot.name)} in {place}"
        if key in seen:
            raise ArenaError(
                f"two bots have the same name, case and spacing aside: {seen[key]} and {this}. "
                "Rename or remove one."
            )
        seen[key] = this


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


_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


def read_certificates(path: Path) -> str:
    """The file's certificates as PEM. A private key beside them must not travel to workers."""
    with within(f"ca_file: {path}"):
        blocks = _CERTIFICATE.findall(read_bytes(path))
        pem = "".join(block.decode().replace("\r\n", "\n") + "\n" for block in blocks)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError):
            raise ArenaError(
                "the file holds no valid certificate. "
                "Give the authority's certificate as PEM, which starts -----BEGIN CERTIFICATE-----"
            ) from None
        return pem
