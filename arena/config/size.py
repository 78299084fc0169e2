"""Whether a tournament has enough bots, and is small enough to be played."""

import math

from arena.config.model import MAX_BOTS, MAX_GAMES, Tournament
from arena.errors import ArenaError, quoted, within
from arena.text import counted


def check_size(tournament: Tournament) -> None:
    """Refuses too few bots for a variant's seats, too many bots, and too many games."""
    with within(tournament.path):
        check_not_too_small(tournament)
        check_not_too_large(tournament)


def check_not_too_small(tournament: Tournament) -> None:
    bots = len(tournament.bots)
    widest = max(tournament.variants, key=lambda rules: rules.players)
    if bots < widest.players:
        wait = ", or wait for more teams to register" if tournament.registration else ""
        raise ArenaError(
            f"variant {quoted(widest.name)} has {widest.players} seats, and the tournament has "
            f'{counted(bots, "bot")}. Add [[bots]], such as one with sample = "greedy"{wait}.'
        )


def check_bot_count(bots: int) -> None:
    if bots > MAX_BOTS:
        raise ArenaError(
            f"there are {bots:,} bots, and the limit is {MAX_BOTS:,} bots. "
            "Split them into several tournaments."
        )


def check_not_too_large(tournament: Tournament) -> None:
    check_bot_count(len(tournament.bots))
    games = sum(_games_of_variant(tournament, rules.players) for rules in tournament.variants)
    if games > MAX_GAMES:
        raise ArenaError(
            f"this makes {games:,} games, and the limit is 10 million games. "
            "Lower games or max_tables, or play fewer variants or bots."
        )


def _games_of_variant(tournament: Tournament, seats: int) -> int:
    tables = math.comb(len(tournament.bots), seats)
    if seats >= 3:
        tables = min(tables, tournament.max_tables)
    return tables * math.ceil(tournament.games / seats) * seats
