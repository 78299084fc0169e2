"""`arena connect`: plays for a team from a machine that nobody can reach."""

import gc
from pathlib import Path
from typing import NoReturn

import click
from msgspec.structs import replace

from arena.bots.entrant import Entrant, Hosted, Launched
from arena.bots.launch import log_tail
from arena.bots.relay import wire
from arena.bots.relay.client import Client, LocalBot
from arena.bots.relay.dialling import Ended, Site, Unreached
from arena.bots.supervisor import Supervisors, supervising
from arena.bots.waking import Absent
from arena.checks.arguments import bot_folder, read_bot, read_conditions
from arena.cli import FAILED, say
from arena.cli.link import read_link
from arena.errors import ArenaError
from arena.event_loop import leaves, run_loop
from arena.text import printable

# The team itself asked for these, so they are no error.
_CHOSEN_ENDS = ("replaced", "other_bot")


@click.command("connect")
@click.argument("link")
@click.argument("bot")
@click.option("--token-env", metavar="VAR", help="The bot's token, if it is not the team's.")
def command(link: str, bot: str, token_env: str | None) -> None:
    """Play for the team whose private LINK this is, until Ctrl+C.

    It only dials out, so it works from behind any Wi-Fi. BOT is a URL, sample:NAME, a folder with
    a bot.toml, FILE.py:FUNCTION, or a command line in quotes.

    With - for LINK it reads $ARENA_LINK, which other users cannot see in the list of processes.
    """
    site, conditions = Site(*read_link(link)), read_conditions(None, (), None, None)
    entrant = read_bot(bot, conditions, token_env)
    if isinstance(entrant, Launched):
        has_own_folder = bot_folder(bot) is not None
        entrant = replace(entrant, version_is_content=True, has_own_folder=has_own_folder)
    for warning in conditions.warnings:
        say(warning)
    gc.freeze()  # a full collection would walk every imported module, on the bot's clock
    try:
        end = run_loop(lambda: _play(site, entrant))
    except* Absent as absences:
        say(f"Your bot is absent: {next(leaves(absences))}")
        raise SystemExit(FAILED) from None
    if end.reason not in _CHOSEN_ENDS:
        raise ArenaError(printable(end.detail))
    _show(end.detail)


async def _play(site: Site, entrant: Entrant) -> wire.End:
    """The bot comes up first, so that a broken one does not replace one that works."""
    try:
        entry = await site.entry()
    except Ended as ended:
        return ended.end
    except Unreached as failure:
        raise ArenaError(f"cannot reach {site.name}: {failure}.") from None
    if entry.withdrawn:
        say("Warning: your team has withdrawn. To play, enter it again on its page.")

    def on_news(news: wire.Welcome | wire.GameNews | wire.FaultNews) -> None:
        if isinstance(news, wire.Welcome):
            _show(f"Connected to {site.name} as {entry.team}. Ctrl+C stops it.")
        elif isinstance(news, wire.GameNews):
            rivals = ", ".join(news.rivals)
            _show(f"Game {news.game} of {news.variant}: {news.result} against {rivals}")
        else:
            _show(f"  Fault in game {news.game}, step {news.step} ({news.kind}): {news.detail}")

    async with supervising(secrets=[site.secret], patient=False) as supervisors:
        supervisor = supervisors.of(replace(entrant, token=entrant.token or entry.token))
        bot = LocalBot(supervisor, say)
        say(printable(f"Waiting for {entrant.name} to answer."))
        await bot.wake()
        if bot.ready.launched:
            say(f"What it prints is in {supervisor.log} for as long as this runs.")
        version = (bot.hello or bot.ready.hello).version
        named = f'Its version is "{version}".' if version else "Its hello names no version."
        if isinstance(entrant, Launched):
            say(f"{named} To play changed code as a new version, start this command again.")
        elif isinstance(entrant, Hosted):
            say(f"{named} A ladder sees a change only if you raise the version in its hello.")
        supervisors.nursery.start_soon(_restart_after_crashes, supervisors, bot, supervisor.log)
        return await Client(site, bot, on_news, say).run()


async def _restart_after_crashes(supervisors: Supervisors, bot: LocalBot, log: Path) -> NoReturn:
    while True:
        await supervisors.crashes.receive()
        say(f"Your bot's process ended, and is started again. Its log ends:\n{log_tail(log)}")
        await bot.wake()


def _show(line: str) -> None:
    click.echo(printable(line))
