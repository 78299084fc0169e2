"""A round or a season with all of its bots: those of the files, and the teams that entered."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from arena.config.formats import versioned
from arena.config.model import Season, Tournament, check_size
from arena.config.season_file import is_season_file, read_season, refuse_separate_teams
from arena.config.tournament_file import read_tournament
from arena.errors import ArenaError, within
from arena.storage.results import read_store
from arena.storage.teams import Team, reading_teams
from arena.text import name_key, printable
from arena.tournament.planning import reading_warnings
from arena.tournament.registration import entrant_of, with_frozen_uploads


def load_tournament(
    path: Path, *, need_secrets: bool = True, skip_bad_folders: bool = False
) -> Tournament:
    """Commands that play nothing pass `need_secrets=False`, and may get too few bots to play."""
    tournament = _Loader(need_secrets, skip_bad_folders).round(path)
    return _checked(tournament) if need_secrets else tournament


def load_file(path: Path) -> Tournament | Season:
    """For showing. To play a season's round, get it from `load_round_of`."""
    return _Loader().season(path) if is_season_file(path) else _Loader().round(path)


def load_round_of(
    season: Season, round: Tournament, *, skip_bad_folders: bool = False
) -> Tournament:
    """The round as its file and its teams are now, with its secrets."""
    return _checked(_Loader(True, skip_bad_folders).round_of(season, round.path))


def load_to_serve(path: Path, season: Season | None) -> Tournament:
    """With its secrets, and with however few bots have entered so far."""
    loader = _Loader(need_secrets=True)
    tournament = loader.round_of(season, path) if season else loader.round(path)
    check_size(tournament, teams_may_join=True)
    return tournament


def _checked(tournament: Tournament) -> Tournament:
    try:
        check_size(tournament, teams_may_join=tournament.seeding is not None)
    except ArenaError:
        with read_store(tournament.store_path) as store:
            # A plan that is fixed is played out however many teams have left.
            check_size(tournament, teams_may_join=store.fixed_plan() is not None)
    return tournament


@dataclass(frozen=True)
class _Loader:
    need_secrets: bool = False
    skip_bad_folders: bool = False
    seeded: tuple[Path, ...] = ()  # the files that wait for this one's standings

    def round(self, path: Path) -> Tournament:
        tournament = self._as_written(path)
        return self._completed(tournament, tournament.seeding_path)

    def round_of(self, season: Season, path: Path) -> Tournament:
        if season.final and path == season.final.path:
            return self.final(season.path, path)
        return replace(self.round(path), season=season.name)

    def season(self, path: Path) -> Season:
        season, final = read_season(path, self.round)
        if final is not None:
            season = replace(season, final=self.final(path, final, season))
        refuse_separate_teams(season)
        return season

    def final(self, season_path: Path, path: Path, season: Season | None = None) -> Tournament:
        with within(f"{season_path}: final"):
            final = self._as_written(path)
            if final.format != "knockout":
                raise ArenaError(f'{path.name} must have format = "knockout".')
            if (final.seeding_path or season_path).resolve() != season_path.resolve():
                raise ArenaError(f"the season seeds its final: remove seeding from {path.name}.")
        final = self._completed(final, season_path, season)
        assert final.seeding is not None
        return replace(final, season=final.seeding.name)

    def _as_written(self, path: Path) -> Tournament:
        return read_tournament(
            path, need_secrets=self.need_secrets, skip_bad_folders=self.skip_bad_folders
        )

    def _completed(
        self, tournament: Tournament, path: Path | None, seeding: Tournament | Season | None = None
    ) -> Tournament:
        """With its teams, and the `seeding` that is at `path`."""
        borrows = not (tournament.bots or tournament.registration)
        if path is not None and seeding is None:
            seeded = (*self.seeded, tournament.path.resolve())
            loader = _Loader(self.need_secrets and borrows, self.skip_bad_folders, seeded)
            with within(f"{tournament.path}: seeding"):
                if path.resolve() in seeded:
                    raise ArenaError("a round cannot be seeded by itself, or by one that it seeds.")
                is_season = is_season_file(path)
                seeding = read_season(path, loader.round)[0] if is_season else loader.round(path)
        if seeding is not None:
            tournament = replace(tournament, seeding=seeding)
            if borrows:
                lenders = seeding.rounds if isinstance(seeding, Season) else (seeding,)
                tournament = _with_bots_of(tournament, lenders)
        if tournament.registration is None:
            return tournament
        return with_teams(tournament, teams_of(tournament))


def _with_bots_of(tournament: Tournament, lenders: tuple[Tournament, ...]) -> Tournament:
    """Each bot as the last of `lenders` that has it entered it."""
    bots = {name_key(bot.name): versioned(bot, tournament) for each in lenders for bot in each.bots}
    last = ([each for each in lenders if each.registration] or lenders)[-1]
    return replace(
        tournament,
        bots=tuple(bots.values()),
        registration=last.registration,
        sandbox=last.sandbox,
        ca_pem=last.ca_pem,
    )


def teams_of(tournament: Tournament) -> list[Team]:
    assert tournament.registration is not None
    with reading_teams(tournament.registration.teams_path) as teams_file:
        return teams_file.teams()


def rounds_of(loaded: Tournament | Season) -> tuple[Tournament, ...]:
    return loaded.all_rounds if isinstance(loaded, Season) else (loaded,)


def with_teams(tournament: Tournament, teams: Iterable[Team]) -> Tournament:
    """The file's own bots, and those of `teams` that are entered."""
    own = tuple(bot for bot in tournament.bots if not bot.of_team)
    entered = [team for team in teams if team.state == "entered"]
    refuse_shared_names(replace(tournament, bots=own), entered)
    entered = with_frozen_uploads(entered, tournament)
    return replace(tournament, bots=(*own, *(entrant_of(team, tournament) for team in entered)))


def warnings_of(tournament: Tournament | Season) -> list[str]:
    """For a command that shows results and plays nothing."""
    if isinstance(tournament, Season):
        of_rounds = (line for each in tournament.all_rounds for line in warnings_of(each))
        return list(dict.fromkeys([*tournament.warnings, *of_rounds]))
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
