"""A tournament with all of its bots: those of the file, and the teams that entered themselves."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from arena.config.formats import versioned
from arena.config.model import Tournament, check_size
from arena.config.tournament_file import read_tournament
from arena.errors import ArenaError, within
from arena.storage.results import read_store
from arena.storage.teams import Team, reading_teams
from arena.text import name_key, printable
from arena.tournament.planning import reading_warnings
from arena.tournament.registration import entrant_of


def load_tournament(
    path: Path, *, need_secrets: bool = True, skip_bad_folders: bool = False
) -> Tournament:
    """Commands that play nothing pass `need_secrets=False`, and may get too few bots to play."""
    tournament = _read_with_seeding(path, need_secrets, skip_bad_folders, ())
    if need_secrets:
        check_size(tournament)
    return tournament


def _read_with_seeding(
    path: Path, need_secrets: bool, skip_bad_folders: bool, seeded: tuple[Path, ...]
) -> Tournament:
    """`seeded` has the files that this one seeds."""
    tournament = read_tournament(path, need_secrets=need_secrets, skip_bad_folders=skip_bad_folders)
    if tournament.seeding_path is not None:
        with within(f"{path}: seeding"):
            if tournament.seeding_path.resolve() in (seeded := (*seeded, path.resolve())):
                raise ArenaError("a round cannot be seeded by itself, or by one that it seeds.")
            lends = not (tournament.bots or tournament.registration)
            seeding = _read_with_seeding(
                tournament.seeding_path, need_secrets and lends, skip_bad_folders, seeded
            )
        tournament = replace(tournament, seeding=seeding)
        if lends:
            tournament = with_bots_of(tournament, seeding)
    if tournament.registration is None:
        return tournament
    return with_teams(tournament, teams_of(tournament))


def with_bots_of(tournament: Tournament, lender: Tournament) -> Tournament:
    """For a round that enters no bots of its own."""
    return replace(
        tournament,
        bots=tuple(versioned(bot, tournament) for bot in lender.bots),
        registration=lender.registration,
        sandbox=lender.sandbox,
        ca_pem=lender.ca_pem,
        has_bot_dirs=lender.has_bot_dirs,
    )


def teams_of(tournament: Tournament) -> list[Team]:
    assert tournament.registration is not None
    with reading_teams(tournament.registration.teams_path) as teams_file:
        return teams_file.teams()


def with_teams(tournament: Tournament, teams: Iterable[Team]) -> Tournament:
    """The file's own bots, and those of `teams` that are entered."""
    own = tuple(bot for bot in tournament.bots if not bot.of_team)
    entered = [team for team in teams if team.state == "entered"]
    refuse_shared_names(replace(tournament, bots=own), entered)
    return replace(tournament, bots=(*own, *(entrant_of(team, tournament) for team in entered)))


def warnings_of(tournament: Tournament) -> list[str]:
    """For a command that shows results and plays nothing."""
    with read_store(tournament.store_path) as store:
        return list(reading_warnings(tournament, store))


def refuse_shared_names(as_written: Tournament, teams: Iterable[Team]) -> None:
    in_file = {name_key(bot.name) for bot in as_written.bots}
    for team in teams:
        if name_key(team.name) in in_file:
            raise ArenaError(
                printable(
                    f'{as_written.path}: a bot in this file has the name of the team "{team.name}"'
                    ", which entered itself. Rename the bot, or remove the team with "
                    f"`arena teams FILE remove --number {team.number}`."
                )
            )
