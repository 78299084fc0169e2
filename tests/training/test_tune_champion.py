import numpy as np
import pytest
from click.testing import CliRunner

from arena.engine import champion
from arena.engine.champion import Network
from benchmarks import strength
from training import tune_champion


@pytest.mark.slow
def test_the_trainer_learns_values_that_lie_two_steps_away():
    dice = np.random.default_rng(0)
    # The first step earns nothing and leads to the second, which earns the first feature.
    first, second = np.array([[1, 1, 0], [-1, 1, 0]]), np.array([[1, 0, 1], [-1, 0, 1]])
    examples = tune_champion.Examples(
        rows=np.array([first, second]),
        next_rows=np.array([second, second]),
        rewards=np.array([[0, 0], [1, -1]]),
        discounts=np.array([[0.5, 0.5], [0, 0]]),
        weights=np.ones(2),
    )
    trainer = tune_champion.Trainer([dice.normal(0, 0.3, size) for size in [(4, 16), (17, 1)]], 0)
    trainer.train([examples] * 2000, 0.002, dice)
    values = Network(trainer.average)(np.vstack([first, second]))
    assert values == pytest.approx([0.5, -0.5, 1, -1], abs=0.05)


def test_tuning_goes_on_from_its_folder_and_writes_weights_of_the_champions_shape(tmp_path):
    for _ in range(2):
        arguments = ["stacks", str(tmp_path), "--rounds", "1", "--pairs", "5"]
        assert CliRunner().invoke(tune_champion.main, arguments).exit_code == 0
    assert (tmp_path / "stacks.0001.npz").exists()
    new, old = (Network.load(folder / "stacks.npz") for folder in (tmp_path, champion.WEIGHTS))
    assert [layer.shape for layer in new.layers] == [layer.shape for layer in old.layers]


def test_equal_bots_score_their_share_in_the_strength_table():
    result = CliRunner().invoke(strength.main, "--match greedy greedy junior-1 4 7")
    row = [cell.strip() for cell in result.stdout.splitlines()[-1].split("|")]
    assert row[1:8] == ["greedy", "greedy", "junior-1", "4", "8", "25.0%", "7.1% to 59.1%"]
