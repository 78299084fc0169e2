"""Encodes a view (what one seat can see of a game) as an array, and moves as numbered actions.

Users' trained policies depend on every detail of this encoding, so it must not change.
"""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arena.rules import Discard, IllegalMove, Move, Play, Rules
from arena.rules.view import TableView
from arena.sdk.bot import View, as_view

Observation: TypeAlias = dict[str, NDArray[Any]]  # "observation" and "action_mask"

_DEPTH = 3  # how many of a discard pile's top cards an observation shows


def action_count(rules: Rules) -> int:
    cards = rules.top + 1
    plays = (1 + cards + rules.discard_piles) * rules.building_piles
    return plays + cards * rules.discard_piles + 1


@lru_cache(maxsize=4096)  # every step numbers all its legal moves
def action_of(move: Move, rules: Rules) -> int:
    """Return a move's number. Plays come first, then discards, and the pass is last."""
    cards = rules.top + 1
    if isinstance(move, Play):
        if move.from_pile is not None:
            source = 1 + cards + move.from_pile
        else:
            source = 0 if move.source == "stock" else 1 + move.card
        return source * rules.building_piles + move.pile
    last = action_count(rules) - 1
    if isinstance(move, Discard):
        return last - (cards - move.card) * rules.discard_piles + move.pile
    return last


def move_of(action: SupportsIndex, view: TableView) -> Move:
    """Return the legal move with the number `action`, or raise `IllegalMove`."""
    wanted = operator.index(action)
    for move in view.legal_moves:
        if action_of(move, view.rules) == wanted:
            return move
    raise IllegalMove(f"action {wanted} is not legal now: choose one whose action_mask is 1")


def observation_size(rules: Rules) -> int:
    cards = rules.top + 1
    player = cards + 3 + rules.discard_piles * (_DEPTH * cards + 1)
    return 2 * cards + 1 + rules.building_piles * rules.top + rules.players * player


def observe(view: TableView) -> Observation:
    """Return a view as numbers from 0 to 1, and a mask of the legal actions.

    docs/guides/reinforcement-learning.md lists the numbers.
    """
    rules, cards = view.rules, view.rules.top + 1
    array, at = np.zeros(observation_size(rules), np.float32), 0
    for card in view.hand:
        array[card] = view.hand.count(card) / rules.hand
    at += cards
    for pile in view.building:
        array[at + len(pile)] = 1
        at += rules.top
    for player in view.players[view.seat :] + view.players[: view.seat]:
        array[at + player.stock_top] = player.stock_size > 0
        at += cards
        array[at] = player.stock_size / rules.stock
        array[at + 1] = player.hand_size / (rules.hand or 1)
        array[at + 2] = player.out
        at += 3
        for pile in player.discards:
            for depth, card in enumerate(pile[: -_DEPTH - 1 : -1]):
                array[at + depth * cards + card] = 1
            at += _DEPTH * cards
            array[at] = len(pile) / rules.cards
            at += 1
    copies = [rules.wilds or 1] + [rules.copies] * rules.top
    array[at:-1] = [count / most for count, most in zip(view.set_aside, copies, strict=True)]
    array[-1] = view.draw_size / rules.cards
    mask = np.zeros(action_count(rules), np.int8)
    mask[[action_of(move, rules) for move in view.legal_moves]] = 1
    return {"observation": array, "action_mask": mask}


def as_bot(
    policy: Callable[[Observation], SupportsIndex],
) -> Callable[[View | dict[str, Any]], Move]:
    """Return a bot function that plays by `policy`.

    The bot gives `policy` the observation that the environment would give, and makes the move whose
    action number `policy` returns.
    """

    def choose(view: View | dict[str, Any]) -> Move:
        view = as_view(view)
        return move_of(policy(observe(view)), view)

    return choose
