"""One whole game of each preset. If one changes, published games no longer verify."""

import tomllib
from pathlib import Path

import pytest

from arena.rules import PRESETS, Game
from arena.rules.notation import from_token

GOLDEN = tomllib.loads(Path(__file__).with_name("golden_games.toml").read_text())


@pytest.mark.parametrize("preset", PRESETS)
def test_always_making_the_first_legal_move_gives_the_golden_game(preset):
    golden = GOLDEN[preset]
    game = Game(PRESETS[preset], golden["key"].encode())
    for token in golden["moves"].split():
        assert game.legal_moves()[0] == from_token(token), f"step {game.step}"
        game.apply(from_token(token))
    outcome = game.outcome
    assert (outcome.ending, list(outcome.winners)) == (golden["ending"], golden["winners"])
    assert (outcome.points, game.turns) == (golden["points"], golden["turns"])
    assert game.stocks == golden["stocks"]
