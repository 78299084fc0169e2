"""The rules of Skip-Bo and Skip-Bo Junior.

This package uses no I/O and no clock. Every shuffle of a game is derived from the game's *key*, a
string of bytes, so the same key and the same moves always give the same game.
"""

from arena.rules.game import Game, IllegalMove
from arena.rules.moves import WILD, Discard, Move, Pass, Play
from arena.rules.state import Ending, Outcome
from arena.rules.variants import PRESETS, Rules, RulesError, custom_rules
from arena.rules.view import PlayerView

__all__ = [
    "PRESETS",
    "WILD",
    "Discard",
    "Ending",
    "Game",
    "IllegalMove",
    "Move",
    "Outcome",
    "Pass",
    "Play",
    "PlayerView",
    "Rules",
    "RulesError",
    "custom_rules",
]
