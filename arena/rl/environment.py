"""The game as a PettingZoo environment, in which each seat is an agent."""

import operator
import random
from typing import Any, ClassVar, SupportsIndex

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from arena.rl.encoding import Observation, action_count, move_of, observation_size, observe
from arena.rules import WILD, Game, Rules
from arena.rules.describe import ENDINGS_IN_WORDS, cards_text
from arena.rules.view import TableView, view_of
from arena.sdk.local import dealt


class SkipBoEnv(AECEnv):  # type: ignore[misc]
    """A PettingZoo environment for one variant.

    An agent acts only when it has a choice. The environment makes any move that is the only legal
    one.
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": "skipbo_v0",
        "render_modes": ["ansi", "human"],
        "is_parallelizable": False,
    }

    def __init__(self, rules: Rules, render_mode: str | None) -> None:
        super().__init__()
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f'render_mode must be "ansi", "human" or None, not {render_mode!r}')
        self.rules, self.render_mode = rules, render_mode
        self.possible_agents = [f"player_{seat}" for seat in range(rules.players)]
        self.action_spaces = {
            agent: spaces.Discrete(action_count(rules)) for agent in self.possible_agents
        }
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=spaces.Box(0, 1, (observation_size(rules),), np.float32),
                action_mask=spaces.Box(0, 1, (action_count(rules),), np.int8),
            )
            for agent in self.possible_agents
        }
        self._seeds = random.Random()

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal a new game.

        A seed gives the same deal as it does in `arena.sdk.play_game`. It also decides the deals of
        later resets that have no seed.
        """
        if seed is not None:
            self._seeds.seed(operator.index(seed))
        self._transcript = dealt(self.rules, self._seeds.getrandbits(128) if seed is None else seed)
        self._game = self._transcript.game
        self.agents = self.possible_agents[:]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._advance()

    def step(self, action: SupportsIndex | None) -> None:
        """Take an action for the selected agent.

        An action that the action mask rules out raises `IllegalMove`, and changes nothing.
        """
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
        elif action is None:
            raise TypeError("the action may be None only once the game is over")
        else:
            self._transcript.apply(move_of(action, view_of(self._game, copy=False)))
            self._advance()

    def _advance(self) -> None:
        """Make the forced moves, up to the next choice or the end of the game."""
        game = self._game
        next((seat for seat in self._transcript.decisions() if seat is not None), None)
        self.agent_selection = self.possible_agents[game.seat]
        self.infos = {
            agent: {"stock_size": len(stock)}
            for agent, stock in zip(self.agents, game.stocks, strict=True)
        }
        if game.outcome is not None:
            winners, seats = game.outcome.winners, self.rules.players
            for seat, agent in enumerate(self.agents):
                share = (seat in winners) / len(winners)
                self.rewards[agent] = (share * seats - 1) / (seats - 1)
                self.terminations[agent] = True
            self._accumulate_rewards()
        if self.render_mode == "human":
            self.render()

    def observe(self, agent: str) -> Observation:
        return observe(_view_from(self._game, self.possible_agents.index(agent)))

    def render(self) -> str | None:
        """Return or print the table, as the seat to play sees it."""
        game = self._game
        lines = [f"Building piles need {' '.join(str(len(pile) + 1) for pile in game.building)}"]
        for seat, agent in enumerate(self.possible_agents):
            stock, piles = game.stocks[seat], " ".join(map(cards_text, game.discards[seat]))
            lines.append(f"{agent}: stock {cards_text(stock[-1:])} ({len(stock)} left), {piles}")
        if game.outcome is not None:
            winners = " and ".join(self.possible_agents[seat] for seat in game.outcome.winners)
            lines.append(f"Won by {winners}: {ENDINGS_IN_WORDS[game.outcome.ending]}")
        else:
            lines.append(
                f"{self.agent_selection} to play, hand {cards_text(game.hands[game.seat])}"
            )
        if self.render_mode != "human":
            return "\n".join(lines)
        print(*lines, "", sep="\n")
        return None

    def close(self) -> None:
        pass


def _view_from(game: Game, seat: int) -> TableView:
    """Return what `seat` sees.

    This also works out of turn and after the end of the game. The view then has no legal moves.
    """
    if seat == game.seat and game.outcome is None:
        return view_of(game, copy=False)
    # `view_of` needs the seat to be on turn, and every stock to have a top card.
    altered = game.copy()
    altered.seat, altered.stocks = seat, [stock or [WILD] for stock in game.stocks]
    view = view_of(altered, copy=False)
    view.legal_moves = []
    for player, stock in zip(view.players, game.stocks, strict=True):
        player.stock_size = len(stock)
    return view
