"""Reinforcement learning: the game as a PettingZoo environment, and a policy as a bot."""

from typing import TYPE_CHECKING

from arena.rl.encoding import Observation, as_bot
from arena.rules import Rules
from arena.sdk.local import rules_of

if TYPE_CHECKING:
    from arena.rl.environment import SkipBoEnv

__all__ = ["Observation", "as_bot", "env"]


def env(rules: Rules | str = "classic", render_mode: str | None = None) -> "SkipBoEnv":
    """Return a PettingZoo AEC environment. `rules` may be the name of a preset."""
    try:
        from arena.rl.environment import SkipBoEnv  # a trained bot is served without PettingZoo
    except ModuleNotFoundError as error:
        error.add_note('arena.rl.env needs the extra "rl": pip install "skipbo-arena[rl]"')
        raise
    return SkipBoEnv(rules_of(rules), render_mode)
