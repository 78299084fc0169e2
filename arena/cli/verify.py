"""`arena verify`: checks a published folder."""

from pathlib import Path

import click

from arena.cli import FAILED
from arena.publishing.verify import Mismatch, verify
from arena.standings.text import progress_in_words
from arena.text import counted, printable


@click.command("verify")
@click.argument("folder", metavar="DIR", type=Path)
def command(folder: Path) -> None:
    """Check a published folder: its seeds, deals, every move, and the standings.

    It needs nothing but DIR. Exits with 1 at the first thing that is wrong.
    """
    try:
        result = verify(folder)
    except Mismatch as error:
        click.echo(printable(f"FAILED: {error}"))
        raise SystemExit(FAILED) from None
    board = result.board
    lines = [
        f"Verified {board.name} ({progress_in_words(board)}).",
        f"Replayed {counted(result.games, 'game')} move by move, and recomputed the standings.",
    ]
    for seed in board.seeds:
        if seed.seed is not None:
            lines.append(f"Hash {seed.sha256}: its seed is revealed, matches, and dealt its games.")
        else:
            lines.append(
                f"Hash {seed.sha256}: its seed is still secret, so it was not checked that its "
                f"{counted(result.unproven[seed.sha256], 'game')} were dealt from it."
            )
    if board.voids:
        lines.append(f"The organiser voided {counted(len(board.voids), 'game')}, giving reasons.")
    if result.redealt:
        lines.append(
            f"Note: {counted(result.redealt, 'game')} had a later deal than the first, with no "
            "void. A lost worker causes that, but so would choosing deals. Ask the organiser."
        )
    lines.append("Compare each hash with the one announced before play.")
    lines.append("Latency and the HTML pages are not checked.")
    click.echo("\n".join(map(printable, lines)))
