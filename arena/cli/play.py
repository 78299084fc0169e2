"""This module is `arena play`, which serves a page on which a person plays against a bot."""

import threading
from functools import partial
from pathlib import Path
from socket import socket

import click
import trio

from arena.bots.entrant import Entrant, Sample
from arena.bots.http.bot import HttpBot
from arena.bots.supervisor import supervising
from arena.bots.waking import Absent
from arena.checks.arguments import Conditions, read_bot, read_conditions, read_variant
from arena.cli import say
from arena.cli.bot_options import check_seed, refuse_unused_token
from arena.rules import PRESETS, Rules
from arena.system.errors import ArenaError
from arena.system.event_loop import run_loop
from arena.system.network import listen, url_of, wsgi_server
from arena.system.text import log_lines
from arena.web.app import MAX_REQUEST_BYTES, create_play_app
from arena.web.background import Background
from arena.web.play.tables import Tables

_HOST = "127.0.0.1"
_LOG_GAP_S = 0.25


@click.command("play")
@click.argument("bot", default="sample:planner")
@click.option("--variant", metavar="V", help="A preset, or a variant of the tournament.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option(
    "--tournament", type=Path, metavar="FILE", help="Use its variants, limits and sandbox."
)
@click.option("--token-env", metavar="NAME", help="The variable that holds the bot's token.")
@click.option(
    "--seed",
    metavar="TEXT",
    callback=lambda context, option, seed: seed and check_seed(context, option, seed),
    help="Deal the same cards each time.",
)
def play_command(
    bot: str,
    variant: str | None,
    port: int,
    tournament: Path | None,
    token_env: str | None,
    seed: str | None,
) -> None:
    """Play against BOT in the browser, and then see your mistakes.

    BOT is a URL, sample:NAME, a folder with a bot.toml, FILE.py:FUNCTION, or a command in quotes.
    It is sample:planner by default, and takes every seat but yours.
    """
    conditions = read_conditions(tournament, (), None, None)
    first = [read_variant(variant, conditions.variants)] if variant else []
    entrant = read_bot(bot, conditions, token_env)
    refuse_unused_token("--token-env", token_env, entrant)
    for warning in conditions.warnings:
        say(warning)
    variants = list(dict.fromkeys([*first, *conditions.variants, *PRESETS.values()]))
    with listen(_HOST, port) as listener:
        run_loop(partial(_host, entrant, conditions, variants, seed, listener))


async def _host(
    entrant: Entrant,
    conditions: Conditions,
    variants: list[Rules],
    seed: str | None,
    listener: socket,
) -> None:
    """Serve the page until interrupted, and restart the bot whenever its process ends."""
    background, limits = Background("normal"), conditions.limits
    if isinstance(entrant, Sample):
        samples = background.samples()
        opponents = {entrant.sample: samples[entrant.sample]} | samples
        _serve(Tables(background, opponents, lambda: variants, seed=seed), listener)
        await trio.sleep_forever()
    async with supervising(secrets=conditions.secrets, patient=False) as supervisors:
        log_file = supervisors.of(entrant).log
        wake = partial(supervisors.of(entrant).wake, variants[0], limits)
        try:
            say(f"Waking {entrant.name}.")
            ready = await wake()
            supervisors.nursery.start_soon(_follow_log, log_file, len(_whole_lines(log_file)))
            opponents = {entrant.name: lambda: HttpBot(ready)}
            _serve(
                Tables(background, opponents, lambda: variants, limits=limits, seed=seed), listener
            )
            async for _ in supervisors.crashes:
                say(f"{entrant.name} has ended. It is started again for the next game.")
                ready = await wake()
        except Absent as absence:
            log = f"\n{absence.log}" if absence.log else ""
            raise ArenaError(f"{entrant.name} is absent: {absence.cause}{log}") from None


async def _follow_log(log: Path, shown: int) -> None:
    """Keep printing a launched bot's output, such as the traceback behind a fault.

    `shown` is how many bytes at the start of the log to skip.
    """
    while True:
        await trio.sleep(_LOG_GAP_S)
        printed = _whole_lines(log)
        for line in log_lines(printed[shown:]):
            say(f"| {line}")
        shown = len(printed)


def _whole_lines(log: Path) -> bytes:
    try:
        printed = log.read_bytes()
    except OSError:  # a bot at a URL has no log
        return b""
    return printed[: printed.rfind(b"\n") + 1]


def _serve(tables: Tables, listener: socket) -> None:
    server = wsgi_server(
        create_play_app(tables),
        listener.dup(),  # the server's thread may use the socket until this process ends
        threads=8,
        max_request_body_size=16 * MAX_REQUEST_BYTES,
    )
    threading.Thread(target=server.run, daemon=True).start()
    click.echo(f"Your table is at {url_of(listener, _HOST)} (Ctrl+C closes it)")
