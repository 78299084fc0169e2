"""Checks a round's published events, by putting them through the state machine again."""

from collections import Counter

from arena.formats.plan import Plan
from arena.lifecycle.events import Closed, Configured, PublicEvent, Voided
from arena.lifecycle.machine import Refused, RoundState, apply
from arena.publishing.folder import PLAN_FILE
from arena.publishing.verify.reading import Mismatch
from arena.standings.following import actions_of
from arena.standings.model import Leaderboard

# What a release that kept no log could publish under `actions`.
_EARLIER_ACTIONS = ("forfeit", "void", "close", "remove", "restore")
MOST_EVENTS = 20_000
# An event may copy all that the state lists, so this limits the sum of those lists' lengths.
MOST_WORK = 10_000_000
_MOST_SEATS = 6


def check_events(board: Leaderboard, plan: Plan) -> RoundState | None:
    """Return the state that the folder's events give, or None if it is of a kind that has none.

    Call it once the games have been checked, so that their count can be trusted.
    """
    if board.events is None:
        _check_folder_without_events(board, plan)
        return None
    if len(board.events) > MOST_EVENTS:
        raise Mismatch(f"it has more events than the limit of {MOST_EVENTS:,}")
    state = apply(RoundState(), Configured(terms=plan))
    after = work = 0
    for number, event in enumerate(board.events, 1):
        try:
            _check_place_among_games(event, state, after)
            if isinstance(event, Closed) and state.phase == "running":
                _check_closing_field(board, state.active)
            state, after = apply(state, event), event.after
        except (Mismatch, Refused) as error:
            raise Mismatch(f"event {number} cannot have happened: {error}") from None
        if (work := work + _size_of(state)) > MOST_WORK:
            raise Mismatch(
                f"its events times its bots and voided games are over the limit of {MOST_WORK:,}"
            )
    _check_state(board, plan, state)
    _check_games_after_last_event(board, state, after)
    _check_actions(board, board.events)
    _check_voids(board, board.events)
    return state


def _size_of(state: RoundState) -> int:
    listed = len(state.bots) + len(state.departed) + len(state.corrections)
    return listed + _MOST_SEATS * len(state.replays)


def _check_folder_without_events(board: Leaderboard, plan: Plan) -> None:
    has_new_actions = any(each.kind not in _EARLIER_ACTIONS for each in board.actions)
    if board.phase or plan.inactive or plan.replays or plan.ranks_idle_last or has_new_actions:
        raise Mismatch("its events are missing")
    if plan.closed:
        _check_closing_field(board, plan.entered)


def _check_place_among_games(event: PublicEvent, state: RoundState, after: int) -> None:
    if event.at is None or event.after < after:
        raise Mismatch("it has no time, or it comes before the last one among the games")
    if event.after > after and _is_at_rest(state):
        raise Mismatch(f"games were played while the round was {state.phase}")
    voided = event.games.values() if isinstance(event, Voided) else ()
    if any(len(game.members) > _MOST_SEATS for game in voided):
        raise Mismatch(f"it voids a game of over {_MOST_SEATS} bots")


def _check_games_after_last_event(board: Leaderboard, state: RoundState, after: int) -> None:
    # A removed bot's games are in `after` too, and are not published. So there may be fewer.
    public = board.games_played + sum(void.serial is not None for void in board.voids)
    if public > after and _is_at_rest(state):
        raise Mismatch(f"games were played while the round was {state.phase}")


def _is_at_rest(state: RoundState) -> bool:
    # An earlier release's round may be pending, with games, as its log begins.
    return not state.has_games_left and state.phase != "pending"


def _check_closing_field(board: Leaderboard, active: frozenset[str]) -> None:
    """Check that a ladder's closing games leave out no active bot that was ever present."""
    entries = board.entries or []
    field = active & {bot for entry in entries for bot in entry.versions}
    if entries and not (entries[-1].closes and entries[-1].versions.keys() == field):
        raise Mismatch(f"the closing games are not for the bots of {PLAN_FILE}")


def _check_state(board: Leaderboard, plan: Plan, state: RoundState) -> None:
    if board.phase != state.phase:
        raise Mismatch(f'its phase is "{board.phase}", but its events give "{state.phase}"')
    if state.plan is None:
        if board.games_played or board.voids or plan.closed:
            raise Mismatch("it has games or is closed, but no event says that it began")
        return
    for key in Plan.__struct_fields__:
        if getattr(plan, key) != getattr(state.plan, key):
            raise Mismatch(f"{key} in {PLAN_FILE} is not what the round's events give")
    if not (state.has_games_left or state.phase == "finished" or board.finished):
        raise Mismatch(f"its events say that it is {state.phase}, but games are missing")


def _check_actions(board: Leaderboard, events: list[PublicEvent]) -> None:
    """The actions are those of the events, after any from before the round had a log."""
    actions = actions_of(events)
    earlier = board.actions[: max(0, len(board.actions) - len(actions))]
    if earlier + actions != board.actions or any(e.kind not in _EARLIER_ACTIONS for e in earlier):
        raise Mismatch("its actions are not those that its events give")
    # Only the events with which a log takes over an earlier release's round have no sentence.
    first = events[0] if events else None
    for event in events:
        is_silent = event.action and not event.text and not isinstance(event, Closed)
        if is_silent and first and (event.at, event.after) != (first.at, first.after):
            raise Mismatch(f'a decision of the kind "{event.action}" is missing from its actions')


def _check_voids(board: Leaderboard, events: list[PublicEvent]) -> None:
    voids = {void.game: void.scheduled for void in board.voids}
    voided = [game for each in events if isinstance(each, Voided) for game in each.games.items()]
    times = Counter(game for game, _ in voided)
    for game, scheduled in voided:
        if voids.get(game) != scheduled or times[game] > 1:
            raise Mismatch("an event voids a game that is not listed, just once, among its voids")
