"""What `arena review` prints: a bot's habits, and each example's position in words."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from arena.cli import output_columns
from arena.publishing.folder import LoggedGame
from arena.rules import Move, Play, Rules
from arena.rules.describe import cards_text
from arena.rules.explain import describe_move
from arena.rules.notation import replay
from arena.site.habits import GameMistake, Habits
from arena.site.rendering import game_address
from arena.text import counted, printable

_HABITS, _EXAMPLES = 5, 2


class Found(NamedTuple):
    game: LoggedGame
    rules: Rules
    folder: Path


def as_text(
    reviewed: dict[str, Found], bot: str, played: int, review: Habits, out: Path | None
) -> list[str]:
    if not review.games:
        return [f"{printable(bot)} has played no game here that can be judged."]
    games = f"its {counted(played, 'game')}"
    games = games if review.games == played else f"a sample of {review.games:,} of {games}"
    faults = _about_faults([each.game for each in reviewed.values()], bot)
    if not review.habits:
        return [f"{printable(bot)}: no mistake was found in {games}.", *faults]
    lines = [
        f"{printable(bot)}: in {games}, mistakes cost {review.cost_per_game:.1%} a game in all.",
        "A cost is the chance to win that a move gave away, judged by what the bot could see.",
        "W is a wild, a pile's top card is last, and piles count from 0.",
        *faults,
    ]
    for rank, habit in enumerate(review.habits[:_HABITS], start=1):
        size = f"{habit.cost_per_game:.1%} a game, {counted(habit.times, 'time')}"
        lines += ["", f"{rank}. {habit.name}: {size}", *_wrapped("   ", habit.advice)]
        for each in habit.examples[:_EXAMPLES]:
            found = reviewed[each.game]
            lines += _example(found, each)
            page = (out or found.folder) / game_address(each.game)
            if out or page.is_file():
                lines.append(f"     {page.absolute().as_uri()}#move={each.position}")
    return lines


def _wrapped(label: str, text: str) -> list[str]:
    width = min(output_columns(), 100)
    return textwrap.wrap(text, width, initial_indent=label, subsequent_indent=" " * len(label))


def _about_faults(games: Sequence[LoggedGame], bot: str) -> list[str]:
    """They are no mistakes, so a bot that forfeits early would seem to play well."""
    kinds = Counter(
        f.kind for game in games for f in game.faults if f.seat == game.seats.index(bot)
    )
    if not kinds:
        return []
    forfeits = sum(game.seats.index(bot) in game.forfeits for game in games)
    listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    return _wrapped(
        "",
        f"Mend its faults first, which these costs leave out: {listed}. "
        f"It forfeited {forfeits:,} of these games.",
    )


def _example(found: Found, mistake: GameMistake) -> list[str]:
    game, seat = found.game.dealt(found.rules), mistake.seat
    list(replay(game, " ".join(found.game.moves.split()[: mistake.position])))
    seats = [*range(seat + 1, found.rules.players), *range(seat)]
    rival = next(each for each in seats if not game.out[each])

    def cards(of: int) -> str:
        piles = " ".join(map(cards_text, game.discards[of]))
        return f"stock {cards_text(game.stocks[of][-1:])}, discards {piles}"

    hand = f"hand {cards_text(game.hands[seat])}, " if found.rules.hand else ""
    parts = {
        "piles": f"need {' '.join(str(len(pile) + 1) for pile in game.building)}",
        "own": hand + cards(seat),
        "next": cards(rival),
        "it": _in_words(mistake.played),
        "better": _in_words(mistake.better),
    }
    title = f"   - Game {mistake.game}, step {mistake.step}: {mistake.cost:.1%}"
    return [title, *(line for key in parts for line in _wrapped(f"     {key:8}", parts[key]))]


def _in_words(moves: Sequence[Move]) -> str:
    """A run onto one pile is told as one, since a line can have a dozen moves."""
    told: list[str] = []
    for pile, run in groupby(moves, lambda move: move.pile if isinstance(move, Play) else None):
        if pile is None:
            told += map(describe_move, run)
        else:
            cards = ", ".join(_played_card(move) for move in run if isinstance(move, Play))
            told.append(f"plays {cards} onto building pile {pile}")
    return "; ".join(told)


def _played_card(play: Play) -> str:
    source = {"hand": "", "stock": " (stock)", "discard": f" (discard {play.from_pile})"}
    return f"{play.card or 'W'}{source[play.source]}"
