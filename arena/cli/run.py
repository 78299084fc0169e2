"""`arena run`: plays the games that the store lacks, then publishes."""

import gc
from pathlib import Path

import click

from arena.cli import INTERRUPTED, NO_RESULT_YET, output_columns, say
from arena.cli.progress import progress_for_console
from arena.standings.model import Leaderboard
from arena.standings.text import terminal_text
from arena.text import counted, printable
from arena.tournament.loading import load_tournament
from arena.tournament.round import RunOptions
from arena.tournament.run import run_and_publish


@click.command("run")
@click.argument("file", type=Path)
@click.option("--out", type=Path, metavar="DIR", help="[default: leaderboards/NAME beside FILE]")
@click.option("--dry-run", is_flag=True, help="Play nothing; estimate the games and the time.")
@click.option("--fresh", is_flag=True, help="Start over. The old store is renamed.")
@click.option("--forfeit-absent", is_flag=True, help="Absent bots forfeit the games that are left.")
@click.option(
    "--close", is_flag=True, help="Keep the table as it is. A ladder plays its closing games."
)
@click.option("--workers", type=int, metavar="N", help="Referee processes. [default: to suit]")
@click.option("--dask", metavar="ADDRESS", help="Play on the Dask cluster with this scheduler.")
def command(
    file: Path,
    out: Path | None,
    dry_run: bool,
    fresh: bool,
    forfeit_absent: bool,
    close: bool,
    workers: int | None,
    dask: str | None,
) -> None:
    """Play the games of the tournament FILE that its store lacks, then publish.

    Exits with 3 if games are left because a bot was absent.
    """
    options = RunOptions(
        fresh=fresh, forfeit_absent=forfeit_absent, close=close, workers=workers, dask=dask
    )
    tournament = load_tournament(file, skip_bad_folders=forfeit_absent)
    if dry_run:
        from arena.cli.dry_run import print_forecast

        print_forecast(tournament, options)
        return
    gc.freeze()  # a full collection would walk every imported module, on some bot's clock
    folder = out or tournament.published_folder
    try:
        board, absent = run_and_publish(tournament, folder, options, progress_for_console())
    except KeyboardInterrupt:
        say("Interrupted. Finished games are stored, and the same command resumes.")
        raise SystemExit(INTERRUPTED) from None
    print_result(board, folder)
    if absent or any(sum(row.faults.values()) for row in board.overall):
        trouble = "were absent" if absent else "made faults"
        say(f"Some bots {trouble}. `arena faults {printable(str(file))}` explains that.")
    if board.is_open_ladder:
        say("The ladder is up to date. It stays open until ends_at, or `arena run --close`.")
        if absent:
            raise SystemExit(NO_RESULT_YET)
        return
    if not (board.games_planned or board.finished):
        say("Not finished: too few bots are left. `arena teams FILE restore` puts a team back.")
        raise SystemExit(NO_RESULT_YET)
    if not board.finished:
        causes = [f"  {bot}: {why}" for bot, why in absent.items()]
        say(
            f"Not finished: {counted(board.games_planned - board.games_played, 'game')} to go. "
            + "\n".join(["These bots were absent:", *causes])
            + "\nRun again when they are back, or with --forfeit-absent."
        )
        raise SystemExit(NO_RESULT_YET)


def print_result(board: Leaderboard, folder: Path) -> None:
    click.echo(terminal_text(board, columns=output_columns()))
    click.echo(f"The page is {printable(str((folder / 'index.html').absolute()))}")
