"""Whether uploads are taken, and what a team's page shows of them."""

from functools import cache
from pathlib import Path
from typing import Any

from arena.bots.launch import log_tail
from arena.config.model import Tournament
from arena.config.sandboxing import refuse_shown
from arena.sandbox.runtimes import describe_languages
from arena.sandbox.spec import last_breach, require_sandbox
from arena.sdk.starters.single_files import SUFFIXES
from arena.storage.teams import Team, reading_teams
from arena.system.errors import ArenaError
from arena.system.text import file_stem
from arena.tournament.registration import file_has_name
from arena.uploads.unpacking import UploadLimits
from arena.web.live import live_sites
from arena.web.teams.forms import sentence
from arena.web.teams.state import current_registration, team_state


@cache
def _why_no_sandbox(private: tuple[tuple[Path, str], ...]) -> str | None:
    """Return why uploads cannot be sandboxed, or None. It is cached, as it starts processes."""
    try:
        refuse_shown(dict(private))
        require_sandbox()
    except ArenaError as error:
        return str(error)
    return None


def upload_warning(tournament: Tournament) -> str | None:
    """Return a warning for the organiser if the file allows uploads that cannot be run."""
    if not (tournament.registration and tournament.registration.uploads):
        return None
    why = _why_no_sandbox(tuple(tournament.private_paths.items()))
    return why and f"Warning: uploads are refused, because {why} Then start the site again."


def why_no_uploads(tournament: Tournament) -> str | None:
    """Return the reason to give a team if uploads are not taken now, or else None."""
    if not (tournament.registration and tournament.registration.uploads):
        return "This tournament takes no uploads."
    if upload_warning(tournament):
        return "The organiser's computer has no sandbox to run uploads in. Tell the organiser."
    if live_sites().is_in_a_run(tournament):
        return "The tournament is playing, and a build could slow its bots. Upload when it is over."
    return None


def upload_panel(team: Team) -> dict[str, Any]:
    """Return what the team's page shows of uploads."""
    tournament, registration = current_registration()
    with reading_teams(registration.teams_path) as teams:
        earlier = team_state().uploads.uploads(teams, team)
        # Read with the list, or one that passes just now could show as not in use.
        in_use = (teams.named(team.name) or team).upload
    limits = UploadLimits(registration.upload_mb)
    can_build = registration.uploads and not upload_warning(tournament)
    return {
        "offered": registration.uploads,
        "refusal": why_no_uploads(tournament),
        "earlier": earlier,
        "in_use": in_use,
        "printed": (printed := _printed(team, tournament)),
        "breach": last_breach(printed),
        "suffixes": list(SUFFIXES),
        "max_bytes": limits.upload_bytes,
        "too_large": sentence(limits.too_large()),
        "languages": describe_languages() if can_build else "",
        "has_network": tournament.sandbox.build_network,
    }


def _printed(team: Team, tournament: Tournament) -> str:
    """Return the end of an uploaded bot's tournament log, which its team cannot get otherwise."""
    if not team.upload or file_has_name(team.name, tournament):
        return ""
    return log_tail(tournament.log_folder / f"{file_stem(team.name)}.log")
