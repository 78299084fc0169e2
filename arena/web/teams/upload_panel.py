"""Whether uploads are taken, and what a team's page shows of them."""

from typing import Any

from arena.config.model import Tournament
from arena.config.unpacking import MAX_UPLOAD_BYTES, TOO_LARGE
from arena.sdk.starters import SUFFIXES
from arena.storage.results_writer import is_locked
from arena.storage.teams import Team, reading_teams
from arena.web.teams.forms import sentence
from arena.web.teams.state import current_registration, team_state


def why_no_uploads(tournament: Tournament) -> str | None:
    if not (tournament.registration and tournament.registration.uploads):
        return "This tournament takes no uploads."
    if is_locked(tournament.store_path):
        return "The tournament is playing, and a build could slow its bots. Upload when it is over."
    return None


def upload_panel(team: Team) -> dict[str, Any]:
    tournament, registration = current_registration()
    with reading_teams(registration.teams_path) as teams:
        earlier = team_state().uploads.uploads(teams, team)
        # Read with the list, or one that passes just now could show as not in use.
        in_use = (teams.named(team.name) or team).upload
    return {
        "offered": registration.uploads,
        "refusal": why_no_uploads(tournament),
        "earlier": earlier,
        "in_use": in_use,
        "suffixes": list(SUFFIXES),
        "max_bytes": MAX_UPLOAD_BYTES,
        "too_large": sentence(TOO_LARGE),
    }
