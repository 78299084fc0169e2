"""The tournament file as a whole."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast, get_args

from msgspec import structs

from arena.errors import ArenaError
from arena.play.entrant import Entrant, Limits
from arena.text import printable, shorten
from arena.tournament.model import MAX_GAMES, MAX_NAME_LENGTH, Deals, Tournament
from arena.tournament.reading.bots import find_bot_folders, read_bot_folder, read_bot_tables
from arena.tournament.reading.certificates import read_certificates
from arena.tournament.reading.refusals import quoted, within
from arena.tournament.reading.registration import read_registration
from arena.tournament.reading.roster import read_roster
from arena.tournament.reading.section import TOP_KEYS, Section, below_a_table
from arena.tournament.reading.size import check_not_too_large, check_not_too_small
from arena.tournament.reading.toml import read_toml
from arena.tournament.reading.values import check_name, name_key
from arena.tournament.reading.variants import read_variants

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
            structs.replace(bot, ca_pem=ca_pem) for bot in _bots(top, file.parent, need_secrets)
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
