"""One run of a season: the rounds that are due, in order, and the season's table."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from arena.config.model import Season, Tournament
from arena.errors import ArenaError
from arena.event_loop import run_loop
from arena.publishing.private_files import prepare_to_publish
from arena.publishing.publication import is_current, refuse_if_store_is_lost, round_folder
from arena.standings.season import SeasonBoard
from arena.storage.results import read_store
from arena.text import printable
from arena.tournament.loading import load_round_of
from arena.tournament.options import Progress, RunOptions
from arena.tournament.planning import result_of
from arena.tournament.run import RunSummary, publish_only, run_and_publish
from arena.tournament.season_publisher import publish_season


class SeasonSummary(NamedTuple):
    """The season's table after a run, and the last round that had games to play."""

    board: SeasonBoard
    last: tuple[Tournament, RunSummary] | None


def run_season(
    season: Season, folder: Path, options: RunOptions, progress: Progress
) -> SeasonSummary:
    """Play the rounds that are due. Those after one that an absent bot holds up must wait."""
    if options.close or options.fresh:
        raise ArenaError(
            f"{season.path} is a season: give --close or --fresh with the file of one round."
        )
    private = {
        path: what for each in season.all_rounds for path, what in each.private_paths.items()
    }
    prepare_to_publish(folder, private, progress.say)
    for round in season.all_rounds:
        refuse_if_store_is_lost(round, round_folder(folder, round))
    last, is_held_up, are_settled = None, False, True
    try:
        for round in season.all_rounds:
            own_folder = round_folder(folder, round)
            with read_store(round.store_path) as store:
                state, is_published = (
                    store.state(),
                    is_current(store.publication(), store, own_folder),
                )
            is_settled = result_of(round).listed.is_settled
            is_early = round.starts_at is not None and round.starts_at > datetime.now(UTC)
            must_wait = is_held_up or is_early or (round is season.final and not are_settled)
            if not (is_settled or must_wait):
                progress.say(f"{printable(round.name)}:")
                round = load_round_of(season, round, skip_bad_folders=options.forfeit_absent)
                summary = run_and_publish(round, own_folder, options, progress)
                last, is_settled = (round, summary), result_of(round).listed.is_settled
                is_held_up |= not (summary.board.finished or summary.board.is_open_ladder)
            elif round.store_path.exists() and not (is_published and state.phase != "finished"):
                publish_only(round, own_folder, progress)
            if is_early and not is_settled:
                starts_at = f"{round.starts_at:%Y-%m-%d %H:%M %Z}"
                progress.say(f"{printable(round.name)} starts at {starts_at}.")
            are_settled &= is_settled
    finally:
        table, _ = run_loop(lambda: publish_season(season.path, folder))
    return SeasonSummary(table, last)
