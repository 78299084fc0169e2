"""A game's moves as short text, for the store and the published games.

Each move is one token. "s3:0" plays a 3 from the stock onto building pile 0, "h3:0" plays it from
the hand, and "d2.3:0" from discard pile 2. "x3:0" discards it, "p" passes and "f" forfeits.

A wild is written as card 0. A game's tokens are separated by spaces.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from arena.rules.game import Game, IllegalMove
from arena.rules.moves import PASS, Discard, Move, Play

FORFEIT = "f"
_TOKEN = re.compile(r"(?:([shx])|d(\d{1,4})\.)(\d{1,4}):(\d{1,4})", re.ASCII)


@lru_cache(maxsize=4096)
def to_token(move: Move) -> str:
    if isinstance(move, Play):
        source = move.source[0] if move.from_pile is None else f"d{move.from_pile}."
        return f"{source}{move.card}:{move.pile}"
    return f"x{move.card}:{move.pile}" if isinstance(move, Discard) else "p"


@lru_cache(maxsize=4096)
def from_token(token: str) -> Move:
    if token == "p":
        return PASS
    match = _TOKEN.fullmatch(token)
    if not match:
        raise IllegalMove(f"{token[:20]!r} is not a move")
    letter, card, pile = match[1], int(match[3]), int(match[4])
    if letter == "x":
        return Discard(card, pile)
    if letter is None:
        return Play("discard", card, pile, int(match[2]))
    return Play("stock" if letter == "s" else "hand", card, pile)


# `apply_unchecked(game, move)` makes a move that is known to be legal. Checking the move again
# would be most of the cost of making it.
apply_unchecked = Game._make


def replay(game: Game, moves: str) -> Iterator[tuple[int, Move | None]]:
    """Make each of `moves` in `game`, and after each yield the seat that moved and the move.

    The move is None for a forfeit.
    """
    for token in moves.split():
        seat = game.seat
        if token == FORFEIT:
            game.forfeit()
            yield seat, None
        else:
            game.apply(move := from_token(token))
            yield seat, move
