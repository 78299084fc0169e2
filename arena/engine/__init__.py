"""The game-playing engine that the champion and master bots and the analysis share.

- `search.py` lists the ways to play a turn.
- `champion.py` scores them with a small network, whose inputs `champion_features.py` computes.
- `evaluator.py` gives each seat's chance to win with a larger network. `layout.py` encodes a
  position for it, and `evaluator_features.py` computes its inputs.
- `judge.py` combines both networks with guesses at the hidden cards, to find the best play.

The engine reads its own weights and does no other I/O, and every machine gives the same results.
Published luck and mistakes depend on those results, so raise `arena.analysis.VERSION` with any
change that alters a released figure.
"""
