"""The strongest bot. It plays the line that the review of mistakes would recommend.

It adds the evaluator and a look ahead to the champion's search. They are in `arena.engine`, which
is not a public API.
"""

from collections.abc import Sequence

from arena.engine.judge import best_line
from arena.rules import Move
from arena.sdk import View, make_app, serve
from sample_bots import champion


def choose(view: View) -> Move | Sequence[Move]:
    # There is no best line in a variant that the evaluator does not support.
    return best_line(view) or champion.choose(view)


app = make_app(choose, version="master 4", concurrency=2)

if __name__ == "__main__":
    serve(app)
