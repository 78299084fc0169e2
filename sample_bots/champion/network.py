"""The small neural network that values positions, and its file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from sample_bots.champion.cards import Array

# Inputs and weights are whole multiples of these fractions. Every sum is then exact in 64 bits,
# so the order in which a machine adds them up cannot change a move.
_INPUT_STEPS, _WEIGHT_STEPS = 256, 4096
# NumPy spreads larger products over threads, which only slows a bot on a busy machine.
_ROWS_AT_ONCE = 16


class Network:
    """Layers with a ReLU between them. Each is a matrix whose last row is the bias."""

    def __init__(self, layers: Sequence[Array]) -> None:
        self.layers = [
            np.rint(layer.astype(float) * _WEIGHT_STEPS) / _WEIGHT_STEPS for layer in layers
        ]

    def __call__(self, rows: Array) -> Array:
        """The value of each row: how many stock cards I will gain on my rivals from there on."""
        count, width = rows.shape
        signal = np.zeros((count + -count % _ROWS_AT_ONCE, width))
        signal[:count] = np.rint(rows * _INPUT_STEPS) / _INPUT_STEPS
        signal = signal.reshape(-1, _ROWS_AT_ONCE, width)
        for layer in self.layers[:-1]:
            signal = np.maximum(signal @ layer[:-1] + layer[-1], 0)
        values: Array = signal @ self.layers[-1][:-1] + self.layers[-1][-1]
        return values.ravel()[:count]

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls([file[name] / _WEIGHT_STEPS for name in file.files])

    def save(self, path: Path) -> None:
        np.savez_compressed(
            path, *((layer * _WEIGHT_STEPS).astype(np.int32) for layer in self.layers)
        )
