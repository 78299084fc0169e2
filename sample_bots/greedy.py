"""A simple bot: it plays all it can, stock card first and wilds last, and discards downward."""

from collections.abc import Sequence

from arena.rules import WILD, Discard, Move, Play
from arena.sdk import View, make_app, serve


def choose(view: View) -> Move:
    plays = [move for move in view.legal_moves if isinstance(move, Play)]
    if plays:
        return min(plays, key=lambda play: (play.source != "stock", play.card == WILD))
    discards = [move for move in view.legal_moves if isinstance(move, Discard)]
    if discards:
        piles = view.players[view.seat].discards
        return min(discards, key=lambda move: (harm(move.card, piles[move.pile]), -move.card))
    return view.legal_moves[0]  # with an empty hand, all that is left is to pass


def harm(card: int, pile: Sequence[int]) -> int:
    """Return how bad it is to discard `card` onto `pile`.

    A pile whose cards run downward is best, because they come off it in the order of play.
    """
    if card == WILD:
        return 1000
    if not pile:
        return 2
    drop = pile[-1] - card
    return drop if drop >= 0 else 20 - drop  # a higher card buries one that is needed sooner


app = make_app(choose, version="greedy 1", concurrency=4)

if __name__ == "__main__":
    serve(app)
