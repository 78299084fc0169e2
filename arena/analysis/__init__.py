"""The analysis of played games: each seat's luck, and its mistakes. It does no I/O."""

# The evaluator's number, which stores and published folders record beside their luck. Raise it
# with any change to a released figure, whether from the weights, the features or `luck.py`.
VERSION = 3
