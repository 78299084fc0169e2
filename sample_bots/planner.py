"""A bot that searches its turn for a way to its stock card, and avoids helping the next seat.

It answers with a plan, which is several moves at once.
"""

from collections.abc import Iterator, Sequence

from arena.rules import WILD, Discard, Move, Play
from arena.sdk import Stop, Turn, View, make_app, serve
from sample_bots.greedy import harm

MAX_POSITIONS = 300  # a count, unlike a clock, gives the same answer on every machine


def choose(view: View) -> Sequence[Move]:
    start = Turn(view)
    # Some variants make you play while you can. In those, a position with a play left is no place
    # to stop.
    ends = [turn for turn in positions(start) if turn.stop or not must_play_on(turn)]
    if not ends:
        return view.legal_moves[:1]
    best = max(ends, key=lambda turn: score(turn, view))
    while not best.stop:
        best = best.after(last_move(best))
    return best.moves


def positions(start: Turn) -> Iterator[Turn]:
    """Yield each position that plays can lead to, once each, with the fewest plays first."""
    queue, seen = [start], {start.key}
    for turn in queue:
        yield turn
        for move in turn.legal_moves:
            if isinstance(move, Play) and (len(queue) < MAX_POSITIONS or move.source == "stock"):
                later = turn.after(move)
                if (key := later.key) not in seen:
                    seen.add(key)
                    queue.append(later)


def must_play_on(turn: Turn) -> bool:
    return isinstance(turn.legal_moves[-1], Play)  # discards and pass are listed last


def score(turn: Turn, view: View) -> int:
    """Return how good it is to stop at `turn`. The stock card matters most, and then wilds."""
    plays = [move for move in turn.moves if isinstance(move, Play)]
    points = sum(-8 if play.card == WILD else 2 if play.source == "hand" else 1 for play in plays)
    if turn.stop == Stop.STOCK_PLAYED:
        return points + 1000
    if turn.stop == Stop.CARDS_DRAWN:
        points += 12
    return points - danger(turn.needs, view)


def danger(needs: Sequence[int], view: View) -> int:
    """Return how close the building piles bring the next seat to playing its stock card.

    `needs` is the card that each building pile takes next.
    """
    others = view.players[view.seat + 1 :] + view.players[: view.seat]
    rival = next((player for player in others if not player.out), None)
    if rival is None or rival.stock_top == WILD:
        return 0
    showing = [pile[-1] for pile in rival.discards if pile]

    def cards_missing(need: int) -> int:
        steps = (rival.stock_top - need) % view.rules.top
        run = [(need + step - 1) % view.rules.top + 1 for step in range(steps)]
        return sum(card not in showing for card in run) - showing.count(WILD)

    return 16 >> max(0, min(map(cards_missing, needs)))  # it halves with each missing card


def last_move(turn: Turn) -> Move:
    """Return the discard that does the least harm, or the pass if the hand is empty."""
    discards = [move for move in turn.legal_moves if isinstance(move, Discard)]
    if not discards:
        return turn.legal_moves[-1]
    piles = turn.discards
    return min(discards, key=lambda move: (harm(move.card, piles[move.pile]), -move.card))


app = make_app(choose, version="planner 1", concurrency=4)

if __name__ == "__main__":
    serve(app)
