"""Works out what a team's page says about its uploads, and about when its changes take effect.

A round is played by the upload that each team had at the round's deadline. An open ladder has no
deadline: it rates one version of a team's bot at a time, and a newer upload waits until the earlier
one is "placed", which means that it has had the games that give it a rating.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from arena.bots.launch import log_tail
from arena.config.model import Tournament
from arena.config.sandboxing import refuse_shown
from arena.lifecycle.machine import Deadline
from arena.sandbox.runtimes import describe_languages
from arena.sandbox.spec import last_breach, require_sandbox
from arena.sdk.starters.single_files import SUFFIXES
from arena.storage.teams import Team, reading_teams
from arena.system.errors import ArenaError
from arena.system.text import file_stem
from arena.tournament.lineup import teams_by
from arena.tournament.loading import rounds_of
from arena.tournament.registration import file_has_name
from arena.uploads.unpacking import UploadLimits
from arena.web.live import live_sites
from arena.web.teams.forms import sentence
from arena.web.teams.state import current_registration, team_state


class Timing(NamedTuple):
    """Sentences for a team's page, which say when each of its actions takes effect."""

    url: str
    uploads: list[str]  # for each round that does not take a new upload now, which upload plays it
    absence: str
    withdrawal: str


def timing_of(team: Team, tournament: Tournament) -> Timing:
    """Return the sentences on when this team's changes take effect."""
    url = "It counts from the next run."
    absence = "and tell the organiser. The next run tries to wake it again if it has games left."
    if live_sites().scheduler is not None:
        url = "It counts from your bot's next game."
        absence = "and the arena keeps trying to wake it, if it has games left."
    return Timing(url, list(_uploads(team, tournament)), absence, _withdrawal(tournament))


def _uploads(team: Team, tournament: Tournament) -> Iterator[str]:
    """Yield a sentence for each unfinished round whose choice of upload is fixed or delayed."""
    assert tournament.registration is not None
    if team.upload is None:
        return
    with reading_teams(tournament.registration.teams_path) as teams:
        names = {each.id: f"upload {each.number}" for each in teams.uploads(team)}
    for round in rounds_of(live_sites().file.current()):
        state = live_sites().of(round).state()
        if round.registration is None or state.is_over:
            continue
        if state.policy.has_bracket and team.name not in state.bots:
            continue
        upload = chosen.upload if (chosen := state.uploads.get(team.name)) else None
        if round.policy.is_open_ended and not state.has_been_closed:
            if upload not in (None, team.upload):
                earlier = names.get(upload or "", "an earlier upload")
                yield f"On {round.name}, a new upload waits until {earlier} is placed."
            continue
        if upload is None:
            if (deadline := state.deadline or _passed_start(round)) is None:
                continue
            teams_then, awaited = teams_by(round, deadline)
            if team.name in awaited:
                yield f"{round.name} waits for the check of the upload that you made in time."
                continue
            upload = next((each.upload for each in teams_then if each.name == team.name), None)
        if upload is None:
            yield f"Your uploads came after the deadline of {round.name}, so none plays it."
        elif upload == team.upload:
            yield f"It plays {round.name}."
        else:
            earlier = names.get(upload, "an earlier upload")
            yield f"{round.name} is played to its end by {earlier}, your bot at its deadline."


def _passed_start(round: Tournament) -> Deadline | None:
    has_passed = round.starts_at is not None and round.starts_at <= datetime.now(UTC)
    return Deadline(round.starts_at, True) if round.starts_at and has_passed else None


def _withdrawal(tournament: Tournament) -> str:
    """Return what becomes of the games of a team that withdraws."""
    if tournament.season:
        return (
            "The games that it has played stay in the standings. The rest are dropped, except in a "
            "final or a ladder's closing games, where it forfeits them. If it leaves games of a "
            "round unplayed, it ranks below those who stay."
        )
    state = live_sites().of(tournament).state()
    if state.phase == "pending":
        return "The round has not begun, so it is simply not in it."
    if not state.takes_new_bots:
        return "Its results stay, and it forfeits any games that it has left."
    if tournament.policy.is_open_ended:
        return "Its row stays on the ladder, marked as withdrawn, and it gets no closing games."
    return (
        "The games that it has played stay in the standings, and the rest are dropped. If it "
        "leaves any unplayed, it ranks below those who stay."
    )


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
    """Return a warning for the organiser if uploads are allowed but cannot be run."""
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
        # Read this together with the list. Otherwise an upload that passes its check just now could
        # show as not in use.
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
