"""This module finds a bot's mistakes in its games, and groups them by kind.

A *mistake* is a move that lowered the bot's estimated chance to win, compared with a better move. A
*habit* is all of a bot's mistakes of one kind. A game is *reviewed* once it has been searched for
mistakes.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from arena.analysis.mistakes import KINDS, mistakes_of
from arena.referee.record import PlayedGame
from arena.rules import Move, Rules
from arena.rules.notation import FORFEIT, replay

_EXAMPLES = 3


class GameMistake(Struct, frozen=True):
    """A move that lowered a seat's chance to win, and the better moves that it had."""

    game: str
    seat: int
    step: int
    position: int  # how many moves and forfeits precede the move. `step` counts only moves.
    kind: str
    cost: float  # the chance to win that it gave away, from 0 to 1
    played: tuple[Move, ...]  # like `better`, the moves from this step until a new card is seen
    better: tuple[Move, ...]


class Habit(NamedTuple):
    """All of a bot's mistakes of one kind, with advice on avoiding them."""

    kind: str
    name: str
    advice: str
    times: int
    cost_per_game: float
    examples: list[GameMistake]  # the costliest mistakes, each from a different game


class Habits(NamedTuple):
    """The summary of a bot's mistakes in the games that were reviewed."""

    games: int
    cost_per_game: float
    mistakes: list[GameMistake]  # the costliest first
    habits: list[Habit]  # the costliest first


def find_mistakes(game: PlayedGame, rules: Rules, seat: int) -> list[GameMistake]:
    """Return one seat's mistakes in a game, the costliest first.

    After a fault (a late, missing, malformed or illegal reply) the referee moves for the bot. Such
    a move is not counted.
    """
    positions = [at for at, token in enumerate(game.moves.split()) if token != FORFEIT]
    lines = _rest_of_lines(game, rules)
    faulty = {fault.step for fault in game.faults if fault.seat == seat}
    found = mistakes_of(seat, rules, bytes.fromhex(game.key), game.moves, game.absent)
    return [
        GameMistake(
            game=game.game,
            seat=seat,
            step=each.step,
            position=positions[each.step],
            kind=each.kind,
            cost=each.cost,
            played=lines[each.step],
            better=each.better,
        )
        for each in sorted(found, key=lambda each: -each.cost)
        if each.step not in faulty
    ]


def _rest_of_lines(played: PlayedGame, rules: Rules) -> list[tuple[Move, ...]]:
    """Return, for each step, the moves from that step until a new card is seen or the turn ends."""
    game, line, lines = played.dealt(rules), list[Move](), list[tuple[Move, ...]]()
    before = None
    for _, move in itertools.chain([(0, None)], replay(game, played.moves)):
        line += [move] if move else []
        now = game.turns, len(game.draw_pile), len(game.stocks[game.seat]), game.outcome
        if now != before:
            lines += [tuple(line[start:]) for start in range(len(line))]
            line, before = [], now
    return lines


def habits_of(games: Sequence[Sequence[GameMistake]]) -> Habits:
    """Return a bot's habits, given the list of its mistakes in each reviewed game."""
    mistakes = sorted((each for game in games for each in game), key=lambda each: -each.cost)
    by_kind: dict[str, list[GameMistake]] = defaultdict(list)
    for mistake in mistakes:
        by_kind[mistake.kind].append(mistake)

    def per_game(some: Sequence[GameMistake]) -> float:
        return round(sum(each.cost for each in some) / max(len(games), 1), 4)

    habits = []
    for kind, some in by_kind.items():
        worst: dict[str, GameMistake] = {}
        for mistake in some:
            worst.setdefault(mistake.game, mistake)
        examples = list(worst.values())[:_EXAMPLES]
        name, advice = KINDS[kind].name, KINDS[kind].advice
        habits.append(Habit(kind, name, advice, len(some), per_game(some), examples))
    habits.sort(key=lambda habit: -habit.cost_per_game)
    return Habits(len(games), per_game(mistakes), mistakes, habits)
