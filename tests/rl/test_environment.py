"""`arena.rl`, and its page."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import api_test, seed_test

from arena import rl
from arena.rl.encoding import action_count, action_of
from arena.rules import PRESETS, Discard, IllegalMove, Pass, Play, RulesError, custom_rules
from arena.sdk import play_game
from sample_bots import random_bot

THREE = custom_rules("three", "short", players=3, stock=4)


def first_action(seen):
    return seen["action_mask"].argmax()


# PettingZoo advises against a dict and an empty mask in all but its own environments.
@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
@pytest.mark.parametrize("rules", [*PRESETS, pytest.param(THREE, id="three")])
def test_pettingzoos_own_tests_pass(rules):
    env = rl.env(rules)
    for agent in env.possible_agents:
        env.action_space(agent).seed(0)
    api_test(env, num_cycles=100)
    seed_test(lambda: rl.env(rules), num_cycles=50)


@pytest.mark.parametrize("rules", ["short", "junior-1", "junior-2", THREE])
def test_a_policy_sees_and_does_as_a_bot_what_it_did_in_training(rules):
    env, in_training, as_bot, rewards = rl.env(rules), [], [], {}
    env.reset(seed=7)
    for agent in env.agent_iter():
        seen, rewards[agent], is_over, _, _ = env.last()
        for each in env.agents:
            assert env.observation_space(each).contains(theirs := env.observe(each))
            assert theirs["action_mask"].any() == (each == agent and not is_over)
        in_training += [] if is_over else [seen]
        env.step(None if is_over else first_action(seen))
    bot = rl.as_bot(lambda seen: as_bot.append(seen) or first_action(seen))
    (winner,) = play_game([bot] * len(rewards), rules, seed=7).winners
    np.testing.assert_equal(as_bot, in_training)
    assert (rewards[f"player_{winner}"], sum(rewards.values())) == (1, 0)


def test_the_actions_are_numbered_as_the_page_says():
    rules, cards, piles = PRESETS["junior-2"], range(11), range(4)
    moves = [Play("stock", 1, pile) for pile in piles]
    moves += [Play("hand", card, pile) for card in cards for pile in piles]
    moves += [Play("discard", 1, pile, source) for source in range(3) for pile in piles]
    moves += [Discard(card, pile) for card in cards for pile in range(3)] + [Pass()]
    assert [action_of(move, rules) for move in moves] == list(range(action_count(rules)))


def test_an_observation_shows_the_own_hand_and_no_hidden_card():
    env = rl.env()
    env.reset(seed=1)
    game, before = env._game, env.observe("player_1")
    game.hands[0], game.draw_pile[:5] = game.draw_pile[:5], game.hands[0]
    game.stocks[1][:-1] = game.stocks[1][-2::-1]
    np.testing.assert_equal(env.observe("player_1"), before)
    hand = env.observe("player_0")["observation"][:13] * 5
    assert hand.round().tolist() == [game.hands[0].count(card) for card in range(13)]


def test_mistakes_are_named_and_change_nothing(capsys):
    with pytest.raises(RulesError, match='Did you mean "classic"'):
        rl.env("clasic")
    env = rl.env(render_mode="ansi")
    env.reset(seed=1)
    table = env.render()
    with pytest.raises(IllegalMove, match="action_mask"):
        env.step(env.last()[0]["action_mask"].argmin())
    assert env.render() == table
    assert "(30 left)" in table
    rl.env(render_mode="human").reset(seed=1)
    assert capsys.readouterr().out.strip() == table


@pytest.mark.slow
def test_the_example_learns_to_beat_random(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/reinforcement-learning.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(code)
    runpy.run_path("train.py")

    def wins(bot):
        tables = [[bot, random_bot.choose], [random_bot.choose, bot]]
        games = [(seat, f"test {deal}") for deal in range(40) for seat in (0, 1)]
        return sum(play_game(tables[at], "short", seed=seed).winners == (at,) for at, seed in games)

    untrained, trained = wins(rl.as_bot(first_action)), wins(runpy.run_path("learner.py")["choose"])
    assert trained >= 50
    assert trained > untrained
