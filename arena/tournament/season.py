"""One run of a season: the rounds that are due, in order, and the season's table."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from arena.config.model import Season, Tournament
from arena.errors import ArenaError
from arena.publishing.season import publish_season, published_board, round_folder
from arena.standings.season import SeasonBoard
from arena.text import printable
from arena.tournament.loading import load_round_of
from arena.tournament.options import Progress, RunOptions
from arena.tournament.planning import read_standings
from arena.tournament.run import RunSummary, run_and_publish


class SeasonSummary(NamedTuple):
    board: SeasonBoard
    # The last that had games to play, with its file. Rounds after one that is held up must wait.
    last: tuple[Tournament, RunSummary] | None


def run_season(
    season: Season, folder: Path, options: RunOptions, progress: Progress
) -> SeasonSummary:
    """A round that was finished by itself is published here too, which closes it."""
    if options.close or options.fresh:
        raise ArenaError(
            f"{season.path} is a season: give --close or --fresh with the file of one round."
        )
    last, is_held_up, are_finished = None, False, True
    try:
        for round in season.all_rounds:
            board = read_standings(round)
            is_early = round.starts_at is not None and round.starts_at > datetime.now(UTC)
            must_wait = is_held_up or is_early or (round is season.final and not are_finished)
            # The final is looked at each time, as the table that seeded it may have changed.
            if (
                round is not season.final
                and board.is_final
                and board == published_board(folder, round)
            ):
                continue
            if board.finished or not must_wait:
                progress.say(f"{printable(round.name)}:")
                if not board.finished:
                    round = load_round_of(season, round, skip_bad_folders=options.forfeit_absent)
                summary = run_and_publish(round, round_folder(folder, round), options, progress)
                last = last if board.finished else (round, summary)
                board = summary.board
                is_held_up |= not (board.finished or board.is_open_ladder)
                publish_season(season, folder)
            elif is_early:
                progress.say(
                    f"{printable(round.name)} starts at {round.starts_at:%Y-%m-%d %H:%M %Z}."
                )
            are_finished &= board.finished
    finally:
        table = publish_season(season, folder)
    return SeasonSummary(table, last)
