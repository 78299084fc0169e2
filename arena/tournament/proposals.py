"""The events that would bring a round's state into line with its files and its teams. Pure."""

# MERGED:
# Gives a log to a round that release 0.1 or 0.2 began. Their stores kept none.
#
# Those releases took a round's bots from its files each time. So the log starts from the files as
# they are now, which leaves the standings as that release would show them.

from collections.abc import Callable, Collection, Iterator
from functools import partial

from msgspec.structs import replace

from arena.config.model import BY_TEAM, IN_FILE, Tournament
from arena.formats.plan import Plan
from arena.lifecycle.events import (
    Amended,
    Closed,
    Configured,
    Drawn,
    EndedEarly,
    Entered,
    Event,
    Finished,
    Listed,
    Located,
    Removed,
    Restored,
    Returned,
    Started,
    UploadChosen,
    Withdrew,
)
from arena.lifecycle.machine import RoundState, apply
from arena.storage.results import Store
from arena.system.text import counted


def changes_of_bots(
    state: RoundState,
    tournament: Tournament,
    played: Collection[str],
    games_left: Callable[[str], int],
) -> list[Event]:
    """Return the events for each bot that has joined, left or come back.

    `played` has the bots that have games, and `games_left` counts those that a bot has yet to play.
    """
    wanted = _wanted(tournament, played)
    every_source = [*state.sources.items(), *tournament.sources.items()]
    teams = {bot for bot, source in every_source if source == BY_TEAM}
    events: list[Event] = []
    for bot in sorted(state.bots | state.departed.keys()):
        next_change = partial(_next_change, bot, wanted.get(bot), bot in teams, games_left)
        while event := next_change(state):
            events.append(event)
            state = apply(state, event)
    if state.takes_new_bots:
        events += _newcomers(state, wanted)
    sources = {
        bot: source
        for bot in wanted
        if (source := tournament.sources.get(bot, IN_FILE)) != state.sources.get(bot, IN_FILE)
    }
    return [*events, Located(sources=sources)] if sources and not state.has_been_closed else events


def _wanted(tournament: Tournament, played: Collection[str]) -> dict[str, str]:
    """Return each listed bot's status: "entered", or one of those of an inactive team."""
    wanted: dict[str, str] = dict.fromkeys(tournament.names, "entered")
    for team, status in tournament.inactive_teams.items():
        # A team that deletes its bot after playing stays entered, and is absent. Otherwise it
        # could avoid its remaining games.
        if status != "not-entered" or team not in played:
            wanted[team] = status
    return wanted


def _next_change(
    bot: str,
    wanted: str | None,
    is_team: bool,
    games_left: Callable[[str], int],
    state: RoundState,
) -> Event | None:
    """Return the next event for a bot that the round knows, or None if it stands as `wanted`."""
    departure = state.departed.get(bot)
    is_wanted_in = wanted in ("entered", "not-entered")
    if departure in (None, "withdrawn") and wanted == "removed":
        return Removed(bot=bot, text=f"Removed the team {bot}.")
    if departure in (None, "withdrawn") and wanted is None:
        return Removed(bot=bot, from_file=True, text=f"Removed {bot}, which is no longer listed.")
    if departure is None and wanted == "withdrawn":
        dropped = games_left(bot) if state.takes_new_bots else 0
        unplayed = f", with {counted(dropped, 'game')} unplayed" if dropped else ""
        return Withdrew(bot=bot, dropped=dropped, text=f"{bot} withdrew{unplayed}.")
    if departure == "withdrawn" and is_wanted_in:
        return Returned(bot=bot, text=f"{bot} came back.")
    # The organiser's removal of a folder or a roster row holds although that is still there.
    is_back = departure == "unlisted" or (departure == "removed" and is_team)
    if is_back and is_wanted_in and (state.takes_new_bots or bot in state.bots):
        return Restored(bot=bot, text=f"Restored {'the team ' if is_team else ''}{bot}.")
    return None


def _newcomers(state: RoundState, wanted: dict[str, str]) -> Iterator[Event]:
    def whose(status: str) -> set[str]:
        return {bot for bot in wanted if wanted[bot] == status and bot not in state.departed}

    if entering := whose("entered") - state.active:
        yield Entered(bots=tuple(sorted(entering)))
    if without_bot := whose("not-entered") - state.inactive.keys():
        yield Listed(bots=tuple(sorted(without_bot)))


def amendment(before: Plan, after: Plan) -> Amended | None:
    """Return the event that publishes a change of settings, if it can move the standings."""
    changes = [
        f'dropped the variant "{name}"' for name in before.variants if name not in after.variants
    ]
    for name, part in after.variants.items():
        if name not in before.variants:
            changes.append(f'added the variant "{name}"')
        elif (games := before.variants[name].games) != part.games:
            changes.append(f'changed the games of "{name}" from {games:,} to {part.games:,}')
    if before.ranking != after.ranking:
        changes.append(f"changed the ranking to go by {after.ranking}")
    if before.challengers != after.challengers:
        changes.append(f"changed the challengers to {', '.join(after.challengers) or 'none'}")
    return Amended(text=f"The organiser {', and '.join(changes)}.") if changes else None


def events_so_far(plan: Plan, store: Store, *, is_finished: bool) -> Iterator[Event]:
    """Yield the events that lead to `plan`. None has a sentence, since none is a new decision."""
    bare = replace(plan, bots=(), seeding=(), inactive={}, closed=False, ended_early=False)
    yield Configured(terms=bare)
    # These have games that do not count now, so their return must be published.
    left = sorted(store.bot_names() - plan.entered)
    if plan.policy.has_bracket:
        yield Drawn(seeding=plan.seeding)
        left = []
    else:
        yield Entered(bots=tuple(sorted([*plan.bots, *left])))
    for team, (upload, bot_file) in store.frozen_uploads().items():
        yield UploadChosen(bot=team, upload=upload, bot_file=bot_file)
    yield Started(ranks_idle_last=not (is_finished or plan.closed))
    for bot in left:
        yield Removed(bot=bot, from_file=True)
    if plan.closed:
        yield EndedEarly() if plan.ended_early else Closed()
    if is_finished and not plan.ended_early:
        yield Finished()
