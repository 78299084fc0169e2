"""Fills a store with real games between bot functions, played in-process."""

import itertools
import random
from pathlib import Path

from arena.bots.entrant import Sample
from arena.config.model import Tournament
from arena.formats.deals import deal
from arena.protocol.transcript import Transcript
from arena.referee.record import Fault, GameRecord, GameResult, latency_histogram
from arena.rules import PRESETS, Game
from arena.rules.notation import FORFEIT, to_token
from arena.runner.messages import Job
from arena.storage.results import write_store
from arena.tournament.planning import make_plan
from sample_bots import greedy, random_bot

SEED = "test seed"


def tournament_of(folder, names, variants=(PRESETS["short"],), **settings):
    bots = tuple(Sample(name=name, sample="greedy") for name in names)
    settings = {"name": "Test Cup", "games": 2, "seed": SEED} | settings
    return Tournament(
        path=Path(folder, "cup.toml"), variants=tuple(variants), bots=bots, **settings
    )


def fill_store(tournament, *, faulty=(), limit=None, start=0):
    """Plays the planned games from `start` up to `limit`. Earlier bots in the file play better.

    `faulty` bots time out now and then. Returns the plan.
    """
    skill = {bot.name: 1 - i / len(tournament.bots) for i, bot in enumerate(tournament.bots)}
    with write_store(tournament.store_path) as store:
        plan = make_plan(tournament, store)
        store.save_plan(plan, tournament.max_tables, tournament.seed)
        store.add_seed(SEED, fixed=True)
        jobs = itertools.islice(_jobs(plan), start, limit)
        store.add_games(SEED, [(job, _play(job, skill, faulty)) for job in jobs])
        store.reveal_seeds(fixed_too=limit is None)
    return plan


def _jobs(plan):
    for variant, part in plan.variants.items():
        for members, number in itertools.product(plan.tables(variant), range(part.games)):
            game, seats, key = deal(
                SEED, variant, members, number, 0, paired=plan.deals == "paired"
            )
            yield Job(game=game, rules=part.rules, seats=seats, number=number, attempt=0, key=key)


def _play(job, skill, faulty):
    dice, game = random.Random(job.game), Game(job.rules, job.key)
    tokens, faults, seconds = [], [], [[] for _ in job.seats]
    while game.outcome is None:
        seat, move = game.seat, game.legal_moves()[0]
        name = job.seats[seat]
        if len(game.legal_moves()) > 1:
            seconds[seat].append(dice.expovariate(1 / (0.001 + 0.02 * skill[name])))
            if name in faulty and dice.random() < 0.03:
                faults.append(Fault(seat, game.step, "timeout"))
                if sum(fault.seat == seat for fault in faults) == 3:
                    tokens.append(FORFEIT)
                    game.forfeit()
                    continue
            else:
                bot = greedy if dice.random() < skill[name] else random_bot
                move = bot.choose(Transcript(game, job.game).move_request(1000, 0))
        tokens.append(to_token(move))
        game.apply(move)
    return GameRecord(
        result=GameResult.of(game, (), faults),
        moves=" ".join(tokens),
        latency=tuple(map(latency_histogram, seconds)),
        evidence=(),
        excused=0,
    )
