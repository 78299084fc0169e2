"""The deadlines for uploads: the moments at which a round may take each team's bot."""

from datetime import datetime

from arena.config.model import Season, Tournament
from arena.storage.organiser import reading_organiser
from arena.storage.results import read_store
from arena.tournament.loading import rounds_of

_ACTIONS_THAT_TAKE_BOTS = ("start", "step", "close")


def upload_deadlines(loaded: Tournament | Season) -> set[datetime]:
    """Return every moment, past or future, that a round of `loaded` may use as its deadline.

    A round goes by only some of them. One too many costs no more than a check or a kept upload.
    """
    rounds = rounds_of(loaded)
    deadlines = {at for each in rounds for at in (each.starts_at, each.ends_at) if at}
    for round in rounds:
        with read_store(round.store_path) as store:
            deadlines |= {deadline.at for deadline in [store.state().deadline] if deadline}
    # A season's round has a log of its own if it was ever served by itself.
    for file in {loaded.path, *(each.path for each in rounds)}:
        with reading_organiser(file) as organiser:
            log = organiser.log()
        deadlines |= {each.at for each in log if each.action.kind in _ACTIONS_THAT_TAKE_BOTS}
    return deadlines
