"""From when a team's choices count, which depends on the round and on who plays it."""

from pathlib import Path
from typing import NamedTuple

from arena.bots.entrant import Launched
from arena.config.model import Tournament
from arena.storage.teams import Team
from arena.tournament.loading import rounds_of
from arena.web.live import live_sites


class Timing(NamedTuple):
    url: str
    upload: str  # empty if it simply counts
    absence: str
    withdrawal: str


def timing_of(team: Team, tournament: Tournament) -> Timing:
    sites = live_sites()
    is_served, is_ladder = sites.player is not None, sites.of(tournament).board().is_open_ladder
    url = "It counts from the next run."
    absence = "and tell the organiser. The next run calls it again if it has games left."
    if is_served:
        url = "It counts from your bot's next game."
        absence = "and it is called again by itself, if it has games left."
    upload = ""
    if any(_plays_earlier_upload(team, each) for each in rounds_of(sites.file.current())):
        upload = "A round has begun with an earlier upload, which plays it to its end."
    elif is_ladder:
        upload = "On a ladder, a new upload waits until any earlier one is placed."
    return Timing(url, upload, absence, _withdrawal(tournament))


def _plays_earlier_upload(team: Team, round: Tournament) -> bool:
    own = (bot for bot in round.bots if bot.of_team and bot.name == team.name)
    is_earlier = any(isinstance(bot, Launched) and Path(bot.cwd).name != team.upload for bot in own)
    board = live_sites().of(round).board() if is_earlier else None
    return board is not None and not (board.finished or board.is_open_ladder)


def _withdrawal(tournament: Tournament) -> str:
    """What becomes of the games of a team that is out."""
    if tournament.season:
        return (
            "Closed rounds keep its results. It leaves the standings of the others, and forfeits "
            "what it has left of a final or of a ladder's closing games."
        )
    plan = live_sites().of(tournament).plan
    if plan.closed or (
        plan.format_name == "knockout" and live_sites().of(tournament).board().games_played
    ):
        return "Its results stay, and it forfeits any games that it has left."
    if plan.format_name == "ladder":
        return "Its row leaves the ladder, and its games still count for its rivals."
    return "Its games are out of the standings for as long as it is."
