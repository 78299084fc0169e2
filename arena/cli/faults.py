"""`arena faults`: lists faults, each with its request, its reply and a way to resend it."""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import click

from arena.bots.entrant import Entrant, Hosted
from arena.bots.http.endpoint import resend_command
from arena.cli import say
from arena.errors import one_of
from arena.referee.record import Absence
from arena.storage.results import StoredFault, read_store
from arena.storage.results_writer import EVIDENCE_PER_BOT
from arena.text import printable
from arena.tournament.loading import load_tournament


@click.command("faults")
@click.argument("file", type=Path)
@click.option("--bot", metavar="NAME", help="Only this bot's faults. Part of its name will do.")
@click.option("--game", metavar="ID", help="Only this game's faults.")
def command(file: Path, bot: str | None, game: str | None) -> None:
    """List the faults in the tournament FILE, with each one's request and reply.

    It also says why a bot was absent when a run last called it.
    The output holds bots' URLs, so give each team only its own part.
    """
    tournament = load_tournament(file, need_secrets=False)
    entrants = {entrant.name: entrant for entrant in tournament.bots}
    if bot is not None:
        holding = [name for name in entrants if bot.casefold() in name.casefold()]
        bot = holding[0] if len(holding) == 1 else one_of(entrants, bot, f"{file} has no bot")
    listed: dict[str, Counter[str]] = defaultdict(Counter)
    with read_store(tournament.store_path) as store:
        game_id = game and store.game(game).game.game
        for fault in store.faults(bot):
            if fault.bot in entrants and game_id in (None, fault.game):
                listed[fault.bot][fault.evidence.kind] += 1
                click.echo(_described(fault, entrants[fault.bot]))
        for name, absence in store.absences().items():
            if name in entrants and bot in (None, name) and game is None:
                say(_described_absence(absence, entrants[name]))
    for name, kinds in listed.items():
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        capped = f" (only the latest {EVIDENCE_PER_BOT} are kept)"
        say(printable(f"{name}: {counts}{capped if kinds.total() == EVIDENCE_PER_BOT else ''}"))
    if not listed:
        click.echo("No faults.")


def _described(fault: StoredFault, entrant: Entrant) -> str:
    evidence = fault.evidence
    lines = [
        f"{fault.bot}: {evidence.kind} in game {fault.game} ({fault.variant}), "
        f"step {evidence.step}, after {evidence.elapsed_ms:,} ms",
        f"  {evidence.detail}",
        *_exchange(evidence.request, evidence.reply, entrant),
        "",
    ]
    return "\n".join(map(printable, lines))


def _described_absence(absence: Absence, entrant: Entrant) -> str:
    lines = [f"{absence.bot}: absent at {absence.at:%Y-%m-%d %H:%M} UTC", f"  {absence.cause}"]
    if absence.request:
        lines += _exchange(absence.request, absence.reply, entrant)
    return "\n".join(map(printable, [*lines, ""]))


def _exchange(request: bytes, reply: bytes, entrant: Entrant) -> list[str]:
    variable = entrant.token_env or ("BOT_TOKEN" if entrant.token else None)
    url = entrant.url if isinstance(entrant, Hosted) else None
    return [
        f"  request: {request.decode()}",
        f"  reply:   {reply.decode(errors='backslashreplace') or '(nothing)'}",
        f"  resend:  {resend_command(request, url, variable, powershell=sys.platform == 'win32')}",
    ]
