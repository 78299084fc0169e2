"""The rules of Skip-Bo and Skip-Bo Junior. They use no I/O or clock, and shuffle from a key."""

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
