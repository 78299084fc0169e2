"""The bot that judges the others: the champion's search, the evaluator, and a look ahead."""

from collections.abc import Sequence

from arena.analysis.mistakes import best_line
from arena.rules import Move
from arena.sdk import View, make_app, serve
from sample_bots import champion


def choose(view: View) -> Move | Sequence[Move]:
    return best_line(view) or champion.choose(view)  # which plays the variants that are in doubt


app = make_app(choose, version="master 4", concurrency=2)

if __name__ == "__main__":
    serve(app)
