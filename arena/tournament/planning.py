"""Reconciles a tournament file with what its store already holds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from arena.bots.entrant import Hosted
from arena.config.model import Tournament
from arena.errors import ArenaError, quoted
from arena.formats.deals import Members, seed_hash
from arena.formats.pairings import select_pairings
from arena.formats.round_robin import Plan, RoundRobin, VariantPlan
from arena.rules import Rules
from arena.rules.variants import SETTINGS
from arena.stats.ratings import FIRST_MODEL, LATEST_MODEL
from arena.storage.results import Store
from arena.text import counted, look_of, shorten
from arena.tournament.registration import team_names


def make_plan(tournament: Tournament, store: Store) -> Plan:
    """Where the file contradicts played games the store wins, so that they can still be shown."""
    bots = tuple(sorted(bot.name for bot in tournament.bots))
    variants = {}
    for written in tournament.variants:
        rules = store.played_rules(written.name) or written
        variants[rules.name] = VariantPlan(
            rules=rules,
            games=math.ceil(tournament.games / rules.players) * rules.players,
            tables=_pairings(rules, bots, tournament.max_tables, store),
        )
    deals = store.setting("deals") if store.has_games() else tournament.deals
    # Games keep the model that first rated them, so that an upgrade moves no rank.
    model = (store.setting("rating_model") or FIRST_MODEL) if store.has_games() else LATEST_MODEL
    return Plan(name=tournament.name, deals=deals, bots=bots, variants=variants, rating_model=model)


def resume_format(tournament: Tournament, store: Store) -> RoundRobin:
    """The tournament's format, which has been told every result in the store."""
    format = make_plan(tournament, store).format()
    for stored in store.standing_games():
        format.record(stored.game.scheduled, stored.game.winners)
    return format


def _pairings(
    rules: Rules, bots: tuple[str, ...], max_tables: int, store: Store
) -> tuple[Members, ...] | None:
    if rules.players == 2 or math.comb(len(bots), rules.players) <= max_tables:
        return None
    chosen = store.selection(rules.name)
    wanted = (bots, max_tables, rules.players)
    if chosen and (chosen.bots, chosen.max_tables, len(chosen.tables[0])) == wanted:
        return chosen.tables
    entered = set(bots)
    played = [table for table in store.played_pairings(rules.name) if entered.issuperset(table)]
    return select_pairings(bots, rules.players, max_tables, played)


def likely_mistakes(tournament: Tournament, plan: Plan, store: Store) -> Iterator[str]:
    """Warnings about what is allowed, but is seldom meant."""
    yield from reading_warnings(tournament, store)
    yield from _misleading_names(plan.bots)
    if tournament.has_bot_dirs and tournament.sandbox is None:
        yield (
            "Warning: commands from bot_dirs run as you, and can read the secret and every hidden "
            "card. Add a line [sandbox] at the end of the tournament file."
        )
    by_url = defaultdict(list)
    for bot in tournament.bots:
        if isinstance(bot, Hosted) and bot.url:
            by_url[bot.url].append(bot.name)
    for names in by_url.values():
        if len(names) > 1:
            shown = shorten(" and ".join(names), 200)
            yield f"Warning: {shown} have the same URL. Each gets its own concurrency."
    for name, part in plan.variants.items():
        if part.tables and (left_out := set(plan.bots).difference(*part.tables)):
            yield (
                f'Warning: "{name}" has too few tables to seat {counted(len(left_out), "bot")}. '
                f"Raise max_tables to at least {math.ceil(len(plan.bots) / part.rules.players)}."
            )


def reading_warnings(tournament: Tournament, store: Store) -> Iterator[str]:
    """What was assumed or left out, and the stored games that this may have cost."""
    yield from tournament.warnings
    played, teams = store.bot_names(), team_names(tournament)
    written = {bot.name for bot in tournament.bots} - teams
    gone, new = played - written - teams, written - played
    # A bot that only left was removed on purpose, unless reading the files raised a doubt.
    if gone and (new or tournament.warnings):
        hint = f", while {_listed(new)} never played" if new else ""
        yield (
            f"Warning: the stored games of {_listed(gone)} do not count, because no bot has that "
            f"name now{hint}. They count again once the name is back: spell it as before, or "
            "check how the roster is read (roster_name_column, roster_encoding)."
        )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, sorted(names)))


def _misleading_names(names: Iterable[str]) -> Iterator[str]:
    by_look = defaultdict(list)
    for name in names:
        by_look[look_of(name)].append(f'"{ascii(name)[1:-1]}"')  # spelt out, to show the difference
    for name in by_look.pop("", []):
        yield f"Warning: the name {name} looks blank. Rename that bot."
    for alike in by_look.values():
        if len(alike) > 1:
            yield f"Warning: the names {' and '.join(alike)} look alike. Rename one."


def refuse_contradictions(tournament: Tournament, store: Store) -> None:
    """Games that were played under other terms must not share a table with new ones."""
    if change := _contradiction(tournament, store):
        raise ArenaError(
            f"{tournament.path}: {change} since games were played. Change it back, or start "
            "over with --fresh, which keeps the old store under another name."
        )


def _contradiction(tournament: Tournament, store: Store) -> str | None:
    if not store.has_games():
        return None
    if (deals := store.setting("deals")) != tournament.deals:
        return f'deals has changed from "{deals}" to "{tournament.deals}"'
    before = store.setting("seed_sha256")
    now = None if tournament.seed is None else seed_hash(tournament.seed)
    if before != now:
        return (
            f"seed has {'changed' if before and now else 'been added' if now else 'been removed'}"
        )
    for rules in tournament.variants:
        played = store.played_rules(rules.name) or rules
        if changes := [
            f"{setting} from {getattr(played, setting)} to {getattr(rules, setting)}".lower()
            for setting in SETTINGS
            if getattr(played, setting) != getattr(rules, setting)
        ]:
            return f'the rules of variant "{rules.name}" have changed ({", ".join(changes)})'
    return None
