"""Finds the next time that the files of a round or a season announce, for the live pages."""

from collections.abc import Iterator
from datetime import UTC, datetime

from arena.config.model import Season, Tournament
from arena.lifecycle.machine import RoundState
from arena.site.rendering import NextDeadline
from arena.storage.results import read_store
from arena.system.errors import ArenaError
from arena.tournament.loading import rounds_of


def next_deadline(loaded: Tournament | Season) -> NextDeadline | None:
    """Return the earliest `starts_at` or `ends_at` that is still to come, and still applies.

    A time no longer applies once the organiser has started or closed its round by hand.
    """
    now, rounds = datetime.now(UTC), rounds_of(loaded)
    takes_uploads = any(each.registration and each.registration.uploads for each in rounds)
    coming = [
        (deadline, round)
        for round in rounds
        for deadline in _announced(round, takes_uploads)
        if deadline.at > now
    ]
    for deadline, round in sorted(coming, key=lambda pair: pair[0].at):
        state = _state(round)
        if state.phase == "pending" if deadline.kind == "starts" else not state.has_been_closed:
            return deadline
    return None


def _announced(round: Tournament, takes_uploads: bool) -> Iterator[NextDeadline]:
    is_for_uploads = takes_uploads and round.registration is not None
    if round.starts_at:
        ends_uploads = is_for_uploads and not round.policy.is_open_ended
        yield NextDeadline(round.name, "starts", round.starts_at, ends_uploads)
    if round.ends_at:
        yield NextDeadline(round.name, "closes", round.ends_at, is_for_uploads)


def _state(round: Tournament) -> RoundState:
    """Return the round's state. If its store cannot be read, its file's times are taken to hold."""
    try:
        with read_store(round.store_path) as store:
            return store.state()
    except ArenaError:
        return RoundState()
