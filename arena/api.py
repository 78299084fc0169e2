"""The functions that `arena` exports."""

import os
from pathlib import Path

from arena.config.model import Tournament
from arena.standings.model import Leaderboard
from arena.tournament import loading
from arena.tournament.planning import read_standings
from arena.tournament.round import Progress, RunOptions
from arena.tournament.run import run_and_publish

_Path = str | os.PathLike[str]


def load_tournament(path: _Path) -> Tournament:
    """Read and check a tournament file, or raise an `ArenaError` that says what to change."""
    return loading.load_tournament(Path(path))


def run_tournament(
    tournament: Tournament | _Path,
    *,
    out: _Path | None = None,
    fresh: bool = False,
    forfeit_absent: bool = False,
    workers: int | None = None,
    dask: str | None = None,
) -> Leaderboard:
    """Play and publish a tournament as `arena run` does, and return its leaderboard.

    If a bot stayed absent, the leaderboard is not `finished`.
    """
    if not isinstance(tournament, Tournament):
        tournament = loading.load_tournament(Path(tournament), skip_bad_folders=forfeit_absent)
    options = RunOptions(fresh=fresh, forfeit_absent=forfeit_absent, workers=workers, dask=dask)
    folder = tournament.published_folder if out is None else Path(out)
    return run_and_publish(tournament, folder, options, Progress()).board


def read_leaderboard(tournament: Tournament | _Path) -> Leaderboard:
    """Return the standings so far. This changes nothing, and works while a run is playing."""
    if not isinstance(tournament, Tournament):
        tournament = loading.load_tournament(Path(tournament), need_secrets=False)
    return read_standings(tournament)
