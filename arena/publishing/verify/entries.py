"""Checks a ladder's entries before they are followed, which can take far longer than reading."""

from collections.abc import Iterable

from arena.config.model import MAX_BOTS, MAX_LADDER_SEATS
from arena.formats.ladder import Entry
from arena.formats.plan import Plan
from arena.lifecycle.events import Removed
from arena.publishing.verify.reading import Mismatch
from arena.referee.record import PlayedGame
from arena.standings.model import Leaderboard

# Release 0.2 left no trace of a bot that was removed before it had played.
MOST_UNKNOWN_BOTS = 100
# A unit of work is one bot's share of an entry in one variant, which takes some microseconds.
_MOST_WORK, _WORK_PER_GAME = 3_000_000, 1000
# A changed version has the ratings fitted, which inverts matrices with a row for each bot.
_LEAST_WORK_OF_FIT, _CUBED_BOTS_PER_UNIT = 500, 10_000


def check_entries(board: Leaderboard, plan: Plan, games: Iterable[PlayedGame]) -> None:
    """Raise `Mismatch` for entries that no ladder has. `games` is read only if that is needed."""
    entries = board.entries or []
    closings = [entry for entry in entries if entry.closes]
    is_closed = plan.closed and board.phase != "cancelled"
    if closings != entries[-1:] * is_closed or (is_closed and not entries):
        raise Mismatch("the last entry of a closed ladder closes it, and no other entry does")
    games_per_bot = sum(part.games for part in plan.variants.values())
    if any(games_per_bot * len(entry.versions) > MAX_LADDER_SEATS for entry in closings):
        raise Mismatch(f"its closing games have more seats than the limit of {MAX_LADDER_SEATS:,}")
    for void in board.voids:
        if {len(set(void.seats)), len(void.versions or void.seats)} != {len(void.seats)}:
            raise Mismatch(f"the voided game {void.game} lacks a bot or a version for a seat")
    _check_bots(board, plan, {bot for entry in entries for bot in entry.versions}, games)
    _check_work(entries, len(plan.variants))


def _check_bots(
    board: Leaderboard, plan: Plan, bots: set[str], games: Iterable[PlayedGame]
) -> None:
    """Check that the entries' bots are in the plan, were removed from it, or have played."""
    if len(bots) > 2 * MAX_BOTS:
        raise Mismatch(f"the ladder has had over {2 * MAX_BOTS:,} bots")
    removed = (event.bot for event in board.events or () if isinstance(event, Removed))
    unknown = bots.difference(plan.bots, removed, *(void.seats for void in board.voids))
    if len(unknown) > MOST_UNKNOWN_BOTS:
        unknown.difference_update(bot for game in games for bot in game.seats)
    if len(unknown) > MOST_UNKNOWN_BOTS:
        raise Mismatch(
            f"the ladder's entries name {len(unknown):,} unknown bots, which are in none of its "
            f"standings, removals and games. The limit is {MOST_UNKNOWN_BOTS}"
        )


def _check_work(entries: list[Entry], variants: int) -> None:
    """Limit the work of the entries that have no game between them.

    An entry is followed only once the games before it have been checked, so its `after` is true.
    """
    versions: dict[str, str] = {}
    work = after = 0
    for entry in entries:
        present = {bot: name for bot, name in entry.versions.items() if name is not None}
        needs_fit = any(versions.get(bot, name) != name for bot, name in present.items())
        versions |= present
        if entry.after == after:
            fit = _LEAST_WORK_OF_FIT + len(versions) ** 3 // _CUBED_BOTS_PER_UNIT
            work += variants * (len(versions) + (fit if needs_fit else 0))
        after = entry.after
        if work > _MOST_WORK + _WORK_PER_GAME * after:
            raise Mismatch(
                "the ladder has too many entries with no game between them, for its "
                f"{len(versions):,} bots"
            )
