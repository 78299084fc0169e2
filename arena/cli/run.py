"""`arena run`: plays the games that the store lacks, then publishes."""

# MERGED:
# Shows a run's progress: a bar on a terminal, and a few plain lines elsewhere.

# MERGED:
# `arena demo`: the sample bots play across the presets.

import gc
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from arena.bots.entrant import SAMPLE_BOTS, Sample
from arena.cli import INTERRUPTED, NO_RESULT_YET, output_columns, say
from arena.config.model import Season, Tournament
from arena.config.season_file import is_season_file
from arena.rules import PRESETS, custom_rules
from arena.standings.model import Leaderboard
from arena.standings.season import season_terminal_text
from arena.standings.text import terminal_text
from arena.system.text import counted, duration, printable, printable_lines
from arena.tournament.loading import load_file, load_tournament
from arena.tournament.round import Progress, RunOptions
from arena.tournament.run import run_and_publish

if TYPE_CHECKING:
    from tqdm import tqdm

_LINES = 10
_LINE_GAP_S = 2.0


def progress_for_console() -> Progress:
    return _Bar() if sys.stderr.isatty() else _Lines()


class _Lines(Progress):
    def __init__(self) -> None:
        self._before: int | None = None

    def say(self, message: str) -> None:
        say(message)

    def show(self, played: int, planned: int) -> None:
        now, left = time.monotonic(), planned - played
        if self._before is None:
            self._before = self._told = played
            self._start = self._told_at = now
            kept = f", with {played:,} already in the store" if played else ""
            say(f"Playing {counted(left, 'game')}{kept}.")
        far_enough = (played - self._told) * _LINES >= planned - self._before > 0
        if left > 0 and far_enough and now - self._told_at >= _LINE_GAP_S:
            self._told, self._told_at = played, now
            left_s = (now - self._start) * left / (played - self._before)
            say(f"{played:,} of {planned:,} games, about {duration(left_s)} left.")

    def end(self) -> None:
        self._before = None


class _Bar(Progress):
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None

    def say(self, message: str) -> None:
        if self._bar is None:
            say(message)
        else:
            self._bar.write(printable_lines(message), file=sys.stderr)

    def show(self, played: int, planned: int) -> None:
        from tqdm import tqdm

        if self._bar is None:
            self._bar = tqdm(
                total=planned,
                initial=played,
                smoothing=0.02,
                dynamic_ncols=True,
                bar_format="{percentage:3.0f}% {bar} {n:,}/{total:,} games, {remaining} remaining",
            )
        self._bar.total = planned
        self._bar.update(played - self._bar.n)

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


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
def run_command(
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

    Of a season, it plays the unfinished rounds in order, but none before its starts_at.
    Exits with 3 if games are left because a bot was absent.
    """
    if dry_run and (close or dask):
        option = "--close" if close else "--dask"
        raise click.UsageError(f"--dry-run cannot estimate a run with {option}. Leave one out.")
    options = RunOptions(
        fresh=fresh, forfeit_absent=forfeit_absent, close=close, workers=workers, dask=dask
    )
    if is_season_file(file) and not dry_run:
        from arena.tournament.run import run_season  # it brings the whole site

        season = load_file(file)
        assert isinstance(season, Season)
        for warning in season.warnings:
            say(warning)
        folder = out or season.published_folder
        with _playing():
            table, last = run_season(season, folder, options, progress_for_console())
        if last:
            click.echo(terminal_text(last[1].board, columns=output_columns()))
        click.echo(season_terminal_text(table))
        _print_page(folder)
        if last:
            _explain(last[0].path, *last[1], options)
        return
    tournament = load_tournament(file, skip_bad_folders=forfeit_absent)
    if dry_run:
        from arena.cli.dry_run import print_forecast

        print_forecast(tournament, options)
        if out:
            click.echo(printable(f"A run would publish to {out.absolute()}"))
        return
    folder = out or tournament.published_folder
    with _playing():
        board, absent = run_and_publish(tournament, folder, options, progress_for_console())
    print_result(board, folder)
    _explain(file, board, absent, options)


@contextmanager
def _playing() -> Iterator[None]:
    gc.freeze()  # a full collection would walk every imported module, on some bot's clock
    try:
        yield
    except KeyboardInterrupt:
        say("Interrupted. Finished games are stored, and the same command resumes.")
        raise SystemExit(INTERRUPTED) from None


def _explain(file: Path, board: Leaderboard, absent: dict[str, str], options: RunOptions) -> None:
    """Say what went wrong, and exit if games are left."""
    if absent or any(sum(row.faults.values()) for row in board.overall):
        trouble = "were absent" if absent else "made faults"
        say(f"Some bots {trouble}. `arena faults {printable(str(file))}` explains that.")
    if board.is_open_ended:
        say("The ladder is up to date. It stays open until ends_at, or `arena run --close`.")
        if absent and options.forfeit_absent:
            say("Nobody forfeits on an open ladder: --forfeit-absent applies to its closing games.")
        if absent:
            raise SystemExit(NO_RESULT_YET)
        return
    if not (board.games_planned or board.finished):
        say(
            "Not finished: too few bots are left. A team needs a bot to play, and "
            "`arena teams FILE restore` puts back one that has left."
        )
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
    _print_page(folder)


def _print_page(folder: Path) -> None:
    click.echo(f"The page is {printable(str((folder / 'index.html').absolute()))}")


_BOTS = [name for name in SAMPLE_BOTS if name != "master"]  # a fifth would double the games


@click.command("demo")
@click.option(
    "--out", type=Path, metavar="DIR", default=Path("leaderboards", "demo"), show_default=True
)
def demo_command(out: Path) -> None:
    """Play the sample bots over HTTP across the presets, and publish."""
    say(f"Starting the sample bots: {', '.join(_BOTS)}.")
    with tempfile.TemporaryDirectory(prefix="arena-demo-") as private:
        tournament = Tournament(
            path=Path(private, "demo.toml"),
            name="Demo Cup",
            variants=(*PRESETS.values(), custom_rules("four-seats", "short", players=4)),
            bots=tuple(Sample(name=name, sample=name) for name in _BOTS),
            games=4,
            seed="demo",
            analysis=True,
            review_moves=900,  # or reviewing would take longer than playing
        )
        board, _ = run_and_publish(tournament, out, RunOptions(), progress_for_console())
    print_result(board, out)
    if not board.finished:
        raise SystemExit(NO_RESULT_YET)
