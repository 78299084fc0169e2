"""This module is `arena teams`, which manages the teams that registered on the live site."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import click
from tabulate import tabulate

from arena.cli import say
from arena.config.model import Registration, Tournament
from arena.config.season_file import read_teams_round
from arena.storage.teams import Team, TeamsFile, editing_teams, reading_teams
from arena.system.errors import ArenaError, did_you_mean
from arena.system.text import counted, printable
from arena.tournament.loading import load_file, refuse_shared_names, rounds_of
from arena.tournament.registration import join_code, written_code

_names = click.argument("names", metavar="[NAME]...", nargs=-1)
_numbers = click.option(
    "--number", "-n", "numbers", type=int, multiple=True, help="A team's number in the list."
)


def _open() -> tuple[Tournament, Registration]:
    """Read the command's tournament FILE, without loading its teams.

    Loading the teams would fail if a team's name clashes with another bot's, and that team could
    then not be removed.
    """
    file: Path = click.get_current_context().obj
    tournament = read_teams_round(file)
    if tournament.registration is None:
        raise ArenaError(
            f"{file} has no [registration] table, so teams cannot enter themselves. "
            "Add a line [registration] at its end."
        )
    return tournament, tournament.registration


def _editing() -> AbstractContextManager[TeamsFile]:
    return editing_teams(_open()[1].teams_path)


def _recording() -> AbstractContextManager[None]:
    """Return a context in which changes to the teams are recorded in each round that has begun."""
    from arena.tournament.stored_round import changing_teams  # slow to import

    file: Path = click.get_current_context().obj
    return changing_teams(lambda: rounds_of(load_file(file)), say)


@click.group("teams", invoke_without_command=True)
@click.argument("file", type=click.Path(path_type=Path))
@click.pass_context
def teams_command(context: click.Context, file: Path) -> None:
    """Manage the teams that entered themselves in the tournament FILE.

    With no command, it lists them. Changes show on the site at once, and a run follows them.
    """
    context.obj = file
    if context.invoked_subcommand is None:
        context.invoke(list_teams)


@teams_command.command("list")
def list_teams() -> None:
    """List the teams, with their states and URLs."""
    _, registration = _open()
    with reading_teams(registration.teams_path) as register:
        teams, taken, is_open = register.teams(), register.places_taken(), register.is_open()
    if teams:
        urls = {t: printable(t.url) or ("none (an upload)" if t.upload else "none") for t in teams}
        rows = [(t.number, printable(t.name), t.state, urls[t]) for t in teams]
        click.echo(tabulate(rows, ("#", "Team", "State", "URL"), disable_numparse=True) + "\n")
    click.echo(
        f"Registration is {'open' if is_open else 'closed'}, "
        f"with {taken:,} of {counted(registration.max_teams, 'place')} taken."
    )


@teams_command.command("code")
@click.option("--new", is_flag=True, help="Draw another. The old code stops working.")
def show_code(new: bool) -> None:
    """Print the join code."""
    tournament, registration = _open()
    file = tournament.path
    if new:
        if written_code(file, registration):
            raise ArenaError(f"{file} gives the join code. Change it there, or take it out.")
        with editing_teams(registration.teams_path) as register:
            register.draw_code()
    click.echo(printable(join_code(file, registration)))


@teams_command.command("remove")
@_names
@_numbers
def remove(names: Sequence[str], numbers: Sequence[int]) -> None:
    """Take teams out, and end their private links.

    Their games leave the standings of each round that is not closed, and stay in the store.
    Nobody else can take their names.
    """
    with _recording(), _editing() as register:
        teams = _chosen(register, names, numbers)
        for team in teams:
            register.set_state(team, "removed")
    for team in teams:
        click.echo(f"Removed {printable(team.name)}.")


@teams_command.command("restore")
@_names
@_numbers
def restore(names: Sequence[str], numbers: Sequence[int]) -> None:
    """Put removed or withdrawn teams back in."""
    tournament, registration = _open()
    with _recording(), editing_teams(registration.teams_path) as register:
        teams = _chosen(register, names, numbers)
        refuse_shared_names(tournament, teams)
        for team in teams:
            register.set_state(team, "entered")
    for team in teams:
        click.echo(f"Restored {printable(team.name)}.")


@teams_command.command("link")
@_names
@_numbers
@click.option("--new-token", is_flag=True, help="Replace the bot token too, if the link leaked.")
def reissue(names: Sequence[str], numbers: Sequence[int], new_token: bool) -> None:
    """Print a new private link for a team. Its old one stops working."""
    with _editing() as register:
        team, *others = _chosen(register, names, numbers)
        if others:
            raise ArenaError("give one team at a time, and put a name with spaces in quotes.")
        if team.state == "removed":
            raise ArenaError("that team was removed. Put it back with `restore` first.")
        link, site = register.reissue_link(team), register.site()
        if new_token:
            register.reissue_token(team)
    say(f"The new private link of {printable(team.name)}. Give it to that team alone:")
    click.echo(printable(f"{site or '/'}team/{link}"))
    if site is None:
        say("Put the site's address before it.")
    if new_token:
        say("Its page shows the new token, which its bot needs from the next run on.")


@teams_command.command("close")
def close() -> None:
    """Let no more teams join. Those that are in keep their pages."""
    _set_open(False)


@teams_command.command("open")
def reopen() -> None:
    """Let teams join again."""
    _set_open(True)


def _set_open(is_open: bool) -> None:
    with _editing() as register:
        register.set_open(is_open)
    click.echo(f"Registration is {'open' if is_open else 'closed'}.")


def _chosen(register: TeamsFile, names: Sequence[str], numbers: Sequence[int]) -> list[Team]:
    """Return the teams with these names and numbers, or raise an error for an unknown one."""
    if not names and not numbers:
        raise click.UsageError("Name a team, or give its --number.")
    by_number = {team.number: team for team in register.teams()}
    if not by_number:
        raise ArenaError("no team has joined yet.")
    chosen = []
    for name in names:
        if (team := register.named(name)) is None:
            hint = did_you_mean(name, [each.name for each in by_number.values()])
            raise ArenaError(printable(f'no team is named "{name}". {hint}'))
        chosen.append(team)
    for number in numbers:
        if number not in by_number:
            raise ArenaError(f"no team has the number {number}. `arena teams FILE` lists them.")
        chosen.append(by_number[number])
    return list(dict.fromkeys(chosen))
