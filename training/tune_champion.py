"""Fits one of the champion's networks by self-play: python -m training.tune_champion --help

The network learns the change in a seat's lead, in stock cards, by temporal differences. The luck
of the cards drowns the difference between two decent plans, so each lesson is a pair: the chosen
plan and another, both played on to the seat's next decision with the same hidden cards.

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


TABLES = {
    "discard-one": _seats("classic", *[2] * 12, 3, 4)
    + _seats("short", 2, 2, 2, 4, 6)
    + [custom_rules("four-way", "classic", players=4, stock=15)],
    "discard-all": _seats("junior-2", 2, 2, 2, 2, 3, 4),
    "stacks": _seats("junior-1", 2, 2, 2, 3, 4) + _seats("junior-96", 2),
}
FEATURES, HIDDEN = 200, (64, 32)
EFFORT = Effort(positions=80, finalists=4)  # less than in earnest, for more games a minute
SPARRING = 0.4  # the share of games with a rival from OPPONENTS or from an earlier round
CURIOSITY = 0.1  # the noise, in stock cards, on the scores that pick which other plan to try
DISCOUNT = 0.98  # for each turn
WIN_BONUS = 1.0  # in stock cards
BATCH, LEARNING_RATE = 256, 0.001


class Step(NamedTuple):
    """From where a plan stops to where the same seat's next one does."""

    row: Array
    next_row: Array
    reward: float
    discount: float  # 0 if the game ended


class Lessons(NamedTuple):
    """Pairs of steps. The axes are the pair, its two steps, and the features."""

    rows: Array
    next_rows: Array
    rewards: Array
    discounts: Array
    weights: Array


Decision: TypeAlias = tuple[Sequence[Move], Options | None]
Memo: TypeAlias = MutableMapping[Hashable, Decision]


class Practice:
    """One game, in which the seats that `network` plays also try the plans that they reject."""

    def __init__(
        self, network: Network, players: Sequence[Network | Bot], dice: np.random.Generator
    ) -> None:
        self._network, self._players, self._dice = network, players, dice

    def pairs(self, game: Game) -> Iterator[tuple[Step, Step, float]]:
        memo: Memo = {}
        while game.outcome is None:
            moves, options = self._decide(game, memo)
            if options and self._players[game.seat] is self._network:
                chosen = self._follow(game, options, options.best, memo)
                for number, weight in self._alternatives(options):
                    yield chosen, self._follow(game, options, number, ChainMap({}, memo)), weight
            _make(moves, game)

    def _alternatives(self, options: Options) -> list[tuple[int, float]]:
        """Another discard after the same plays, and a plan with other plays, with their weights.

        If no plan comes near the best, the best is paired with itself, to teach its value alone.
        """
        whims = options.scores + self._dice.gumbel(0, CURIOSITY, len(options.scores))
        best, floor = options.positions[options.best], options.scores.max() - 2 * CURIOSITY
        found: dict[bool, tuple[int, float]] = {}
        for number in np.argsort(-whims).tolist():
            other = options.positions[number]
            if other is not best and whims[number] > floor:
                found.setdefault(other.plays == best.plays, (number, _weight(best, other)))
        return [*found.values()] or [(options.best, 0)]

    def _follow(self, game: Game, options: Options, number: int, memo: Memo) -> Step:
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
        # only in their discard alike, which saves time and keeps its whims out of the comparison.
        seat = game.seat
        cards = game.hands[seat], game.discards[seat], game.stocks, [*map(len, game.building)]
        if (key := (game.turns, repr(cards))) not in memo:
            memo[key] = _ask(self._players[seat], _view(game))
        return memo[key]


def _weight(one: Position, other: Position) -> float:
    """How much the difference of two plans counts: 2 over the variance that luck leaves in it."""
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


def play_round(tables: list[Rules], selves: list[Network], size: int, seed: int) -> Lessons:
    """At least `size` pairs, from games of the last of `selves`."""
    dice, noise = random.Random(seed), np.random.default_rng(seed)
    pairs: list[tuple[Step, Step, float]] = []
    while len(pairs) < size:
        rules = dice.choice(tables)
        players: list[Network | Bot] = [selves[-1]] * rules.players
        if dice.random() < SPARRING:
            rivals: list[Network | Bot] = [*OPPONENTS.values(), dice.choice(selves)]
            for seat in dice.sample(range(rules.players), dice.randrange(1, rules.players)):
                players[seat] = dice.choice(rivals)
        pairs += Practice(selves[-1], players, noise).pairs(Game(rules, dice.randbytes(16)))
    fields = [[(pair[0][n], pair[1][n]) for pair in pairs] for n in range(len(Step._fields))]
    weights = [weight for _, _, weight in pairs]
    return Lessons(*(np.array(field, np.float32) for field in [*fields, weights]))


class Trainer:
    """Least squares by AdamW. `average` smooths the weights over the last few hundred steps."""

    def __init__(self, layers: Sequence[Array], decay: float) -> None:
        self._decay = decay
        self._layers = [layer.astype(np.float32) for layer in layers]
        self.average = [layer.copy() for layer in self._layers]
        self._slopes = [np.zeros_like(layer) for layer in self._layers]
        self._squares = [np.zeros_like(layer) for layer in self._layers]
        self._steps = 0

    def study(self, rounds: Sequence[Lessons], rate: float, dice: np.random.Generator) -> None:
        """One pass over `rounds`."""
        for lessons in rounds:
            order = dice.permutation(len(lessons.rows))
            for batch in np.array_split(order, max(1, len(order) // BATCH)):
                self._step(Lessons(*(field[batch] for field in lessons)), rate)

    def _step(self, batch: Lessons, rate: float) -> None:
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
            self._slopes[number] += 0.1 * (gradient - self._slopes[number])
            self._squares[number] += 0.01 * (gradient * gradient - self._squares[number])
            spread = np.sqrt(self._squares[number] / (1 - 0.99**self._steps)) + 1e-6
            layer -= rate * (self._slopes[number] / spread + self._decay * layer)
            layer[np.abs(layer) < 1e-6] = 0
            self.average[number] += 5 * rate * (layer - self.average[number])


def _signals(layers: Sequence[Array], rows: Array) -> list[Array]:
    """The input of each layer, and then the output."""
    signals = [rows.reshape(-1, rows.shape[-1])]
    for layer in layers:
        signal = signals[-1] @ layer[:-1] + layer[-1]
        signals.append(signal if layer is layers[-1] else np.maximum(signal, 0))
    return signals


def untrained(dice: np.random.Generator) -> Network:
    sizes = pairwise([FEATURES, *HIDDEN, 1])
    return Network([dice.normal(0, 0.5 / np.sqrt(n), (n + 1, m)) for n, m in sizes])


@click.command(help=__doc__)
@click.argument("style", type=click.Choice([*TABLES]))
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
    weights, dice = folder / f"{style}.npz", np.random.default_rng(0)
    selves = [Network.load(weights) if weights.exists() else untrained(dice)]
    memory = [Lessons(**np.load(path)) for path in sorted(folder.glob(f"{style}.*.npz"))]
    trainer = Trainer(selves[0].layers, decay)

    def revise(count: int, rate: float) -> None:
        # The oldest games were played worst, so they drop out.
        picks = dice.integers(len(memory) // 8, len(memory), count)
        trainer.study([memory[pick] for pick in picks], rate, dice)
        selves.append(Network(trainer.average))
        selves[-1].save(weights)

    for number in range(len(memory), len(memory) + rounds):
        memory.append(play_round(TABLES[style], selves, pairs, seed=number))
        np.savez(folder / f"{style}.{number:04}.npz", **memory[-1]._asdict())
        revise(20, LEARNING_RATE)
        click.echo(f"round {number + 1} done after {time.process_time():.0f} s of CPU", err=True)
    revise(6 * len(memory), LEARNING_RATE / 5)  # small steps, to settle


if __name__ == "__main__":
    main()
