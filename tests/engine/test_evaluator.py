import hashlib

import numpy as np
import pytest
from click.testing import CliRunner

from arena.analysis import VERSION, luck
from arena.analysis.luck import WatchedGame
from arena.engine import evaluator
from arena.engine.evaluator import TRAINED, WEIGHT_STEPS, Evaluator, unsupported_reason
from arena.rules import PRESETS, custom_rules
from benchmarks.planted import hoarder
from benchmarks.recording import record
from sample_bots import greedy
from training import train_evaluator


@pytest.mark.parametrize("preset", PRESETS)
def test_it_knows_every_preset_at_every_size_of_table(preset):
    assert not any(
        unsupported_reason(custom_rules("any", preset, players=seats)) for seats in range(2, 7)
    )


@pytest.mark.parametrize(
    ("setting", "value"),
    [("top", 13), ("hand", 6), ("must_play", True), ("wilds", 0), ("stock", 31), ("max_turns", 50)],
)
def test_an_unsupported_variant_is_told_which_setting_is_the_cause(setting, value):
    rules = custom_rules("odd", "classic", **{setting: value})
    assert unsupported_reason(rules).startswith(f"{setting} is {str(value).lower()}, ")


@pytest.mark.parametrize("style", TRAINED)
def test_every_sum_is_exact_so_its_order_cannot_matter(style):
    rules = PRESETS[TRAINED[style][0]]
    _, key, moves, _ = record([hoarder, greedy.choose], rules, 0)
    rows = [moment.row for _, moment in WatchedGame(rules, key, ()).moments(moves, every=True)]
    inputs, _ = evaluator.inputs_of(rules, np.array(rows))
    assert 0 <= inputs.min() <= inputs.max() <= 64
    bounds, steps = np.full(len(inputs), 64.0), 1
    for layer in evaluator.trained(style).layers:
        # No signal is negative, so a partial sum lies between the negative and the positive terms'.
        low, bounds = (np.append(bounds, 1) @ part(layer, 0) for part in (np.minimum, np.maximum))
        steps *= WEIGHT_STEPS
        # A partial sum over the differences of two inputs lies within the width of that range.
        assert (bounds - low).max() * steps < 2 ** (np.finfo(layer.dtype).nmant + 1)


@pytest.mark.parametrize("seats", [2, 5])
@pytest.mark.parametrize("style", TRAINED)
def test_alternatives_get_exactly_the_leads_that_their_whole_rows_get(style, seats):
    rules, network = custom_rules("any", TRAINED[style][0], players=seats), evaluator.trained(style)
    _, key, moves, _ = record([greedy.choose] * seats, rules, 0)
    moments = WatchedGame(rules, key, ()).moments(moves, every=False)
    reveals = [reveal for _, moment in moments for reveal in moment.reveals][:60]
    rows, columns, values, *_ = map(np.array, zip(*reveals, strict=True))
    whole = rows[:, None].repeat(values.shape[1], axis=1)
    whole[np.arange(len(rows)), :, columns] = values
    expected = network.leads(rules, whole.reshape(-1, rows.shape[1]))
    leads = network.alternative_leads(rules, rows, columns, values)
    assert leads.reshape(expected.shape).tolist() == expected.tolist()


def test_the_figures_are_those_of_this_version():
    """If this fails after a release, raise VERSION: published folders hold the old figures."""
    figures = []
    for preset, _ in TRAINED.values():
        for seats in (2, 3):
            game = record([greedy.choose] * seats, custom_rules("any", preset, players=seats), 0)
            figures.append(luck.chart(*game[:3]))
    digest = hashlib.sha256(repr(figures).encode()).hexdigest()[:16]
    assert (VERSION, digest) == (3, "d7d48c04fb1d35de")


@pytest.mark.slow
def test_training_from_nothing_writes_weights_of_the_shipped_shape(tmp_path):
    arguments = [str(tmp_path), "--style", "stacks", "--rounds", "1"]
    assert CliRunner().invoke(train_evaluator.main, arguments).exit_code == 0
    new, old = Evaluator.load(tmp_path / "stacks.npz"), evaluator.trained("stacks")
    assert [layer.shape for layer in new.layers] == [layer.shape for layer in old.layers]


@pytest.mark.slow
def test_training_goes_on_from_a_saved_round(tmp_path):
    (old := evaluator.trained("stacks")).save(tmp_path / "stacks.npz")
    arguments = [str(tmp_path), "--style", "stacks", "--done", "4", "--rounds", "5"]
    assert CliRunner().invoke(train_evaluator.main, arguments).exit_code == 0
    new = Evaluator.load(tmp_path / "stacks.npz")
    for after, before in zip(new.layers, old.layers, strict=True):
        assert 0 < np.linalg.norm(after - before) < 0.2 * np.linalg.norm(before)


@pytest.mark.parametrize("seats", [2, 3])
@pytest.mark.slow
def test_self_play_teaches_the_shipped_network_what_it_already_knows(seats):
    rules, network = custom_rules("any", "short", players=seats), evaluator.trained("discard-one")
    examples = train_evaluator.play_round(network, rules, (0, 0))
    signal = examples.inputs
    for layer in network.layers:
        signal = np.maximum(signal, 0) @ layer[:-1] + layer[-1]
    odds = evaluator.chances(evaluator.by_seat(signal) - examples.sizes, examples.sizes)
    assert np.square(odds - examples.targets).mean() < 0.15 * examples.targets.var()
