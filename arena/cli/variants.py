"""`arena variants`: lists the presets."""

import click
from tabulate import tabulate

from arena.rules.variants import PRESETS, SETTINGS

_NOTES = """
classic is Skip-Bo, and short is its game with small stocks. junior-1 and junior-2 are the two
levels of Skip-Bo Junior, and junior-96 is its older box. With 5 or 6 players, classic has a
stock of 20.

A tournament file can change any setting:

  variants = ["classic", "four-way"]

  [variant.four-way]
  base = "classic"
  players = 4"""


@click.command("variants")
def command() -> None:
    """List the preset variants and their settings."""
    rows = [
        [setting, *(str(getattr(rules, setting)).lower() for rules in PRESETS.values())]
        for setting in (*SETTINGS, "cards")
    ]
    rows[-1][0] = "(cards in all)"
    click.echo(tabulate(rows, headers=["setting", *PRESETS], disable_numparse=True))
    click.echo(_NOTES)
