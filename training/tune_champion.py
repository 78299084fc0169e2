"""Fit one of the champion's networks by self-play: python -m training.tune_champion --help

The network learns the change in a seat's lead, in stock cards, by temporal differences. The luck of
the cards drowns the difference between two decent plans, so each example is a pair: the chosen plan
and another, both played on to the seat's next decision with the same hidden cards.

The weights go to FOLDER/STYLE.npz after each round. A later run goes on from what is in FOLDER.
"""

import random
import time
from collections import ChainMap
from collections.abc import Hashable, Iterator, MutableMapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeAlias

import click
import numpy as np

from arena.engine.champion import Effort, Network, Options, rate_options
from arena.engine.layout import Array
from arena.engine.search import Position, moves_to
from arena.protocol.transcript import Transcript
from arena.rules import Game, Move, Rules, custom_rules
from arena.sdk import Bot, Stop, View
from arena.sdk.bot import checked
from benchmarks.opponents import OPPONENTS


def _seats(base: str, *counts: int) -> list[Rules]:
    return [custom_rules(base, base, players=count) for count in counts]


VARIANTS = {
    "discard-one": _seats("classic", *[2] * 12, 3, 4)
    + _seats("short", 2, 2, 2, 4, 6)
    + [custom_rules("four-way", "classic", players=4, stock=15)],
    "discard-all": _seats("junior-2", 2, 2, 2, 2, 3, 4),
    "stacks": _seats("junior-1", 2, 2, 2, 3, 4) + _seats("junior-96", 2),
}
FEATURES, HIDDEN = 200, (64, 32)
EFFORT = Effort(positions=80, finalists=4)  # less than in real play, for more games a minute
MIXED_GAMES = 0.4  # the share of games with a rival from OPPONENTS or from an earlier round
NOISE = 0.1  # the noise, in stock cards, on the scores that pick which other plan to try
DISCOUNT = 0.98  # for each turn
WIN_BONUS = 1.0  # in stock cards
BATCH, LEARNING_RATE = 256, 0.001


class Step(NamedTuple):
    """A transition from where a plan stops to where the same seat's next plan stops."""

    row: Array
    next_row: Array
    reward: float
    discount: float  # 0 if the game ended


class Examples(NamedTuple):
    """Pairs of steps. The axes are the pair, its two steps, and the features."""

    rows: Array
    next_rows: Array
    rewards: Array
    discounts: Array
    weights: Array


Decision: TypeAlias = tuple[Sequence[Move], Options | None]
Memo: TypeAlias = MutableMapping[Hashable, Decision]


class SelfPlayGame:
    """A game in which the seats that `network` plays also try out the plans that they reject."""

    def __init__(
        self, network: Network, players: Sequence[Network | Bot], rng: np.random.Generator
    ) -> None:
        self._network, self._players, self._dice = network, players, rng

    def pairs(self, game: Game) -> Iterator[tuple[Step, Step, float]]:
        """Play `game`, and yield the step of each chosen plan, that of another, and a weight."""
        memo: Memo = {}
        while game.outcome is None:
            moves, options = self._decide(game, memo)
            if options and self._players[game.seat] is self._network:
                chosen = self._follow(game, options, options.best, memo)
                for number, weight in self._alternatives(options):
                    yield chosen, self._follow(game, options, number, ChainMap({}, memo)), weight
            _make(moves, game)

    def _alternatives(self, options: Options) -> list[tuple[int, float]]:
        """Pick another discard after the same plays, and a plan with other plays, with weights.

        If no plan comes near the best, the best is paired with itself, to teach its value alone.
        """
        noisy_scores = options.scores + self._dice.gumbel(0, NOISE, len(options.scores))
        best, floor = options.positions[options.best], options.scores.max() - 2 * NOISE
        found: dict[bool, tuple[int, float]] = {}
        for number in np.argsort(-noisy_scores).tolist():
            other = options.positions[number]
            if other is not best and noisy_scores[number] > floor:
                found.setdefault(other.plays == best.plays, (number, _weight(best, other)))
        return [*found.values()] or [(options.best, 0)]

    def _follow(self, game: Game, options: Options, number: int, memo: Memo) -> Step:
        """Make the plan `number` in a copy of `game`, and play on to the seat's next plan."""
        seat, row, position = game.seat, options.rows[number].copy(), options.positions[number]
        game = game.copy()
        _make(moves_to(position, _view(game)), game)
        start = _lead(game, seat)
        while game.outcome is None:
            own = game.seat == seat
            moves, later = self._decide(game, memo)
            _make(moves, game)
            if own and later:
                discount = DISCOUNT if position.stop == Stop.TURN_OVER else 1
                return Step(row, later.rows[later.best].copy(), _lead(game, seat) - start, discount)
        winners = game.outcome.winners
        bonus = 2 * WIN_BONUS * ((seat in winners) / len(winners) - 1 / game.rules.players)
        return Step(row, row, _lead(game, seat) - start + bonus, 0)

    def _decide(self, game: Game, memo: Memo) -> Decision:
        # The key leaves out the other seats' discards. A rival then answers two plans that differ
        # only in their discard alike, which saves time and keeps noise out of the comparison.
        seat = game.seat
        cards = game.hands[seat], game.discards[seat], game.stocks, [*map(len, game.building)]
        if (key := (game.turns, repr(cards))) not in memo:
            memo[key] = _ask(self._players[seat], _view(game))
        return memo[key]


def _weight(one: Position, other: Position) -> float:
    """Return a pair's weight: 2 over the variance that luck gives the two plans' difference."""
    if one.stop != other.stop:
        return 0.5
    if one.stop != Stop.TURN_OVER:
        return 6
    return 30 if one.needs == other.needs and len(one.hand) == len(other.hand) else 1.2


def _ask(player: Network | Bot, view: View) -> Decision:
    if len(view.legal_moves) == 1:
        return view.legal_moves, None
    if not isinstance(player, Network):
        plan = checked(player(view))
        return [view.legal_moves[plan]] if isinstance(plan, int) else plan, None
    if options := rate_options(view, player, EFFORT):
        return moves_to(options.positions[options.best], view), options
    return view.legal_moves[:1], None


def _view(game: Game) -> View:
    return Transcript(game, "practice").move_request(0, 0)


def _make(moves: Sequence[Move], game: Game) -> None:
    for move in moves:
        game.apply(move)


def _lead(game: Game, seat: int) -> float:
    stocks = [len(stock) for stock in game.stocks]
    return (sum(stocks) - stocks[seat]) / (len(stocks) - 1) - stocks[seat]


def play_round(variants: list[Rules], networks: list[Network], size: int, seed: int) -> Examples:
    """Return at least `size` pairs, from games that the last of `networks` plays."""
    rng, noise = random.Random(seed), np.random.default_rng(seed)
    pairs: list[tuple[Step, Step, float]] = []
    while len(pairs) < size:
        rules = rng.choice(variants)
        players: list[Network | Bot] = [networks[-1]] * rules.players
        if rng.random() < MIXED_GAMES:
            rivals: list[Network | Bot] = [*OPPONENTS.values(), rng.choice(networks)]
            for seat in rng.sample(range(rules.players), rng.randrange(1, rules.players)):
                players[seat] = rng.choice(rivals)
        pairs += SelfPlayGame(networks[-1], players, noise).pairs(Game(rules, rng.randbytes(16)))
    fields = [[(pair[0][n], pair[1][n]) for pair in pairs] for n in range(len(Step._fields))]
    weights = [weight for _, _, weight in pairs]
    return Examples(*(np.array(field, np.float32) for field in [*fields, weights]))


class Trainer:
    """A least-squares trainer that uses AdamW. `average` smooths the weights over recent steps."""

    def __init__(self, layers: Sequence[Array], decay: float) -> None:
        self._decay = decay
        self._layers = [layer.astype(np.float32) for layer in layers]
        self.average = [layer.copy() for layer in self._layers]
        self._momentum = [np.zeros_like(layer) for layer in self._layers]
        self._squares = [np.zeros_like(layer) for layer in self._layers]
        self._steps = 0

    def train(self, rounds: Sequence[Examples], rate: float, rng: np.random.Generator) -> None:
        """Make one pass over the examples of `rounds`."""
        for examples in rounds:
            order = rng.permutation(len(examples.rows))
            for batch in np.array_split(order, max(1, len(order) // BATCH)):
                self._step(Examples(*(field[batch] for field in examples)), rate)

    def _step(self, batch: Examples, rate: float) -> None:
        self._steps += 1
        ahead = _signals(self.average, batch.next_rows)[-1].reshape(-1, 2)
        signals = _signals(self._layers, batch.rows)
        error = signals.pop().reshape(-1, 2) - batch.rewards - batch.discounts * ahead
        shared = error.mean(axis=1, keepdims=True)
        error = (shared / 4 + (error - shared) * batch.weights[:, None]).reshape(-1, 1) / BATCH
        for number in reversed(range(len(self._layers))):
            layer, signal = self._layers[number], signals[number]
            # The two tiny constants keep out subnormal numbers, which are very slow.
            gradient = np.vstack([signal.T @ error, error.sum(axis=0)]) + 1e-12
            if number:
                error = (error @ layer[:-1].T) * (signal > 0)
            self._momentum[number] += 0.1 * (gradient - self._momentum[number])
            self._squares[number] += 0.01 * (gradient * gradient - self._squares[number])
            spread = np.sqrt(self._squares[number] / (1 - 0.99**self._steps)) + 1e-6
            layer -= rate * (self._momentum[number] / spread + self._decay * layer)
            layer[np.abs(layer) < 1e-6] = 0
            self.average[number] += 5 * rate * (layer - self.average[number])


def _signals(layers: Sequence[Array], rows: Array) -> list[Array]:
    """Return the input of each layer, and then the output."""
    signals = [rows.reshape(-1, rows.shape[-1])]
    for layer in layers:
        signal = signals[-1] @ layer[:-1] + layer[-1]
        signals.append(signal if layer is layers[-1] else np.maximum(signal, 0))
    return signals


def untrained(rng: np.random.Generator) -> Network:
    sizes = pairwise([FEATURES, *HIDDEN, 1])
    return Network([rng.normal(0, 0.5 / np.sqrt(n), (n + 1, m)) for n, m in sizes])


@click.command(help=__doc__)
@click.argument("style", type=click.Choice([*VARIANTS]))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=100, show_default=True)
@click.option(
    "--pairs",
    type=click.IntRange(1),
    default=4000,
    show_default=True,
    help="How many a round adds.",
)
@click.option("--decay", default=1.0, show_default=True, help="Less suits more pairs.")
def main(style: str, folder: Path, rounds: int, pairs: int, decay: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    weights, rng = folder / f"{style}.npz", np.random.default_rng(0)
    networks = [Network.load(weights) if weights.exists() else untrained(rng)]
    memory = [Examples(**np.load(path)) for path in sorted(folder.glob(f"{style}.*.npz"))]
    trainer = Trainer(networks[0].layers, decay)

    def train_and_save(count: int, rate: float) -> None:
        # The oldest games were played worst, so they drop out.
        picks = rng.integers(len(memory) // 8, len(memory), count)
        trainer.train([memory[pick] for pick in picks], rate, rng)
        networks.append(Network(trainer.average))
        networks[-1].save(weights)

    for number in range(len(memory), len(memory) + rounds):
        memory.append(play_round(VARIANTS[style], networks, pairs, seed=number))
        np.savez(folder / f"{style}.{number:04}.npz", **memory[-1]._asdict())
        train_and_save(20, LEARNING_RATE)
        click.echo(f"round {number + 1} done after {time.process_time():.0f} s of CPU", err=True)
    train_and_save(6 * len(memory), LEARNING_RATE / 5)  # small steps, to settle


if __name__ == "__main__":
    main()
