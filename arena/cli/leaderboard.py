"""`arena leaderboard`: prints the standings so far."""

from functools import partial
from pathlib import Path

import click

from arena.api import read_leaderboard
from arena.cli import output_columns, say
from arena.errors import one_of
from arena.standings.text import csv_text, json_text, markdown, terminal_text
from arena.tournament.loading import load_tournament, warnings_of

_WRITERS = {"markdown": markdown, "csv": csv_text, "json": json_text}


@click.command("leaderboard")
@click.argument("file", type=Path)
@click.option(
    "--format", "style", type=click.Choice(["table", *_WRITERS]), default="table", show_default=True
)
@click.option("--variant", metavar="V", help="Only this variant.")
def command(file: Path, style: str, variant: str | None) -> None:
    """Print the standings so far of the tournament FILE."""
    tournament = load_tournament(file, need_secrets=False)
    for warning in warnings_of(tournament):
        say(warning)
    board = read_leaderboard(tournament)
    if variant is not None:
        variant = one_of(board.variants, variant, f"{file} has no variant")
    writer = _WRITERS.get(style, partial(terminal_text, columns=output_columns()))
    click.echo(writer(board, variant), nl=False)
