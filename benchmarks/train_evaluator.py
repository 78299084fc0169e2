"""Trains the evaluator from nothing, by self-play: python -m benchmarks.train_evaluator --help

Each round plays a batch of games, and fits the network to λ-returns from recent rounds. The luck
of every card, and the cost of every move that was made only to explore, are taken out of the
returns, so that far fewer games are needed. Each style has a network of its own.
"""

import gc
import random
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor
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
from arena.analysis.lines import Outlook, Rated, rate
from arena.analysis.luck import outcomes, surprise
from arena.analysis.positions import Array
from arena.analysis.reveals import WatchedGame
from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game, Rules, RulesError, custom_rules
from arena.rules.notation import to_token
from arena.sdk import View
from sample_bots.champion.search import Position, endings, explore, moves_to, plain_ending
from sample_bots.champion.strategy import Effort

ROUNDS = {"discard-one": 1000, "discard-all": 70, "stacks": 80}
HIDDEN = (128, 32)
EFFORT = Effort(positions=60, finalists=2)  # less than in earnest, for more games a minute
MARGIN = 0.3  # stock cards: plays that are further behind with a plain discard get no second look
WHIMS = (0.015, 0.03, 0.03, 0.06, 0.25)  # a seat's noise on the scores of its lines, in stock cards
MOST_TURNS = 200
LAMBDA = 0.6  # for each line
BATCH, RATE = 512, 0.001
DECAY = 20  # over the number of rounds in memory, since fewer games are sooner learned by heart
REVISIONS = 5  # how many rounds are studied after each new one
AHEAD = 5  # how many rounds are being played while the trainer studies


class Choice(NamedTuple):
    row: Array  # where the line led, as its seat saw it
    seat: int
    regret: Array  # from that seat on: the chances with the best line, less those with this one


class Practice:
    """One game of self-play."""

    def __init__(self, rules: Rules, dice: np.random.Generator) -> None:
        self.key, self.whims = dice.bytes(16), dice.choice(WHIMS, rules.players)
        self.game, self.moves = Game(rules, self.key), list[str]()
        self.choices: dict[int, Choice] = {}  # by how many moves had been made at the line's end

    def view(self) -> View:
        return Transcript(self.game, "").move_request(0, 0, copy=False)


def search(evaluator: Evaluator, outlooks: Sequence[Outlook], weights: Array) -> list[Rated]:
    """The lines worth a look. None are left if the rules demand more plays than `EFFORT` allows."""
    whole_hand = outlooks[0].view.rules.style == "discard-all"
    found = [explore(outlook.view, EFFORT.positions) for outlook in outlooks]
    firsts = [
        [*lines, *(plain_ending(each, whole_hand) for each in resting)] for lines, resting in found
    ]
    finals: list[list[Position]] = []
    rated = rate(evaluator, outlooks, firsts)
    for (lines, resting), tried, weight in zip(found, rated, weights, strict=True):
        finals.append([])
        behind = tried.scores.max(initial=-np.inf) - tried.scores
        order = np.argsort(behind, kind="stable").tolist()
        ends = [n for n in order if n >= len(lines) and behind[n] < MARGIN * weight]
        for number in ends[: EFFORT.finalists]:
            finals[-1] += endings(resting[number - len(lines)], whole_hand)
        finals[-1] += [lines[n] for n in order if n < len(lines)][:3]
    return rate(evaluator, outlooks, finals)


def play(
    evaluator: Evaluator, rules: Rules, count: int, dice: np.random.Generator
) -> list[Practice]:
    """Plays the games side by side, so that each call of the network serves them all."""
    games = [Practice(rules, dice) for _ in range(count)]
    while going := [each for each in games if each.game.outcome is None]:
        outlooks = [Outlook(each.view()) for each in going]
        sizes = np.array([[*map(len, each.game.stocks)] for each in going])
        weights = card_weight(sizes).ravel()
        found = search(evaluator, outlooks, weights)
        for each, outlook, rated, weight in zip(going, outlooks, found, weights, strict=True):
            view = outlook.view
            moves = view.legal_moves[:1]
            if rated.positions:
                whim = each.whims[view.seat] * weight
                pick = int((rated.scores + dice.gumbel(0, whim, len(rated.scores))).argmax())
                moves = moves_to(rated.positions[pick], view)
                regret = rated.chances[rated.best] - rated.chances[pick]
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
    rows, revealing = list[list[int]](), list[int]()
    reveals, seen, seen_at = [], [], []
    rewards: list[Array] = []
    traces: list[float] = []
    last, nothing = [], np.zeros(rules.players)
    for each in games:
        watched = WatchedGame(rules, each.key, ())
        for number, moment in watched.moments(" ".join(each.moves), every=False):
            if choice := each.choices.get(number):
                rewards[-1] = np.roll(choice.regret, choice.seat)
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
        self._steps, self.decay = 0, 0.0

    def evaluator(self) -> Evaluator:
        return Evaluator(self._unscaled(self._average))

    def _unscaled(self, layers: Sequence[Array]) -> list[Array]:
        """`layers` for inputs as they come. They are learned for centred and scaled ones."""
        weights = layers[0][:-1] * self._scale[:, None]
        return [np.vstack([weights, layers[0][-1] - self._mean @ weights]), *layers[1:]]

    def study(self, rounds: Sequence[Lessons], speed: float, dice: np.random.Generator) -> float:
        """One pass over `rounds`. A batch draws on them all, as each has rules of its own.

        Returns the error that the first round had before, roughly in stock cards.
        """
        goals = [self._goals(lessons) for lessons in rounds]
        steps = max(1, sum(len(lessons.links) for lessons in rounds) // BATCH)
        orders = [np.array_split(dice.permutation(len(each.links)), steps) for each in rounds]
        for batches in zip(*orders, strict=True):
            inputs = [each.inputs[batch] for each, batch in zip(rounds, batches, strict=True)]
            flat = np.concatenate([each.reshape(-1, each.shape[2]) for each in inputs])
            signals, errors, start = _signals(self._unscaled(self._layers), flat), [], 0
            for lessons, (targets, weights, _), batch in zip(rounds, goals, batches, strict=True):
                pairs, sizes = lessons.inputs.shape[1], lessons.sizes[batch]
                outputs = signals[-1][start : (start := start + len(batch) * pairs)]
                odds = chances(by_seat(outputs.reshape(-1, pairs, 2)) - sizes, sizes)
                error = (odds - targets[batch]) * weights[batch]
                both = np.dstack([error, np.roll(error, -1, axis=1)])
                errors.append(both[:, :pairs].reshape(-1, 2))
            self._step(signals[:-1], np.concatenate(errors, dtype=np.float32) / BATCH, speed)
        return float(np.sqrt(np.square(goals[0][2]).mean()))

    def _goals(self, lessons: Lessons) -> tuple[Array, Array, Array]:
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
        open_ended = 1.08 - (odds * odds).sum(axis=1, keepdims=True)
        weights = 1 / (np.maximum(card_weight(sizes), 0.3) * open_ended)
        return targets[lessons.links], weights[lessons.links], 2.5 * errors * weights

    def _step(self, signals: Sequence[Array], error: Array, speed: float) -> None:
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
            layer -= speed * (self._slopes[number] / spread + self.decay * layer) + 1e-15
            self._average[number] += max(0.003, 3 / (self._steps + 2)) * (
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
    """Four rounds in five are of two seats and the preset's deck. The fifth is of anything."""
    preset, ranges = TRAINED[style]
    if number < 8:
        return custom_rules(preset, preset, stock=10, max_turns=MOST_TURNS)
    if number % 5 < 4:
        stock = dice.randint(*ranges["stock"]) if number % 5 == 2 else PRESETS[preset].stock
        return custom_rules(preset, preset, stock=stock, max_turns=MOST_TURNS)
    while True:
        settings = {name: dice.randint(*limits) for name, limits in ranges.items()}
        players = (4, 6, 2, 3, 5, 4)[number // 5 % 6]
        try:
            return custom_rules(preset, preset, players=players, max_turns=MOST_TURNS, **settings)
        except RulesError:
            continue  # too few cards for so many seats


def play_round(evaluator: Evaluator, rules: Rules, seed: Sequence[int]) -> Lessons:
    # The first rounds are short, because the least training does much for the play.
    count = max(6, min(3600, 600 + 200 * seed[1]) // (rules.stock * rules.players**2))
    games = play(evaluator, rules, count, np.random.default_rng(seed))
    return lessons_from(evaluator, rules, games)


def train(style: str, rounds: int, seed: int, path: Path, pool: ProcessPoolExecutor) -> None:
    dice, picks = np.random.default_rng(seed), random.Random(seed)
    tables = [pick_rules(style, n, random.Random(f"{seed} {n}")) for n in range(rounds)]
    dealt = next(WatchedGame(tables[0], b"", ()).moments("", every=True))[1].row
    features = len(inputs_of(tables[0], np.array([dealt]))[0])
    # At first only the stocks' sizes count.
    evaluator, trainer = Evaluator([np.zeros((features + 1, 1)), np.zeros((2, 2))]), None
    memory, playing = list[Lessons](), deque[Future[Lessons]]()
    recent: list[list[Array]] = []
    for number in range(rounds):
        for later in range(number + len(playing), min(number + AHEAD + 1, 2 * number + 2, rounds)):
            playing.append(pool.submit(play_round, evaluator, tables[later], (seed, later)))
        memory.append(playing.popleft().result())
        del memory[: -max(3, number * 2 // 3)]  # the oldest games were played worst
        trainer = trainer or Trainer(memory[0].inputs, dice)
        speed = RATE / (1 + number / 60) ** 0.5
        trainer.decay = DECAY / (len(memory) + 2)
        error = trainer.study([memory[-1], *picks.choices(memory, k=REVISIONS - 1)], speed, dice)
        click.echo(f"{style}: round {number + 1}, error {error:.3f}", err=True)
        evaluator = trainer.evaluator()
        # The weights wander from round to round, so the mean of the last tenth does better.
        recent = [*recent, evaluator.layers][-(number // 10 + 1) :]
        mean = [np.mean(each, axis=0, dtype=float) for each in zip(*recent, strict=True)]
        Evaluator(mean).save(path)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--style", "styles", type=click.Choice([*ROUNDS]), multiple=True, help="Or all.")
@click.option("--rounds", type=click.IntRange(1), help="In place of each style's own number.")
@click.option("--seed", default=1, show_default=True)
def main(folder: Path, styles: tuple[str, ...], rounds: int | None, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(AHEAD, initializer=gc.disable) as pool:  # the games make no cycles
        for style in styles or ROUNDS:
            train(style, rounds or ROUNDS[style], seed, folder / f"{style}.npz", pool)


if __name__ == "__main__":
    main()
