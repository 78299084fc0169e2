"""`arena replay`: shows a game, move by move."""

from pathlib import Path

import click

from arena.referee.narration import tell
from arena.storage.results import read_store
from arena.text import printable
from arena.tournament.loading import load_tournament


@click.command("replay")
@click.argument("file", type=Path)
@click.argument("game")
def command(file: Path, game: str) -> None:
    """Show a game of the tournament FILE, move by move. GAME is its id, or the start of it."""
    with read_store(load_tournament(file, need_secrets=False).store_path) as store:
        _, played, _, void_reason = store.game(game)
        rules = store.played_rules(played.variant)
        details = {
            seat: [
                fault.evidence.detail for fault in store.faults(name) if fault.game == played.game
            ]
            for seat, name in enumerate(played.seats)
        }
    assert rules is not None
    # The oldest evidence is dropped first, so a part of it could not be matched to its faults.
    for seat, known in details.items():
        if len(known) != sum(fault.seat == seat for fault in played.faults):
            known.clear()
    lines = list(tell(played, rules, details))
    if void_reason is not None:
        lines.append(f"This game is void: {void_reason}")
    click.echo("\n".join(map(printable, lines)))
