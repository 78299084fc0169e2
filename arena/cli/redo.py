"""`arena redo`: voids games, so that the next run plays them again."""

from pathlib import Path

import click

from arena.text import counted, printable
from arena.tournament.loading import load_tournament
from arena.tournament.redo import void_games


@click.command("redo")
@click.argument("file", type=Path)
@click.option("--bot", metavar="NAME", help="Void every game of this bot.")
@click.option("--game", metavar="ID", help="Void this game, and the rest of a paired deal.")
@click.option("--reason", required=True, metavar="TEXT", help="Why. It is published.")
def command(file: Path, bot: str | None, game: str | None, reason: str) -> None:
    """Void games of the tournament FILE, so that the next run plays them with new cards."""
    if (bot is None) == (game is None):
        raise click.UsageError("Give either --bot or --game.")
    voided = void_games(load_tournament(file, need_secrets=False), reason, bot=bot, game=game)
    click.echo(
        f"Voided {counted(voided, 'game')}. "
        f"`arena run {printable(str(file))}` plays what is missing, and publishes the reason."
    )
