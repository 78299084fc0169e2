"""This module has the options and report files that the commands for bots' authors share."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from arena.bots.entrant import Entrant, Function, Launched, Sample
from arena.checks.reports import inert
from arena.cli import say
from arena.system.errors import ArenaError
from arena.system.files import explaining_write_errors, write_atomically

_Command = TypeVar("_Command", bound=Callable[..., Any])
_DAY_S = 86_400

REPORT_FILE = click.Path(path_type=Path, dir_okay=False, readable=False, writable=True)


class Number(click.FloatRange):
    """A range of floats that refuses nan, which click's own range accepts."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def condition_options(command: _Command) -> _Command:
    """Add the options that choose the variants, the limits and the sandbox to a command."""
    options = [
        click.option(
            "--tournament",
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="Use this tournament's variants, limits, sandbox and ca_file.",
        ),
        click.option(
            "--variant",
            "variants",
            multiple=True,
            metavar="V",
            help="A preset, or a variant of the tournament. Can be repeated.",
        ),
        click.option(
            "--move-ms",
            type=click.IntRange(1, _DAY_S * 1000),
            metavar="N",
            help="The time for each request.  [default: 1000]",
        ),
        click.option(
            "--startup-s",
            type=Number(0, _DAY_S, min_open=True),
            metavar="N",
            help="How long a bot may take to start or wake.  [default: 60; 120 for a URL]",
        ),
        click.option("--sandbox", is_flag=True, help="Build and run launched bots in the sandbox."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def inert_errors() -> Iterator[None]:
    """Escape the message of an `ArenaError`, so that a CI runner cannot take it for a command.

    The message may quote a contestant's bot.toml, and end up in the log of a maintainer's CI.
    """
    try:
        yield
    except ArenaError as error:
        raise ArenaError(inert(str(error))) from None


def say_if_nothing_to_sandbox(bots: Iterable[Entrant | Function]) -> None:
    """Print a notice if none of `bots` is one that --sandbox would confine.

    That is no error, because CI gives the option for a folder whose bot.toml may name a URL.
    """
    if not any(isinstance(bot, Launched) for bot in bots):
        say("--sandbox has nothing to confine: only URLs and sample bots play here.")


def refuse_unused_token(option: str, variable: str | None, bot: Entrant | Function) -> None:
    """Refuse a token for a bot that this command calls without HTTP."""
    if variable is not None and isinstance(bot, Function | Sample):
        kind = "a function" if isinstance(bot, Function) else "a sample bot"
        raise click.UsageError(f"{option} is for a bot with a server, and {kind} takes no token.")


def prepare_to_write(*paths: Path | None) -> None:
    """Make the folders of these reports, so that a bad path is refused before play starts."""
    taken: set[str] = set()
    for path in filter(None, paths):
        # A device such as /dev/stdout can take several reports, one after another.
        if not _is_device(path) and os.path.realpath(path) in taken:
            raise click.UsageError(f"Two outputs would be written to {path}. Give each its own.")
        taken.add(os.path.realpath(path))
        with explaining_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() and not os.access(path.parent, os.W_OK):
                raise PermissionError("permission denied")


def _is_device(path: Path) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 (never raise)


def write_report(path: Path, content: str | bytes) -> None:
    """Write a report atomically, unless `path` is a link or a device that must not be replaced."""
    if path.is_symlink() or _is_device(path):
        with explaining_write_errors(path):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        write_atomically(path, content)


def check_seed(_context: click.Context, _option: click.Parameter, seed: str) -> str:
    """Refuse a --seed that is not printable. This is a click callback."""
    if not seed.isprintable():
        raise click.BadParameter("it must be printable text.")
    return seed
