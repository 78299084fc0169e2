"""`arena leaderboard`: prints the standings so far."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from arena.api import read_leaderboard
from arena.cli import output_columns, say
from arena.config.model import Season
from arena.errors import one_of
from arena.markup import readable_json
from arena.standings.season import (
    SeasonBoard,
    season_csv,
    season_markdown,
    season_terminal_text,
)
from arena.standings.text import csv_text, json_text, markdown, terminal_text
from arena.tournament.loading import load_file, warnings_of
from arena.tournament.planning import read_season_standings

_WRITERS = {"markdown": markdown, "csv": csv_text, "json": json_text}
_SEASON_WRITERS: dict[str, Callable[[SeasonBoard], str]] = {
    "table": season_terminal_text,
    "markdown": season_markdown,
    "csv": season_csv,
    "json": readable_json,
}


@click.command("leaderboard")
@click.argument("file", type=Path)
@click.option(
    "--format", "style", type=click.Choice(["table", *_WRITERS]), default="table", show_default=True
)
@click.option("--variant", metavar="V", help="Only this variant.")
def command(file: Path, style: str, variant: str | None) -> None:
    """Print the standings so far of the tournament or season FILE."""
    tournament = load_file(file)
    for warning in warnings_of(tournament):
        say(warning)
    if isinstance(tournament, Season):
        if variant is not None:
            raise click.UsageError("--variant goes with the file of one round, not a season's.")
        click.echo(_SEASON_WRITERS[style](read_season_standings(tournament)), nl=False)
        return
    board = read_leaderboard(tournament)
    if variant is not None:
        variant = one_of(board.variants, variant, f"{file} has no variant")
    writer = _WRITERS.get(style, partial(terminal_text, columns=output_columns()))
    click.echo(writer(board, variant), nl=False)
