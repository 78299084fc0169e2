"""Train the evaluator from nothing, by self-play: python -m training.train_evaluator --help

Each round plays a batch of games, and fits the network to λ-returns from recent rounds. The luck of
every card, and the cost of every move that was made only to explore, are taken out of the returns,
so that far fewer games are needed. Each style of play has a network of its own.

A line is the moves from one new card to the next. A row is a position, encoded for the network.
"""

import gc
import math
import random
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from arena.analysis.luck import Alternatives, WatchedGame
from arena.engine.champion import Effort
from arena.engine.evaluator import (
    TRAINED,
    Evaluator,
    card_weight,
    chances,
    inputs_of,
    stock_sizes,
)
from arena.engine.judge import Outlook, own_lead, rows_after
from arena.engine.layout import Array
from arena.engine.search import Position, endings, explore, moves_to, plain_ending
from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game, Rules, RulesError, custom_rules
from arena.rules.notation import to_token
from arena.sdk import View
from training.fitting import BATCH, Examples, Trainer

ROUNDS = {"discard-one": 10_000, "discard-all": 400, "stacks": 400}
EFFORT = Effort(positions=60, finalists=2)  # less than in real play, for more games a minute
MARGIN = 0.3  # in stock cards: plays that are further behind with a plain discard are dropped
# To explore, each seat adds noise of one of these sizes to its lines' scores, in stock cards.
NOISE_LEVELS = (0.015, 0.03, 0.03, 0.06, 0.25)
MOST_TURNS = 200
LAMBDA = 0.6  # the λ of the returns, applied once for each line
RATE = 0.004  # the first learning rate, which falls to 0
DECAY = 100  # the weight decay, divided by the rounds so far, since few games overfit sooner
MEMORY = 30  # how many rounds the replay buffer keeps
USES = 1.5  # how often a position is trained on, on average
AHEAD = 5  # how many rounds are being played while the trainer works


class Rated(NamedTuple):
    """Some lines and their values. The arrays go by line, and list the line's own seat first."""

    positions: Sequence[Position]
    rows: Array
    scores: Array  # log-odds, which unlike chances tell lines apart in a decided game
    chances: Array

    @property
    def best(self) -> int:
        return int(self.scores.argmax())


class Choice(NamedTuple):
    """The line that a seat chose in self-play."""

    row: Array  # where the line led, as its seat saw it
    seat: int
    regret: Array  # the chances with the best line less those with this one, its own seat first


class SelfPlayGame:
    """A game of self-play, with the moves and the choices made so far."""

    def __init__(self, rules: Rules, rng: np.random.Generator) -> None:
        self.key, self.noise_levels = rng.bytes(16), rng.choice(NOISE_LEVELS, rules.players)
        self.game, self.moves = Game(rules, self.key), list[str]()
        self.choices: dict[int, Choice] = {}  # by how many moves had been made at the line's end

    def view(self) -> View:
        return Transcript(self.game, "").move_request(0, 0, copy=False)


def rate(
    evaluator: Evaluator, outlooks: Sequence[Outlook], lines: Sequence[Sequence[Position]]
) -> list[Rated]:
    """Value each outlook's `lines` in one batch. The outlooks must share their rules and seats."""
    rules, starts = outlooks[0].view.rules, np.array([outlook.row for outlook in outlooks])
    if not any(lines):
        return [Rated([], starts[:0], np.zeros(0), np.zeros(0))] * len(outlooks)
    rows = rows_after(rules, starts, lines)
    leads, sizes = evaluator.leads(rules, rows), stock_sizes(rules, rows)
    scores, odds = own_lead(leads, sizes) * card_weight(sizes)[:, 0], chances(leads, sizes)
    ends = np.cumsum([*map(len, lines)]).tolist()
    return [
        Rated(positions, rows[part], scores[part], odds[part])
        for positions, part in zip(lines, map(slice, [0, *ends], ends), strict=True)
    ]


def search(evaluator: Evaluator, outlooks: Sequence[Outlook], weights: Array) -> list[Rated]:
    """Return each outlook's best lines. It has none if the rules force more plays than `EFFORT`."""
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
    evaluator: Evaluator, rules: Rules, count: int, rng: np.random.Generator
) -> list[SelfPlayGame]:
    """Play `count` games side by side, so that each call of the network serves them all."""
    games = [SelfPlayGame(rules, rng) for _ in range(count)]
    while going := [each for each in games if each.game.outcome is None]:
        outlooks = [Outlook(each.view()) for each in going]
        sizes = np.array([[*map(len, each.game.stocks)] for each in going])
        weights = card_weight(sizes).ravel()
        found = search(evaluator, outlooks, weights)
        for each, outlook, rated, weight in zip(going, outlooks, found, weights, strict=True):
            view = outlook.view
            moves = view.legal_moves[:1]
            if rated.positions:
                noise = each.noise_levels[view.seat] * weight
                pick = int((rated.scores + rng.gumbel(0, noise, len(rated.scores))).argmax())
                moves = moves_to(rated.positions[pick], view)
                regret = rated.chances[rated.best] - rated.chances[pick]
                choice = Choice(rated.rows[pick].copy(), view.seat, regret)
                each.choices[view.step + len(moves)] = choice
            for move in moves:
                each.game.apply(move)
                each.moves.append(to_token(move))
    return games


def examples_from(evaluator: Evaluator, rules: Rules, games: Sequence[SelfPlayGame]) -> Examples:
    """Return the positions of `games` as training examples, with their λ-returns as targets."""
    rows, revealing = list[list[int]](), list[int]()
    reveals, seen, seen_at = [], [], []
    rewards: list[Array] = []
    traces: list[float] = []
    last, nothing = set(), np.zeros(rules.players)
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
        last.add(len(rows) - 1)
    possible, gains = Alternatives(evaluator, rules, reveals), np.array(rewards)
    gains[revealing] -= possible.surprise(chances(possible.leads, possible.sizes))
    table, links = np.concatenate([np.array(rows), np.array(seen)]), [*range(len(rows)), *seen_at]
    sizes = stock_sizes(rules, table)
    values = chances(evaluator.leads(rules, table[: len(rows)]), sizes[: len(rows)])
    for link in reversed(range(len(rows))):
        if link not in last:
            gains[link] += traces[link] * gains[link + 1] + (1 - traces[link]) * values[link + 1]
    open_ended = 1.08 - (values * values).sum(axis=1, keepdims=True)
    parts = [inputs_of(rules, part) for part in np.array_split(table, len(table) // 1024 + 1)]
    in_order = np.concatenate([places for _, places in parts]).argsort(axis=1)
    return Examples(
        inputs=np.concatenate([np.ascontiguousarray(inputs.T) for inputs, _ in parts]),
        sizes=np.take_along_axis(sizes, in_order, axis=1),
        targets=np.take_along_axis(gains[links], in_order[links], axis=1),
        weights=1 / (np.maximum(card_weight(sizes), 0.3) * open_ended[links]),
    )


def pick_rules(style: str, number: int, rng: random.Random) -> Rules:
    """Return the rules of round `number`. Four in five have two seats and the preset's deck."""
    preset, ranges = TRAINED[style]
    if number < 8:
        return custom_rules(preset, preset, stock=10, max_turns=MOST_TURNS)
    if number % 5 < 4:
        stock = rng.randint(*ranges["stock"]) if number % 5 == 2 else PRESETS[preset].stock
        return custom_rules(preset, preset, stock=stock, max_turns=MOST_TURNS)
    while True:
        settings = {name: rng.randint(*limits) for name, limits in ranges.items()}
        players = (4, 6, 2, 3, 5, 4)[number // 5 % 6]
        try:
            return custom_rules(preset, preset, players=players, max_turns=MOST_TURNS, **settings)
        except RulesError:
            continue  # too few cards for so many seats


def play_round(evaluator: Evaluator, rules: Rules, seed: Sequence[int]) -> Examples:
    """Play a round's games, and return their examples. `seed` ends with the round's number."""
    games = play(evaluator, rules, games_in(seed[1], rules), np.random.default_rng(seed))
    return examples_from(evaluator, rules, games)


def games_in(number: int, rules: Rules) -> int:
    """Return how many games a round has. Early rounds are short, as play improves quickly then."""
    return max(6, min(7200, 600 + 100 * number) // (rules.stock * rules.players**2))


def train(style: str, done: int, rounds: int, seed: int, path: Path, pool: Executor) -> None:
    """Run the rounds from `done` up to `rounds`, and save the weights to `path` now and then."""
    variants = [pick_rules(style, n, random.Random(f"{seed} {n}")) for n in range(rounds)]
    dealt = next(WatchedGame(variants[0], b"", ()).moments("", every=True))[1].row
    features = len(inputs_of(variants[0], np.array([dealt]))[0])
    saved, trainer = Evaluator.load(path) if done else None, None
    # At first only the stocks' sizes count.
    evaluator = saved or Evaluator([np.zeros((features + 1, 1)), np.zeros((2, 2))])
    memory, playing = list[Examples](), deque[Future[Examples]]()
    for number in range(done, rounds):
        for later in range(number + len(playing), min(number + AHEAD + 1, 2 * number + 2, rounds)):
            playing.append(pool.submit(play_round, evaluator, variants[later], (seed, later)))
        memory.append(examples := playing.popleft().result())
        del memory[: -min(MEMORY, 3 + number // 10)]  # the oldest games were played worst
        trainer = trainer or Trainer(examples.inputs, np.random.default_rng(seed), saved)
        steps = math.ceil(USES * examples.inputs.size / features / BATCH)
        learning_rate = RATE * (1 - number / rounds) / math.sqrt(1 + number / 50)
        errors = [
            trainer.train_step(memory, learning_rate, DECAY / (number + 200)) for _ in range(steps)
        ]
        evaluator = trainer.evaluator()
        if (rounds - 1 - number) % 50 == 0:
            click.echo(f"{style}: round {number + 1}, error {np.mean(errors):.3f}", err=True)
            evaluator.save(path)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--style", "styles", type=click.Choice([*ROUNDS]), multiple=True, help="Or all.")
@click.option("--rounds", type=click.IntRange(1), help="In place of each style's own number.")
@click.option("--done", type=click.IntRange(0), default=0, help="Go on from this saved round.")
@click.option("--seed", default=1, show_default=True)
def main(folder: Path, styles: tuple[str, ...], rounds: int | None, done: int, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(AHEAD, initializer=gc.disable) as pool:  # the games make no cycles
        for style in styles or ROUNDS:
            train(style, done, rounds or ROUNDS[style], seed, folder / f"{style}.npz", pool)


if __name__ == "__main__":
    main()
