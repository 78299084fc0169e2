"""Loading, running and reading a tournament. `arena` exports the public part of this."""

import os
from pathlib import Path

from arena.config.model import Tournament
from arena.event_loop import run_loop
from arena.publishing.process import PublisherProcess
from arena.standings.model import Leaderboard
from arena.storage.results import read_store, write_store
from arena.tournament import loading
from arena.tournament.planning import likely_mistakes, make_plan, refuse_contradictions
from arena.tournament.progress import Progress
from arena.tournament.run import Run, RunOptions, RunSummary

_Path = str | os.PathLike[str]


def load_tournament(path: _Path) -> Tournament:
    """Reads and checks a tournament file, or raises `ArenaError` saying what to change."""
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
    """Does what `arena run` does. If a bot stayed absent, the result is not `finished`."""
    if not isinstance(tournament, Tournament):
        tournament = load_tournament(tournament)
    options = RunOptions(forfeit_absent=forfeit_absent, workers=workers, dask=dask)
    folder = tournament.published_folder if out is None else Path(out)
    return conduct(tournament, folder, options, Progress(), fresh=fresh)[0]


def read_leaderboard(tournament: Tournament | _Path) -> Leaderboard:
    """The standings so far. It changes nothing, and works while a run is playing."""
    from arena.standings.tally import Follower

    if not isinstance(tournament, Tournament):
        tournament = loading.load_tournament(Path(tournament), need_secrets=False)
    with read_store(tournament.store_path) as store:
        return Follower(make_plan(tournament, store)).leaderboard(store)


def conduct(
    tournament: Tournament, folder: Path, options: RunOptions, progress: Progress, *, fresh: bool
) -> tuple[Leaderboard, RunSummary]:
    def tell_of(retired: Path) -> None:
        progress.say(f"Starting over. The old store is now {retired}.")

    with write_store(tournament.store_path, fresh=fresh, on_retired=tell_of) as store:
        refuse_contradictions(tournament, store)
        plan = make_plan(tournament, store)
        for warning in likely_mistakes(tournament, plan):
            progress.say(warning)
        if tournament.path.resolve().is_relative_to(folder.resolve()):
            progress.say(
                f"Warning: {folder} also holds the tournament file and its store, which are "
                "private. Do not put that folder on the web."
            )
        publisher = PublisherProcess(plan, store.path, folder)

        async def run() -> RunSummary:
            try:
                return await Run(
                    tournament, plan, store, options, progress, publisher.publish
                ).play()
            finally:
                await publisher.aclose()

        summary = run_loop(run)
    assert publisher.board is not None
    return publisher.board, summary
