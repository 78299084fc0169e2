"""The analysis of played games: each seat's luck, and its mistakes.

A seat's *luck* is how much the cards that came changed its chance to win. A *mistake* is a choice
that clearly lowered that chance. This package does no I/O.
"""

# The version of the evaluator, the network that estimates each seat's chance to win. Stores and
# published folders record it beside the luck that they hold. Raise it with any change to a released
# figure, whether from the weights, the features or `luck.py`.
VERSION = 3
