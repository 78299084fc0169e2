"""`arena redo`: voids games, so that the next run plays them again."""

from pathlib import Path

import click

from arena.cli import say
from arena.text import counted, printable
from arena.tournament.loading import load_tournament
from arena.tournament.unattended import void_games
from arena.tournament.voiding import VoidRequest


@click.command("redo")
@click.argument("file", type=Path)
@click.option("--bot", metavar="NAME", help="Void every game of this bot.")
@click.option("--only-forfeits", is_flag=True, help="With --bot: only the games that it forfeited.")
@click.option("--game", metavar="ID", help="Void this game, and the rest of a paired deal.")
@click.option("--reason", required=True, metavar="TEXT", help="Why. It is published.")
def command(
    file: Path, bot: str | None, only_forfeits: bool, game: str | None, reason: str
) -> None:
    """Void games of the tournament FILE, so that the next run plays them with new cards.

    A round that is closed is reopened for that, and closes again once they are played.
    """
    if (bot is None) == (game is None):
        raise click.UsageError("Give either --bot or --game.")
    if only_forfeits and bot is None:
        raise click.UsageError("--only-forfeits goes with --bot.")
    tournament = load_tournament(file, need_secrets=False)
    voided = void_games(tournament, VoidRequest(reason, bot, game, only_forfeits), say)
    click.echo(
        f"Voided {counted(voided, 'game')}. "
        f"`arena run {printable(str(file))}` plays what is missing, and publishes the reason."
    )
