"""The strongest bot. It plays the moves that the arena's review of mistakes would recommend.

It answers with a *line*: its moves up to the next new card or the end of its turn. To the champion
bot's search it adds the *evaluator*, a network that estimates each seat's chance to win, and a look
at the line that could follow. Both are in `arena.engine`, which is not a public API.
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
