"""Refuses the options that any command would otherwise ignore: repeated ones, and empty ones."""

from collections import Counter
from collections.abc import Sequence

import click


def refuse_lost_values(
    parent: click.Context, name: str, command: click.Command, arguments: Sequence[str]
) -> None:
    """Raise a usage error if `command` or its subcommand would lose the value of an option.

    click keeps only the last value of a repeated option. An empty value usually comes from a shell
    variable that is not set, and would mean the default or the current folder.
    """
    # Any other mistake is left for the real parse to report.
    context = click.Context(command, parent, info_name=name, resilient_parsing=True)
    values, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if not isinstance(option, click.Option):
            continue
        names = " or ".join([max(option.opts, key=len), *option.secondary_opts])
        is_plain_flag = option.is_flag and not option.secondary_opts
        if times > 1 and not (option.multiple or is_plain_flag):
            raise click.UsageError(f"{names} is given {times} times. Give it once.", context)
        value = values.get(option.name or "")
        if "" in (value if isinstance(value, list) else [value]):
            raise click.UsageError(f"{names} is empty. Give it a value, or leave it out.", context)
    if (
        isinstance(command, click.Group)
        and rest
        and (inner := command.get_command(context, rest[0]))
    ):
        refuse_lost_values(context, rest[0], inner, rest[1:])
