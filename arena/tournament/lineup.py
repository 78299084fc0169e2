"""Works out who plays a round that has begun, from its files, its teams and its recorded state."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from arena.bots.entrant import Entrant, Launched
from arena.config.bot_dirs import BOT_FILE
from arena.config.model import BY_TEAM, IN_FOLDER, IN_ROSTER, Tournament, Unavailable
from arena.config.values import check_name
from arena.lifecycle.machine import Deadline, RoundState
from arena.storage.teams import Team, reading_teams
from arena.system.errors import ArenaError
from arena.system.text import name_key
from arena.tournament.registration import uploaded_entrant


def deadline_of(announced: datetime | None, otherwise: datetime) -> Deadline:
    """Return the time that a round's file announces, or `otherwise` if that is earlier."""
    if announced is not None and announced <= otherwise:
        return Deadline(announced, is_announced=True)
    return Deadline(otherwise, is_announced=False)


def teams_by(tournament: Tournament, deadline: Deadline | None) -> tuple[list[Team], list[str]]:
    """Return the teams with their bots as of the deadline, and those still being checked."""
    if tournament.registration is None:
        return [], []
    with reading_teams(tournament.registration.teams_path) as file:
        if deadline is None:
            return file.teams(), []
        teams, awaited = file.teams(deadline.at), file.awaited_checks(deadline.at)
        if not deadline.is_announced:
            pairs = zip(teams, file.teams(), strict=True)
            teams = [then if then.upload or then.name in awaited else now for then, now in pairs]
    return teams, awaited


def with_missing_bots(
    tournament: Tournament, state: RoundState, *, keeps_missing: bool, played: Collection[str] = ()
) -> Tournament:
    """Add to `unavailable` the bots that belong to the round, but that its files do not give now.

    A bot whose source cannot be read always belongs. With `keeps_missing`, so does one whose folder
    or roster row has gone, and a broken folder enters a bot under the folder's name. `played` has
    the bots that have games.
    """
    unavailable, sources = dict(tournament.unavailable), dict(tournament.sources)
    listed = {*tournament.names, *tournament.inactive_teams}
    in_use = set(tournament.sources.values())
    for bot in sorted(state.bots - listed):
        source = state.sources.get(bot, "")
        # The folder was broken as it entered, and has turned out to hold a bot of another name.
        was_misnamed = source.startswith(IN_FOLDER) and source in in_use and bot not in played
        if not was_misnamed and (why := _why_missing(tournament, source, keeps_missing)):
            unavailable[bot], sources[bot] = why, source
    taken = set(map(name_key, [*listed, *unavailable]))
    for source in sorted(tournament.unreadable.keys() - sources.values()) if keeps_missing else ():
        if (name := _name_of_folder(source)) and name_key(name) not in taken:
            taken.add(name_key(name))
            unavailable[name], sources[name] = _broken_folder(tournament, source), source
    return replace(tournament, unavailable=dict(sorted(unavailable.items())), sources=sources)


def _why_missing(tournament: Tournament, source: str, keeps_missing: bool) -> Unavailable | None:
    """Return why a bot of this source is absent, or None if it has left the round."""
    if source == BY_TEAM and tournament.registration is not None:
        cause = f"its team is not in {tournament.registration.teams_path}: put that file back"
        return Unavailable(cause, "its team's record is missing")
    if source == IN_ROSTER:
        if source in tournament.unreadable:
            return Unavailable(tournament.unreadable[source], "the roster cannot be read")
        if keeps_missing:
            cause = "its row of the roster is missing: put that back, or remove the bot"
            return Unavailable(cause, "its row of the roster is missing")
    if source.startswith(IN_FOLDER):
        if source in tournament.unreadable:
            return _broken_folder(tournament, source)
        if keeps_missing or IN_FOLDER in tournament.unreadable:
            folder = source.removeprefix(IN_FOLDER)
            cause = f"its folder {folder} is missing: put that back, or remove the bot"
            return Unavailable(cause, "its folder is missing")
    return None


def _broken_folder(tournament: Tournament, source: str) -> Unavailable:
    return Unavailable(tournament.unreadable[source].rstrip("."), f"its {BOT_FILE} cannot be used")


def _name_of_folder(source: str) -> str | None:
    if not source.startswith(IN_FOLDER):
        return None
    try:
        return check_name(Path(source.removeprefix(IN_FOLDER)).name)
    except ArenaError:
        return None


def is_upload(bot: Entrant) -> bool:
    return bot.of_team and isinstance(bot, Launched)


def bots_to_play(
    tournament: Tournament, state: RoundState
) -> tuple[list[Entrant], dict[str, Unavailable]]:
    """Return the round's active bots: those that can be woken, and why the others cannot.

    A team's upload is the one that was chosen for this round, whatever it has handed in since.
    """
    active, entrants = state.active, []
    unavailable = {bot: why for bot, why in tournament.unavailable.items() if bot in active}
    for bot in tournament.bots:
        if bot.name not in active:
            continue
        if is_upload(bot) and (chosen := state.uploads.get(bot.name)):
            bot = uploaded_entrant(bot.name, bot.token, chosen.upload, chosen.bot_file, tournament)
        if isinstance(bot, Launched) and bot.of_team and not Path(bot.cwd).is_dir():
            cause = (
                f"its upload is missing from the hidden folder {Path(bot.cwd).parent}: if the "
                "tournament was copied or moved, bring that folder too"
            )
            unavailable[bot.name] = Unavailable(
                cause, "the organiser's copy of its code is missing"
            )
        else:
            entrants.append(bot)
    return entrants, unavailable
