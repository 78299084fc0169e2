"""`arena demo`: the sample bots play across the presets."""

import tempfile
from pathlib import Path

import click

from arena.bots.entrant import SAMPLE_BOTS, Sample
from arena.cli import NO_RESULT_YET, say
from arena.cli.progress import progress_for_console
from arena.cli.run import print_result
from arena.config.model import Tournament
from arena.rules import PRESETS, custom_rules
from arena.tournament.options import RunOptions
from arena.tournament.run import run_and_publish

_BOTS = [name for name in SAMPLE_BOTS if name != "master"]  # a fifth would double the games


@click.command("demo")
@click.option(
    "--out", type=Path, metavar="DIR", default=Path("leaderboards", "demo"), show_default=True
)
def command(out: Path) -> None:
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
