from collections import Counter
from functools import cache

import msgspec
import pytest

from arena.analysis.mistakes import KINDS, mistakes_of
from arena.engine.judge import Judge, best_line
from arena.rules import PRESETS, WILD, Game, Play, custom_rules
from arena.rules.notation import replay, to_token
from arena.sdk import deal
from benchmarks.planted import PLANTED
from benchmarks.recording import record
from sample_bots import greedy, master, planner, random_bot
from tests.support.views import staged, view_of

SHORT = PRESETS["short"]


class RememberingJudge(Judge):
    """This judge works out each of its answers only once."""

    def __init__(self, view):
        super().__init__(view)
        self.contenders, self._chances = cache(super().contenders), {}

    def look_ahead(self, line):
        key = line.position, line.chance
        if key not in self._chances:
            self._chances[key] = super().look_ahead(line)
        return self._chances[key]


@pytest.fixture
def judged_once(monkeypatch):
    """This fixture lets the review reuse what the master found in the same position in play."""
    judges = {}

    def judge_of(view):
        key = msgspec.json.encode(msgspec.structs.replace(view, history=[]))
        if key not in judges:
            judges[key] = RememberingJudge(view)
        return judges[key]

    monkeypatch.setattr("arena.analysis.mistakes.Judge", judge_of)
    monkeypatch.setattr("arena.engine.judge.Judge", judge_of)


@pytest.mark.usefixtures("judged_once")
@pytest.mark.slow
def test_a_planted_fault_is_its_bots_costliest_kind(monkeypatch):
    """Every faulty bot moves from each position of the master's games, so they share its search."""
    costs = {kind: Counter() for kind in PLANTED}

    def master_beside_the_faulty_bots(view):
        best = master.choose(view)
        for kind, bot in PLANTED.items():
            if (line := bot(view)) != best:
                with monkeypatch.context() as patch:
                    patch.setattr("arena.analysis.mistakes.Game", lambda *_, **__: deal(view, 0))
                    for mistake in mistakes_of(0, SHORT, b"", " ".join(map(to_token, line))):
                        costs[kind][mistake.kind] += mistake.cost
        return best

    for seed in range(3):
        record([master_beside_the_faulty_bots, planner.choose], SHORT, seed)
    assert [max(own, key=own.get, default=None) for own in costs.values()] == [*PLANTED]


@pytest.mark.usefixtures("judged_once")
@pytest.mark.slow
def test_the_master_makes_no_mistake_and_its_rival_does():
    game = record([master.choose, greedy.choose], custom_rules("tiny", "short", stock=5), 0)
    own, rivals = (mistakes_of(seat, *game[:3]) for seat in (0, 1))
    assert rivals and not own


@pytest.mark.parametrize("preset", ["short", "junior-1", "junior-2"])
@pytest.mark.slow
def test_a_better_line_is_legal_at_its_step_and_is_not_what_was_played(preset):
    rules = custom_rules(preset, preset, players=3, stock=5)
    bots = [random_bot.choose, lambda view: 0 if view.step < 10 else None, greedy.choose]
    _, key, moves, _ = record(bots, rules, 1)
    found = mistakes_of(0, rules, key, moves)
    assert found and "f" in moves.split()
    game, played = Game(rules, key), [token for token in moves.split() if token != "f"]
    games = {each.step: each for each in [game.copy(), *(game.copy() for _ in replay(game, moves))]}
    for step, kind, cost, better in found:
        then = games[step].copy()
        assert then.seat == 0 and kind in KINDS and 0 < cost <= 1
        assert [*map(to_token, better)] != played[step : step + len(better)]
        for move in better:
            then.apply(move)


def test_a_verdict_does_not_depend_on_cards_that_the_seat_could_not_see(monkeypatch):
    game = staged(hand=[WILD, 2, 7, 9, 9], stock=[8] * 5 + [3], needs=[1, 1, 1, 1], preset="short",
                  rival_stock=[4, 5, 6, 10, 11, 12])  # fmt: skip
    verdicts = []
    for seed in range(3):
        twin = deal(view_of(game), seed)
        monkeypatch.setattr("arena.analysis.mistakes.Game", lambda *_, twin=twin, **__: twin)
        verdicts.append(mistakes_of(0, SHORT, b"", "x2:0"))
    assert verdicts[0] and verdicts == [verdicts[0]] * 3


@pytest.mark.parametrize(
    ("kind", "position", "moves"),
    [
        (
            "risky_stock",  # it leaves the pile at the rival's last card
            {"hand": [1, 11, 11, 12, 12], "stock": [9, 9, 9, 2], "rival_stock": [3]},
            "h1:0 s2:0",
        ),
        (
            "overspent_wild",  # a numbered card would have reached the stock card too
            {"hand": [WILD, 1, 9, 9, 10], "stock": [9, 9, 9, 2]},
            "h0:0 s2:0",
        ),
        ("wasted_wild", {"hand": [WILD, 5, 9, 9, 10], "stock": [9, 9, 9, 7]}, "h0:0 x9:0"),
        (
            "late_stock",
            {"hand": [1, 2, 3, 4, 9], "stock": [9, 9, 9, 1]},
            "h1:1 h2:1 h3:1 h4:1 s1:0",
        ),
        (
            "fed_next_seat",  # the stock play was not what fed it
            {"hand": [1, 2, 9, 9, 10], "stock": [9, 9, 9, 1], "rival_stock": [3]},
            "h1:1 h2:1 s1:0",
        ),
    ],
)
def test_a_mistake_is_named_for_what_the_better_line_does_otherwise(
    kind, position, moves, monkeypatch
):
    game = staged(needs=[1, 1, 1, 1], preset="short", **{"rival_stock": [12] * 4} | position)
    monkeypatch.setattr("arena.analysis.mistakes.Game", lambda *_, **__: game)
    assert mistakes_of(0, SHORT, b"", moves)[0].kind == kind


def test_the_hint_finds_a_win_through_wilds_and_buried_cards():
    discards = [[9, 6, 3], [10, 7], [8], [2]]
    game = staged(hand=[WILD] * 4 + [9], stock=[12], needs=[1, 1, 1, 1], discards=discards)
    for move in best_line(view_of(game)):
        game.apply(move)
    assert game.outcome.winners == (0,)


def test_the_hint_builds_past_the_card_that_would_lose_the_game():
    game = staged(hand=[WILD, 6, 9, 9, 10], stock=[11, 11], needs=[1, 1, 1, 5], rival_stock=[5])
    assert Play("hand", WILD, 3) in best_line(view_of(game))


def test_nothing_is_claimed_of_an_unsupported_variant():
    rules, key, moves, _ = record([random_bot.choose] * 2, custom_rules("odd", "short", hand=7), 0)
    assert mistakes_of(0, rules, key, moves) == []
    assert best_line(view_of(Game(rules, key))) == ()
