"""Gives a log to a round that release 0.1 or 0.2 began. Their stores kept none.

Those releases took a round's bots from its files each time. So the log starts from the files as
they are now, which leaves the standings as that release would show them.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from arena.formats.plan import Plan
from arena.lifecycle.events import (
    Closed,
    Configured,
    Drawn,
    EndedEarly,
    Entered,
    Event,
    Finished,
    Removed,
    Started,
    UploadChosen,
)
from arena.storage.results import Store


def events_so_far(plan: Plan, store: Store, *, is_finished: bool) -> Iterator[Event]:
    """Yield the events that lead to `plan`. None has a sentence, since none is a new decision."""
    bare = replace(plan, bots=(), seeding=(), inactive={}, closed=False, ended_early=False)
    yield Configured(terms=bare)
    # These have games that do not count now, so their return must be published.
    left = sorted(store.bot_names() - plan.entered)
    if plan.format_name == "knockout":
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
