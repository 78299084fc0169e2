"""The organiser's decisions about a round: closing, reopening, voiding, forfeiting and removing.

Each function stores its events and returns the sentence that is published, or raises `ArenaError`
and changes nothing. `request` names the organiser's request, for `Store.outcome_of`.
"""

# MERGED:
# Records decisions in rounds that nobody is playing: a void, or a team's coming and going.

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from arena.config.model import Tournament
from arena.formats.deals import Scheduled
from arena.lifecycle.events import (
    Cancelled,
    Closed,
    EndedEarly,
    Event,
    Forfeited,
    Removed,
    Reopened,
    Restored,
    Voided,
)
from arena.lifecycle.machine import Deadline, refuse_unless_allowed, replay
from arena.stats.models import FIRST_MODEL
from arena.storage.results import read_store
from arena.storage.results_writer import write_store, write_store_briefly
from arena.system.errors import ArenaError, one_of, within
from arena.system.text import counted
from arena.tournament import decisions
from arena.tournament.file_checks import refuse_contradictions
from arena.tournament.stored_round import StoredRound
from arena.tournament.voiding import (
    VoidRequest,
    bot_to_void,
    checked_reason,
    consequences_of_voiding,
    games_to_void,
)


def close(round: StoredRound, deadline: Deadline, request: str | None = None) -> str:
    """Keep the standings as they are, whatever happens to bots later.

    A ladder has its closing games to play first, and a knockout plays on to its winner. A round
    that has no games is cancelled. `deadline` is for the uploads of a ladder's closing games.
    """
    state, plan = round.state, round.plan
    if state.is_over or state.phase == "closing":
        raise ArenaError("the round is closed already.")
    with round.store.changing():
        if state.phase == "pending" or (
            plan.policy.has_fixed_schedule and not round.store.has_games()
        ):
            round.take_in(None)
            round.store.reveal_seeds(fixed_too=False)
            event: Event = Cancelled(text="Cancelled the round, which had no games.")
        elif round.format.is_finished:
            event = Closed(text="Closed the round.")
        elif plan.policy.has_fixed_schedule:
            event = _early_end(round)
        elif plan.is_open_ended:
            event = _closing_of_ladder(round, deadline)
        elif state.phase == "replaying":
            raise ArenaError("its voided games must be played first. Forfeit any absent bots.")
        else:
            event = Closed(text="Closed the round. It plays on to its winner.")
        text = round.record(event, request=request)
    round.follow_own_change()
    return text


def _early_end(round: StoredRound) -> EndedEarly:
    if round.plan.rating_model == FIRST_MODEL:  # its folder's format cannot say so
        raise ArenaError(
            "a round that was begun with release 0.1 cannot be closed before its end. "
            "Forfeit its absent bots instead."
        )
    round.store.reveal_seeds(fixed_too=True)
    left = sum(len(series.numbers) for series in round.format.due())
    return EndedEarly(text=f"Closed the round, with {counted(left, 'game')} unplayed.")


def _closing_of_ladder(round: StoredRound, deadline: Deadline) -> Closed:
    round.take_in(deadline)
    # A bot that was never present would only hand out free wins.
    seen = {bot for entry in round.store.entries() for bot in entry.versions}
    field = round.state.active - (round.store.absences().keys() - seen)
    round.store.add_entry(dict.fromkeys(sorted(field), ""), closes=True)
    when = " at its ends_at" if deadline.is_announced else ""
    return Closed(
        uploads_until=deadline.at,
        is_deadline_announced=deadline.is_announced,
        text=f"Closed the ladder{when}, for its closing games.",
    )


def reopen(round: StoredRound, request: str | None = None) -> str:
    """Let a closed round's games be voided, or make a cancelled round pending again."""
    from arena.standings.following import Follower  # slow to import

    if not round.state.is_over:
        raise ArenaError("the round is not closed, so it cannot be reopened.")
    places = None
    if round.state.phase == "closed":
        places = round.state.places or Follower(round.plan).leaderboard(round.store).places
    text = round.record(Reopened(places=places, text="Reopened the round."), request=request)
    round.follow_own_change()
    return text


def effect_of_void(
    round: StoredRound, wanted: VoidRequest
) -> tuple[dict[str, Scheduled], set[str]]:
    """Return the games that a void would strike out, and the bots that it would pardon."""
    games = games_to_void(wanted, round.store, round.format)
    absent = {game.seats[seat] for game in games for seat in game.absent}
    pardoned = round.state.forfeited & {*absent, bot_to_void(wanted, round.state)}
    return {game.game: game.scheduled for game in games}, {bot for bot in pardoned if bot}


def void(round: StoredRound, wanted: VoidRequest, request: str | None = None) -> str:
    """Strike games out, so that they are played again with new cards."""
    refuse_unless_allowed(round.state, Voided)
    reason = checked_reason(wanted.reason)
    games, pardoned = effect_of_void(round, wanted)
    if not (games or pardoned):
        raise ArenaError("there is no such game to void.")
    bot = bot_to_void(wanted, round.state)
    text = f"Voided {counted(len(games), 'game')}"
    if bot is not None:
        text += f" of {bot}."
    else:
        named = round.store.game(wanted.game or "").game
        others = ", and what stands or falls with it" if len(games) > 1 else ""
        text += f": {named.game} of {' against '.join(named.seats)}{others}."
    event = Voided(games=games, pardoned=tuple(sorted(pardoned)))
    players = {member for game in games.values() for member in game.members}
    if left := sorted(replay([event], round.state).forfeiting & players):
        text += f" These have left, and forfeit them: {', '.join(left)}."
    with round.store.changing():
        round.store.void(games, reason)
        text = round.record(replace(event, text=f"{text} Reason: {reason}"), request=request)
    round.reload()
    return text


def forfeit(round: StoredRound, bots: Collection[str], request: str | None = None) -> str:
    """Have absent bots lose the games that they have left in the round."""
    names = tuple(sorted(bots))
    event = Forfeited(bots=names, text=f"Forfeited for absence: {', '.join(names)}.")
    replay([event], round.state)  # a refusal of the event says more than the error below
    if not names:
        raise ArenaError("no bot is absent, so none was forfeited.")
    return round.record(event, request=request)


def remove(round: StoredRound, bot: str, request: str | None = None) -> str:
    """Take out a bot of the round's files. A team is removed in the teams file instead."""
    bot = one_of(sorted(round.state.bots), bot, "the round has no bot")
    return _change_bots(round, Removed(bot=bot, text=f"Removed the bot {bot}."), request)


def restore(round: StoredRound, bot: str, request: str | None = None) -> str:
    """Put back a bot that `remove` took out."""
    return _change_bots(round, Restored(bot=bot, text=f"Restored the bot {bot}."), request)


def _change_bots(round: StoredRound, event: Removed | Restored, request: str | None) -> str:
    with round.store.changing():
        text = round.record(event, request=request)
        # The selected tables go by the bots. With the old ones, the round could seem finished.
        round.take_terms()
    round.follow_own_change()
    return text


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
            if of_season and not round.state.policy.has_bracket:  # its file does not name the final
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
