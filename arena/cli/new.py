"""`arena new`: writes a starter bot."""

import shlex
from pathlib import Path

import click

from arena.sdk.starters import LANGUAGES, write_starter
from arena.text import printable


@click.command("new")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--lang",
    type=click.Choice(list(LANGUAGES), case_sensitive=False),
    default="python",
    show_default=True,
)
def command(folder: Path, lang: str) -> None:
    """Write a starter bot, with its bot.toml, README and CI workflow.

    If any of these files exists in DIR already, nothing is written.
    """
    for path in write_starter(folder, lang):
        click.echo(printable(f"Wrote {path}"))
    name = folder.as_posix()
    argument = shlex.quote(f"./{name}" if name.startswith("-") else name)
    click.echo(printable(f"Edit choose() in {folder / LANGUAGES[lang].program}."))
    click.echo(printable(f"Test it with: arena check {argument}"))
