"""From when a team's choices count, which depends on the round and on who plays it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from arena.config.model import Tournament
from arena.lifecycle.machine import Deadline
from arena.storage.teams import Team, reading_teams
from arena.tournament.lineup import teams_by
from arena.tournament.loading import rounds_of
from arena.web.live import live_sites


class Timing(NamedTuple):
    """Sentences for a team's page, which say when each of its actions takes effect."""

    url: str
    uploads: list[str]  # which upload plays each round that takes no later one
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
