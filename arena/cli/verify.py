"""This module is `arena verify`, which checks that a published folder is consistent."""

from pathlib import Path

import click

from arena.cli import FAILED, say
from arena.publishing.verify.folder import verify
from arena.publishing.verify.reading import SHA256, Mismatch
from arena.publishing.verify.report import report
from arena.publishing.verify.season import is_season, verify_season
from arena.system.errors import ArenaError, quoted
from arena.system.text import printable, shorten


@click.command("verify")
@click.argument("folder", metavar="DIR", type=Path)
@click.option(
    "--hash",
    "hashes",
    multiple=True,
    metavar="H",
    help="A hash that was announced before play. Repeat it for each: no other seed may deal.",
)
@click.option(
    "--all",
    "every",
    is_flag=True,
    help="Recompute the luck of all games, even if it decides no rank and a sample would do.",
)
def verify_command(folder: Path, hashes: tuple[str, ...], every: bool) -> None:
    """Check a published folder: its seeds, deals, every move, and the standings.

    It needs nothing but DIR. Exits with 1 at the first thing that is wrong. Otherwise it reports
    what it cannot check, such as absences and the choice of pairings.
    """
    announced = [each.strip().lower() for each in hashes]
    for each in announced:
        if not SHA256.fullmatch(each):
            raise ArenaError(f"--hash {quoted(each)} is no SHA-256: give all 64 hexadecimal digits")
    try:
        text = (
            verify_season(folder, announced, all_luck=every, say=say)
            if is_season(folder)
            else report(verify(folder, announced, all_luck=every, say=say))
        )
    except Mismatch as error:
        click.echo(printable(shorten(f"FAILED: {error}", 1000)))
        raise SystemExit(FAILED) from None
    click.echo(text.rstrip())
