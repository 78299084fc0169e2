"""The teams that entered themselves. They have a file of their own, which outlives any round."""

from arena.tournament.teams.entry import check_team_name, check_team_url, entrant_of, file_has_name
from arena.tournament.teams.register import Register, Team, editing_teams, reading_teams

__all__ = [
    "Register",
    "Team",
    "check_team_name",
    "check_team_url",
    "editing_teams",
    "entrant_of",
    "file_has_name",
    "reading_teams",
]
