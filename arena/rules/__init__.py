"""The rules of Skip-Bo and Skip-Bo Junior. Pure: no I/O, no clock, and shuffles come from a key."""

from arena.rules.game import Ending, Game, IllegalMove, Outcome
from arena.rules.moves import WILD, Discard, Move, Pass, Play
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
