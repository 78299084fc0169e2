"""The opponents that the champion is trained and measured against, some in styles of their own."""

from collections.abc import Sequence

from arena.rules import WILD, Move, Play
from arena.sdk import Bot, Stop, Turn, View
from sample_bots import greedy, planner, random_bot


def _planner_that_values(*, wild: int, hand_card: int, new_hand: int, caution: int) -> Bot:
    """Return the planner with other weights in its score. Its own are 8, 2, 12 and 1."""

    def score(turn: Turn, view: View) -> int:
        plays = [move for move in turn.moves if isinstance(move, Play)]
        points = sum(
            -wild if play.card == WILD else hand_card if play.source == "hand" else 1
            for play in plays
        )
        if turn.stop == Stop.STOCK_PLAYED:
            return 1000 - len(plays) - wild * sum(play.card == WILD for play in plays)
        points += new_hand * (turn.stop == Stop.CARDS_DRAWN)
        return points - caution * planner.danger(turn.needs, view)

    def choose(view: View) -> Sequence[Move]:
        turns = planner.positions(Turn(view))
        ends = [turn for turn in turns if turn.stop or not planner.must_play_on(turn)]
        if not ends:
            return view.legal_moves[:1]
        best = max(ends, key=lambda turn: score(turn, view))
        while not best.stop:
            best = best.after(planner.last_move(best))
        return best.moves

    return choose


OPPONENTS: dict[str, Bot] = {
    "random": random_bot.choose,
    "greedy": greedy.choose,
    "planner": planner.choose,
    # Starves the next seat, even at a cost to itself.
    "blocker": _planner_that_values(wild=12, hand_card=2, new_hand=16, caution=4),
    # Cycles its hand as fast as it can, whoever that feeds.
    "racer": _planner_that_values(wild=6, hand_card=3, new_hand=20, caution=0),
}
