"""`arena faults`: lists faults, each with its request, its reply and a way to resend it."""

import itertools
from pathlib import Path

import click

from arena.cli import say
from arena.errors import one_of
from arena.play.entrant import Entrant
from arena.play.resend import resend_command
from arena.text import counted, printable
from arena.tournament.loading import load_tournament
from arena.tournament.store import StoredFault, read_store
from arena.tournament.store.writer import EVIDENCE_PER_BOT


@click.command("faults")
@click.argument("file", type=Path)
@click.option("--bot", metavar="NAME", help="Only this bot's faults.")
def command(file: Path, bot: str | None) -> None:
    """List the faults in the tournament FILE, with each one's request and reply.

    The output holds bots' URLs, so give each team only its own part.
    """
    tournament = load_tournament(file, need_secrets=False)
    entrants = {entrant.name: entrant for entrant in tournament.bots}
    if bot is not None:
        bot = one_of(entrants, bot, f"{file} has no bot")
    found = False
    with read_store(tournament.store_path) as store:
        for name, group in itertools.groupby(store.faults(bot), key=lambda fault: fault.bot):
            if name in entrants:
                found, faults = True, list(group)
                for fault in faults:
                    click.echo(_described(fault, entrants[name]))
                if len(faults) == EVIDENCE_PER_BOT:
                    say(f"Only the latest {counted(len(faults), 'fault')} of {name} are kept.")
    if not found:
        click.echo("No faults.")


def _described(fault: StoredFault, entrant: Entrant) -> str:
    evidence = fault.evidence
    variable = entrant.token_env or ("BOT_TOKEN" if entrant.token else None)
    reply = evidence.reply.decode(errors="backslashreplace") or "(nothing)"
    lines = [
        f"{fault.bot}: {evidence.kind} in game {fault.game} ({fault.variant}), "
        f"step {evidence.step}, after {evidence.elapsed_ms:,} ms",
        f"  {evidence.detail}",
        f"  request: {evidence.request.decode()}",
        f"  reply:   {reply}",
        f"  resend:  {resend_command(evidence.request, entrant.url, variable)}",
        "",
    ]
    return "\n".join(map(printable, lines))
