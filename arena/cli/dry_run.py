"""`arena run --dry-run`: what a file means in games, requests and time."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import click
from tabulate import tabulate

from arena.cli import say
from arena.config.model import Tournament
from arena.config.sandboxing import refuse_without_sandbox
from arena.formats.interface import Series
from arena.formats.plan import Plan
from arena.runner.forecast import Forecast, forecast
from arena.storage.results import read_store
from arena.system.errors import ArenaError
from arena.system.event_loop import run_loop
from arena.system.text import counted, duration, printable
from arena.tournament.file_checks import likely_mistakes, refuse_contradictions
from arena.tournament.planning import plan_of_next_run, resume_format
from arena.tournament.round import RunOptions, default_workers


def print_forecast(tournament: Tournament, options: RunOptions) -> None:
    with read_store(None if options.fresh else tournament.store_path) as store:
        refuse_contradictions(tournament, store)
        format = resume_format(plan_of_next_run(tournament, store), store)
        if not format.plan.policy.has_fixed_schedule:
            raise ArenaError(
                f"--dry-run cannot foretell a {tournament.format}, whose pairings depend on results"
            )
        for warning in likely_mistakes(tournament, format.plan, store):
            say(warning)
    plan, due = format.plan, list(format.due())
    to_play = format.games_planned - format.games_played
    click.echo(
        f"{printable(plan.name)}: {counted(len(plan.bots), 'bot')}, "
        f"{counted(format.games_planned, 'game')}, {to_play:,} still to play."
    )
    if not due:
        return
    refuse_without_sandbox(tournament)
    wait_s = max(map(tournament.limits.startup_for, tournament.bots))
    say(f"Timing the bots' practice requests (waiting up to {wait_s:g} s).")
    workers = options.workers or default_workers(format)
    expected = run_loop(partial(forecast, tournament, due, workers))
    for bot, cause in expected.absent.items():
        say(f"{bot} is absent: {cause}")
    for bot, speed in expected.speeds.items():
        if fault := speed.fault:
            say(f"Warning: {printable(bot)} made a fault in practice. {fault.kind}: {fault.detail}")
    click.echo(f"\n{_variants_table(plan, due, expected)}\n")
    if expected.speeds:
        click.echo(f"{_bots_table(expected)}\n")
    click.echo(f"About {expected.requests.total():,} requests. {_verdict(expected)}")


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    align = ["left", *["right"] * (len(headers) - 1)]
    return tabulate(rows, headers, disable_numparse=True, colalign=align)


def _variants_table(plan: Plan, due: Sequence[Series], expected: Forecast) -> str:
    left: Counter[str] = Counter()
    for series in due:
        left[series.variant] += len(series.numbers)
    rows = []
    for name, part in plan.variants.items():
        count = plan.pairing_count(name)
        figures = (
            part.rules.players,
            count,
            count * part.games,
            left[name],
            expected.requests[name],
        )
        rows.append([printable(name), *(f"{figure:,}" for figure in figures)])
    return _table(("Variant", "Seats", "Tables", "Games", "To play", "Requests"), rows)


def _bots_table(expected: Forecast) -> str:
    rows = [
        [
            printable(bot),
            f"{expected.speeds[bot].request_s * 1000:,.1f}",
            f"{expected.speeds[bot].decisions_per_request:.1f}",
            str(expected.speeds[bot].bot.concurrency),
            f"{expected.bot_requests[bot]:,.0f}",
            duration(seconds),
        ]
        for bot, seconds in sorted(expected.bot_seconds.items(), key=lambda each: -each[1])
    ]
    return _table(
        ("Bot", "ms a request", "Moves a request", "Concurrency", "Requests", "Needs"), rows
    )


def _verdict(expected: Forecast) -> str:
    if not any(expected.bot_seconds.values()):
        return "No table has all its bots present, so there is no expected duration."
    # A bot that shares the slowest one's games is held up as long, but is not the cause.
    slowest = max(
        expected.speeds,
        key=lambda bot: (round(expected.bot_seconds[bot], 3), expected.speeds[bot].request_s),
    )
    name = printable(slowest)
    seconds, limit = max(
        (expected.bot_seconds[slowest], f"the bot {name}"),
        (expected.referee_seconds, f"the referee (try more --workers), and then by {name}"),
        (expected.machine_seconds, f"this machine's cores, and then by {name}"),
    )
    verdict = f"Expected duration: {duration(seconds)}, limited by {limit}."
    if expected.absent:
        verdict += f" That leaves out {counted(len(expected.absent), 'absent bot')}."
    return verdict
