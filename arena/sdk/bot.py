"""What a bot is: a function from a view to a choice."""

import operator
import reprlib
from collections.abc import Callable, Sequence
from typing import SupportsIndex, TypeAlias

from arena.protocol.messages import MoveRequest
from arena.rules.moves import Move

View: TypeAlias = MoveRequest
# A move, its index in `view.legal_moves`, or a plan of several moves.
Choice: TypeAlias = Move | SupportsIndex | Sequence[Move]
Bot: TypeAlias = Callable[[View], Choice]


def checked(choice: object) -> int | tuple[Move, ...]:
    """What a bot returned, as an index or a plan. Legality is the rules' business."""
    if isinstance(choice, Move):
        return (choice,)
    if isinstance(choice, Sequence):
        if not choice:
            raise ValueError("the bot returned an empty plan: a plan needs at least one move")
        if all(isinstance(move, Move) for move in choice):
            return tuple(choice)
    elif isinstance(choice, SupportsIndex) and not isinstance(choice, bool):
        return operator.index(choice)
    raise TypeError(
        f"the bot returned {reprlib.repr(choice)}: return one of view.legal_moves, "
        "its index, or a list of moves"
    )
