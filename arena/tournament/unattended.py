"""Records decisions in rounds that nobody is playing: a void, or a team's coming and going."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from arena.config.model import Tournament
from arena.errors import ArenaError, within
from arena.storage.results import read_store
from arena.storage.results_writer import write_store, write_store_briefly
from arena.tournament import decisions
from arena.tournament.file_checks import refuse_contradictions
from arena.tournament.stored_round import StoredRound
from arena.tournament.voiding import VoidRequest, checked_reason, consequences_of_voiding


def void_games(tournament: Tournament, wanted: VoidRequest, say: Callable[[str], None]) -> int:
    """Void games, reopening the round first if it is closed, and return how many."""
    checked_reason(wanted.reason)
    if not tournament.store_path.exists():
        raise ArenaError(f"{tournament.path} has played no games yet, so there are none to void")
    with write_store(tournament.store_path) as store:
        refuse_contradictions(tournament, store)
        round = StoredRound(tournament, store, say, keeps_missing=True)
        with within(tournament.path):
            games, pardoned = decisions.effect_of_void(round, wanted)
        if games or pardoned:
            of_season = round.state.terms and round.state.terms.season
            with store.changing():
                if round.state.is_over:
                    say(decisions.reopen(round))
                decisions.void(round, wanted)
            for sentence in consequences_of_voiding(round.state, tournament):
                say(sentence)
            if of_season and not round.state.is_knockout:  # its file does not name the final
                say("A final that has a game is not drawn again, whatever the season's table says.")
    return len(games)


def record_teams(rounds: Iterable[Tournament], say: Callable[[str], None]) -> bool:
    """Record the teams as they are now, in each round that has begun and can still change.

    Return whether that was done in all of them. A round that a run or a server holds is left out,
    since those follow the teams themselves for as long as they play.
    """
    is_done = True
    for tournament in rounds:
        if tournament.registration is None:
            continue
        with read_store(tournament.store_path) as store:
            has_begun = store.state().plan is not None or store.has_unlogged_history()
            if not has_begun or store.state().is_over:
                continue
        with write_store_briefly(tournament.store_path) as writable:
            is_done &= writable is not None
            if writable is not None:
                for notice in writable.notices:
                    say(notice)
                refuse_contradictions(tournament, writable)
                StoredRound(tournament, writable, say, keeps_missing=True).follow(tournament)
    return is_done


@contextmanager
def changing_teams(
    rounds: Callable[[], Iterable[Tournament]], say: Callable[[str], None]
) -> Iterator[None]:
    """Record in the rounds what is done to the teams file inside. `rounds` reads their files.

    An error in a round is only said, as the teams file has the change and the next run records it.
    """

    with suppress(ArenaError):  # the change may be what mends it
        record_teams(rounds(), say)  # a store from an earlier release must first learn its bots
    yield
    try:
        record_teams(rounds(), say)
    except ArenaError as error:
        say(f"Warning: the standings will follow the teams once this is mended: {error}")
