"""Trains the evaluator from nothing, by self-play: python -m benchmarks.train_evaluator --help

Each round plays a batch of games, and fits the network to λ-returns from recent rounds. The luck
of every card, and the cost of every move that was made only to explore, are taken out of the
returns, so that a few thousand games are enough. Each later style starts from an earlier one.
"""

import random
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from arena.analysis.evaluator import (
    TRAINED,
    Evaluator,
    by_seat,
    card_weight,
    chances,
    inputs_of,
    stock_sizes,
)
from arena.analysis.lines import Outlook, search
from arena.analysis.luck import outcomes, surprise
from arena.analysis.positions import Array
from arena.analysis.reveals import WatchedGame
from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game, Rules, RulesError, custom_rules
from arena.rules.notation import to_token
from arena.sdk import View
from sample_bots.champion.search import moves_to
from sample_bots.champion.strategy import Effort

ROUNDS = {"discard-one": 300, "discard-all": 60, "stacks": 60}
HIDDEN = (128, 32)
EFFORT = Effort(positions=60, finalists=3)  # less than in earnest, for more games a minute
WHIMS = (0.02, 0.04, 0.06, 0.25)  # a seat's noise on the scores of its lines, in stock cards
MOST_TURNS = 200
LAMBDA = 0.7  # for each line
BATCH, RATE, DECAY = 512, 0.001, 0.05
REVISIONS = 8  # how many rounds are studied after each new one


class Choice(NamedTuple):
    row: Array  # where the line led, as its seat saw it
    seat: int
    regret: Array  # by seat: the chances with the best line, less those with this one


class Practice:
    """One game of self-play."""

    def __init__(self, rules: Rules, dice: np.random.Generator) -> None:
        self.key, self.whims = dice.bytes(16), dice.choice(WHIMS, rules.players)
        self.game, self.moves = Game(rules, self.key), list[str]()
        self.choices: dict[int, Choice] = {}  # by how many moves had been made at the line's end

    def view(self) -> View:
        return Transcript(self.game, "").move_request(0, 0, copy=False)


def play(
    evaluator: Evaluator, rules: Rules, count: int, dice: np.random.Generator
) -> list[Practice]:
    """Plays the games side by side, so that each call of the network serves them all."""
    games = [Practice(rules, dice) for _ in range(count)]
    while going := [each for each in games if each.game.outcome is None]:
        outlooks = [Outlook(each.view()) for each in going]
        found = search(evaluator, outlooks, EFFORT)
        for each, outlook, rated in zip(going, outlooks, found, strict=True):
            view = outlook.view
            moves = view.legal_moves[:1]
            if rated.positions:
                whim = each.whims[view.seat] * 1.8 / np.sqrt(2 * view.players[0].stock_size + 2)
                pick = (rated.scores + dice.gumbel(0, whim, len(rated.scores))).argmax()
                moves = moves_to(rated.positions[pick], view)
                regret = np.roll(rated.chances[rated.best] - rated.chances[pick], view.seat)
                choice = Choice(rated.rows[pick].copy(), view.seat, regret)
                each.choices[view.step + len(moves)] = choice
            for move in moves:
                each.game.apply(move)
                each.moves.append(to_token(move))
    return games


class Lessons(NamedTuple):
    """A round's positions: first a chain through its games, then the same as a seat saw them."""

    inputs: Array  # by position, pair and feature
    sizes: Array  # by position and seat, from the one to play
    places: Array  # by link of the chain and seat: where `sizes` has that seat
    rewards: Array  # by link and seat: the result if the game ends, less the luck, plus the regret
    goes_on: Array  # by link: whether the next one is of the same game
    traces: Array  # by link: its λ
    links: Array  # by position: the link whose return it is to predict


def lessons_from(evaluator: Evaluator, rules: Rules, games: Sequence[Practice]) -> Lessons:
    rows, reveals, revealing, seen, seen_at = [], [], [], [], []
    rewards: list[Array] = []
    traces: list[float] = []
    last, nothing = [], np.zeros(rules.players)
    for each in games:
        watched = WatchedGame(rules, each.key, ())
        for number, moment in watched.moments(" ".join(each.moves), every=False):
            if choice := each.choices.get(number):
                rewards[-1] = choice.regret
                seen.append(choice.row)
                seen_at.append(len(rows))
            revealing += range(len(rows), len(rows) + len(moment.reveals))
            reveals += moment.reveals
            rows += [*(reveal.row for reveal in moment.reveals), moment.row]
            rewards += [nothing] * (len(moment.reveals) + 1)
            traces += [1] * len(moment.reveals) + [LAMBDA]
        assert each.game.outcome is not None
        winners = each.game.outcome.winners
        rewards[-1] = np.isin(range(rules.players), winners) / len(winners)
        last.append(len(rows) - 1)
    possible, gains = outcomes(rules, reveals), np.array(rewards)
    odds = chances(evaluator.leads(rules, possible), stock_sizes(rules, possible))
    gains[revealing] -= surprise(odds, reveals)
    table = np.concatenate([np.array(rows), np.array(seen)])
    parts = [inputs_of(rules, part) for part in np.array_split(table, len(table) // 1024 + 1)]
    places = np.concatenate([places for _, places in parts])
    return Lessons(
        inputs=np.concatenate([np.ascontiguousarray(inputs.T) for inputs, _ in parts]),
        sizes=np.take_along_axis(stock_sizes(rules, table), places.argsort(axis=1), axis=1),
        places=places[: len(rows)],
        rewards=gains,
        goes_on=~np.isin(range(len(rows)), last)[:, None],
        traces=np.array(traces)[:, None],
        links=np.array([*range(len(rows)), *seen_at]),
    )


class Trainer:
    """Cross-entropy by AdamW. `_average` smooths the weights over the last few hundred steps."""

    def __init__(self, sample: Array, dice: np.random.Generator) -> None:
        sample = sample.reshape(-1, sample.shape[-1]).astype(np.float32)
        self._mean, self._scale = sample.mean(axis=0), 0.5 / np.maximum(sample.std(axis=0), 0.5)
        sizes = pairwise([sample.shape[1], *HIDDEN, 2])
        self._layers = [dice.normal(0, n**-0.5, (n + 1, m)).astype(np.float32) for n, m in sizes]
        self._layers[-1] *= 0.1
        self._average = [layer.copy() for layer in self._layers]
        self._slopes = [np.zeros_like(layer) for layer in self._layers]
        self._squares = [np.zeros_like(layer) for layer in self._layers]
        self._steps = 0

    def evaluator(self) -> Evaluator:
        return Evaluator(self._unscaled(self._average))

    def _unscaled(self, layers: Sequence[Array]) -> list[Array]:
        """`layers` for inputs as they come. They are learned for centred and scaled ones."""
        weights = layers[0][:-1] * self._scale[:, None]
        return [np.vstack([weights, layers[0][-1] - self._mean @ weights]), *layers[1:]]

    def study(self, rounds: Sequence[Lessons], rate: float, dice: np.random.Generator) -> None:
        """One pass over `rounds`. A batch draws on them all, as each has rules of its own."""
        goals = [self._goals(lessons) for lessons in rounds]
        steps = max(1, sum(len(lessons.links) for lessons in rounds) // BATCH)
        orders = [np.array_split(dice.permutation(len(each.links)), steps) for each in rounds]
        for batches in zip(*orders, strict=True):
            inputs = [each.inputs[batch] for each, batch in zip(rounds, batches, strict=True)]
            flat = np.concatenate([each.reshape(-1, each.shape[2]) for each in inputs])
            signals, errors, start = _signals(self._unscaled(self._layers), flat), [], 0
            for lessons, (targets, weights), batch in zip(rounds, goals, batches, strict=True):
                pairs, sizes = lessons.inputs.shape[1], lessons.sizes[batch]
                outputs = signals[-1][start : (start := start + len(batch) * pairs)]
                odds = chances(by_seat(outputs.reshape(-1, pairs, 2)) - sizes, sizes)
                error = (odds - targets[batch]) * weights[batch]
                both = np.dstack([error, np.roll(error, -1, axis=1)])
                errors.append(both[:, :pairs].reshape(-1, 2))
            self._step(signals[:-1], np.concatenate(errors, dtype=np.float32) / BATCH, rate)

    def _goals(self, lessons: Lessons) -> tuple[Array, Array]:
        """The λ-returns by today's network, and weights that make an error count in stock cards."""
        count, layers = len(lessons.places), self._unscaled(self._average)
        parts = np.array_split(lessons.inputs[:count], count // 512 + 1)
        outputs = [_signals(layers, part.reshape(-1, part.shape[2]))[-1] for part in parts]
        sizes = lessons.sizes[:count]
        odds = chances(by_seat(np.concatenate(outputs).reshape(count, -1, 2)) - sizes, sizes)
        values = np.take_along_axis(odds, lessons.places, axis=1)
        errors = lessons.rewards + lessons.goes_on * np.roll(values, -1, axis=0) - values
        traces = lessons.traces * lessons.goes_on
        for reach in 2 ** np.arange(7):
            errors = errors + traces * np.roll(errors, -reach, axis=0)
            traces = traces * np.roll(traces, -reach, axis=0)
        targets = np.take_along_axis(values + errors, lessons.places.argsort(axis=1), axis=1)
        open_ended = 1.15 - (odds * odds).sum(axis=1, keepdims=True)
        weights = 1 / (np.maximum(card_weight(sizes), 0.3) * open_ended)
        return targets[lessons.links], weights[lessons.links]

    def _step(self, signals: Sequence[Array], error: Array, rate: float) -> None:
        self._steps += 1
        for number in reversed(range(len(self._layers))):
            layer, signal, total = self._layers[number], signals[number], error.sum(axis=0)
            gradient = signal.T @ error
            if number:
                error = (error @ layer[:-1].T) * (signal > 0)
            else:
                gradient = (gradient - np.outer(self._mean, total)) * self._scale[:, None]
            # The tiny constants keep out subnormal numbers, which are very slow.
            gradient = np.vstack([gradient, total]) + 1e-12
            self._slopes[number] += 0.1 * (gradient - self._slopes[number])
            self._squares[number] += 0.01 * (gradient * gradient - self._squares[number])
            spread = np.sqrt(self._squares[number] / (1 - 0.99**self._steps)) + 1e-7
            layer -= rate * (self._slopes[number] / spread + DECAY * layer) + 1e-15
            self._average[number] += max(5 * rate, 1 / self._steps) * (
                layer - self._average[number]
            )


def _signals(layers: Sequence[Array], inputs: Array) -> list[Array]:
    """The input of each layer, and then the output."""
    signals = [inputs.astype(np.float32)]
    for layer in layers:
        signal = signals[-1] @ layer[:-1] + layer[-1]
        signals.append(signal if layer is layers[-1] else np.maximum(signal, 0))
    return signals


def pick_rules(style: str, number: int, dice: random.Random) -> Rules:
    """Two rounds in three are of two seats and the preset's deck. The third is of anything."""
    preset, ranges = TRAINED[style]
    if number % 3 < 2:
        stock = dice.randint(PRESETS[preset].stock // 2, PRESETS[preset].stock)
        stock = max(stock, PRESETS[preset].stock * (number % 3), 10)
        return custom_rules(preset, preset, stock=stock, max_turns=MOST_TURNS)
    while True:
        settings = {name: dice.randint(*limits) for name, limits in ranges.items()}
        players = (3, 4, 2, 6, 4, 5)[number // 3 % 6]
        try:
            return custom_rules(preset, preset, players=players, max_turns=MOST_TURNS, **settings)
        except RulesError:
            continue  # too few cards for so many seats


def train(style: str, rounds: int, seed: int, path: Path) -> None:
    dice, picks = np.random.default_rng(seed), random.Random(seed)
    rules = pick_rules(style, 0, picks)
    blank = next(WatchedGame(rules, b"", ()).moments("", every=True))[1].row
    features = len(inputs_of(rules, np.array([blank]))[0])
    evaluator, trainer = Evaluator([np.zeros((features + 1, 1)), np.zeros((2, 2))]), None
    memory: list[Lessons] = []
    for number in range(rounds):
        rules = pick_rules(style, number, picks)
        count = max(6, 3600 // (rules.stock * rules.players**2))
        memory.append(lessons_from(evaluator, rules, play(evaluator, rules, count, dice)))
        del memory[: -max(3, number // 2)]  # the oldest games were played worst
        trainer = trainer or Trainer(memory[0].inputs, dice)
        rate = RATE * min(1, 0.1 + 1.5 * (1 - number / rounds))
        for _ in range(REVISIONS // 4):
            trainer.study([picks.choice(memory[-4:]), *picks.choices(memory, k=3)], rate, dice)
        evaluator = trainer.evaluator()
        evaluator.save(path)
        click.echo(f"{style}: round {number + 1}, {time.process_time():.0f} s of CPU", err=True)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--style", "styles", type=click.Choice([*ROUNDS]), multiple=True, help="Or all.")
@click.option("--rounds", type=click.IntRange(1), help="In place of each style's own number.")
@click.option("--seed", default=1, show_default=True)
def main(folder: Path, styles: tuple[str, ...], rounds: int | None, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for style in styles or ROUNDS:
        train(style, rounds or ROUNDS[style], seed, folder / f"{style}.npz")


if __name__ == "__main__":
    main()
