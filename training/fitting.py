"""Fits the evaluator's network to the examples that train_evaluator.py collects."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arena.engine.evaluator import Evaluator, by_seat, chances
from arena.engine.layout import Array

HIDDEN = (192, 32)
BATCH = 4096  # pairs of seats
MIXED = 8  # how many rounds a batch draws on, as each has rules of its own


class Examples(NamedTuple):
    """A round's positions, both with all cards known and as a seat saw them after its line."""

    inputs: Array  # by position, pair and feature
    sizes: Array  # by position and seat, from the one to play
    targets: Array  # likewise: the λ-returns
    weights: Array  # by position: they make an error count in stock cards


class _Layer:
    """A layer that learns by SOAP (Vyas et al., 2024), which is Adam on the gradients' main axes.

    That suits inputs that are much alike: two discards differ only in a few small features.
    """

    def __init__(self, weights: Array) -> None:
        self.weights, self.average, self._steps = weights, weights.copy(), 0
        self._momentum, self._squares = np.zeros_like(weights), np.zeros_like(weights)
        self._left, self._right = (np.eye(size, dtype=np.float32) for size in weights.shape)
        self._moments = [0 * self._left, 0 * self._right]

    def step(self, gradient: Array, learning_rate: float, decay: float) -> None:
        if self._steps % 4 == 0:
            for moment, side in zip(self._moments, (gradient, gradient.T), strict=True):
                moment += 0.02 * (side @ side.T - moment)
        if self._steps % (4 if self._steps < 100 else 100) == 0:
            momentum = self._left @ self._momentum @ self._right.T
            self._left, self._right = (np.linalg.eigh(each)[1] for each in self._moments)
            self._momentum = self._left.T @ momentum @ self._right
        self._steps += 1
        # The tiny constants keep out subnormal numbers, which are very slow.
        gradient = self._left.T @ gradient @ self._right + 1e-12
        self._momentum += 0.1 * (gradient - self._momentum)
        self._squares += 0.02 * (gradient * gradient - self._squares)
        spread = np.sqrt(self._squares / (1 - 0.98**self._steps)) + 1e-7
        change = self._left @ (self._momentum / spread) @ self._right.T
        self.weights -= learning_rate * (change + decay * self.weights) + 1e-15
        self.average += max(0.004, 10 / (self._steps + 9)) * (self.weights - self.average)


class Trainer:
    """A trainer that lowers the cross-entropy, and averages the weights over recent steps.

    It learns on inputs that are centred and scaled like `sample`. `start` gives the first weights.
    """

    def __init__(self, sample: Array, rng: np.random.Generator, start: Evaluator | None) -> None:
        sample = sample.reshape(-1, sample.shape[-1]).astype(np.float32)
        self._mean, self._scale = sample.mean(axis=0), 0.5 / np.maximum(sample.std(axis=0), 0.5)
        sizes = pairwise([sample.shape[1], *HIDDEN, 2])
        layers = [rng.normal(0, n**-0.5, (n + 1, m)).astype(np.float32) for n, m in sizes]
        layers[-1] *= 0.1
        if start:
            layers = [layer.astype(np.float32) for layer in start.layers]
            layers[0][-1] += self._mean @ layers[0][:-1]
            layers[0][:-1] /= self._scale[:, None]
        self._layers, self._dice = [*map(_Layer, layers)], rng

    def evaluator(self) -> Evaluator:
        """Return an evaluator with the averaged weights."""
        return Evaluator(self._unscaled([layer.average for layer in self._layers]))

    def _unscaled(self, layers: Sequence[Array]) -> list[Array]:
        """Return `layers`, which expect centred and scaled inputs, adapted to raw ones."""
        weights = layers[0][:-1] * self._scale[:, None]
        return [np.vstack([weights, layers[0][-1] - self._mean @ weights]), *layers[1:]]

    def train_step(self, rounds: Sequence[Examples], learning_rate: float, decay: float) -> float:
        """Learn from one batch, and return its error before that, roughly in stock cards."""
        parts = []
        for number in self._dice.integers(len(rounds), size=MIXED):
            count, pairs, _ = rounds[number].inputs.shape
            picks = self._dice.integers(count, size=BATCH // MIXED // pairs)
            parts.append(Examples(*(column[picks] for column in rounds[number])))
        layers = self._unscaled([layer.weights for layer in self._layers])
        inputs = [part.inputs.reshape(-1, part.inputs.shape[2]) for part in parts]
        signals = [np.concatenate(inputs, dtype=np.float32)]
        for layer in layers:
            signal = signals[-1] @ layer[:-1]
            signal += layer[-1]
            signals.append(signal if layer is layers[-1] else np.maximum(signal, 0, out=signal))
        outputs = np.split(signals.pop(), np.cumsum([*map(len, inputs)])[:-1])
        error = np.concatenate([*map(_errors, parts, outputs)], dtype=np.float32)
        size = 2.5 * float(np.sqrt(np.square(error).mean()))
        error /= BATCH
        for number, signal in reversed([*enumerate(signals)]):
            gradient, total = signal.T @ error, error.sum(axis=0)
            if number:
                error = error @ layers[number][:-1].T
                error *= signal > 0
            else:
                gradient = (gradient - np.outer(self._mean, total)) * self._scale[:, None]
            self._layers[number].step(np.vstack([gradient, total]) + 1e-12, learning_rate, decay)
        return size


def _errors(examples: Examples, outputs: Array) -> Array:
    """Return the gradient of the loss for each of the network's `outputs`."""
    pairs, sizes = examples.inputs.shape[1], examples.sizes
    odds = chances(by_seat(outputs.reshape(-1, pairs, 2)) - sizes, sizes)
    error = (odds - examples.targets) * examples.weights
    return np.dstack([error, np.roll(error, -1, axis=1)])[:, :pairs].reshape(-1, 2)
