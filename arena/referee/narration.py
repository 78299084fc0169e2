"""A played game as text, move by move."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from arena.referee.record import PlayedGame
from arena.rules import Game, Rules
from arena.rules.describe import ENDINGS_IN_WORDS, cards_text
from arena.rules.explain import describe_move
from arena.rules.notation import replay
from arena.text import counted


def tell(played: PlayedGame, rules: Rules, details: Mapping[int, Sequence[str]]) -> Iterator[str]:
    """The lines. `details` holds, by seat, those of its faults' details that are known."""
    names, game = played.seats, played.dealt(rules)
    yield f"Game {played.game}, {played.variant}. W is a wild, and a pile's top card is last."
    for seat, name in enumerate(names):
        yield f"Seat {seat}: {name}{' (absent)' if seat in played.absent else ''}"
    faults = {(fault.step, fault.seat): fault for fault in played.faults}
    strikes: dict[int, int] = defaultdict(int)
    moves, turn = replay(game, played.moves), None
    while game.outcome is None:
        if turn != game.turns:
            turn = game.turns
            yield from _table(game, names[game.seat])
        step = game.step
        seat, move = next(moves)
        if fault := faults.get((step, seat)):
            known = details.get(seat, ())[strikes[seat] : strikes[seat] + 1]
            strikes[seat] += 1
            yield f"{step:>6}  FAULT, strike {strikes[seat]}: {': '.join([fault.kind, *known])}"
        action = "forfeits" if move is None else describe_move(move)
        yield f"{step:>6}  {action}{' (made by the referee)' if fault and move else ''}"
    yield ""
    yield f"Ending: {played.ending.value} ({ENDINGS_IN_WORDS[played.ending]})."
    winners = " and ".join(names[seat] for seat in played.winners)
    if len(played.winners) == 1:
        yield f"{winners} wins, with {counted(played.points, 'point')}."
    else:
        yield f"{winners} draw." if winners else "Nobody wins."
    left = zip(names, played.stock_sizes, strict=True)
    yield f"Stock cards left: {', '.join(f'{name} {size}' for name, size in left)}."


def _table(game: Game, name: str) -> Iterator[str]:
    seat = game.seat
    stock = game.stocks[seat]
    needs = " ".join(str(len(pile) + 1) for pile in game.building)
    hand = f"hand {cards_text(game.hands[seat])}, discards" if game.rules.hand else "stacks"
    yield ""
    yield f"Turn {game.turns + 1}: {name}. The building piles need {needs}."
    yield (
        f"        stock {cards_text(stock[-1:])} ({len(stock)} left), "
        f"{hand} {' '.join(map(cards_text, game.discards[seat]))}"
    )
