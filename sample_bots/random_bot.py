"""A bot that plays a random card while it can, and then discards at random.

A bot that chose among all its legal moves would discard so often that every game blocked.
"""

import random

from arena.rules import Move, Play
from arena.sdk import View, make_app, serve


def choose(view: View) -> Move:
    plays: list[Move] = [move for move in view.legal_moves if isinstance(move, Play)]
    moves = plays or view.legal_moves
    # A random generator that is seeded from the position makes the same choice whenever a game is
    # played again.
    dice = random.Random(f"{view.step} {view.hand} {view.building} {view.draw_size}")
    return moves[int(dice.random() * len(moves))]


app = make_app(choose, version="random 1", concurrency=4)

if __name__ == "__main__":
    serve(app)
