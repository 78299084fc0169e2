"""Fills a store with real games between bot functions, played in-process."""

import itertools
import random
from pathlib import Path

from msgspec.structs import asdict

from arena.bots.entrant import Sample
from arena.config.model import Tournament
from arena.formats import new_format
from arena.formats.deals import Scheduled, seed_hash
from arena.protocol.transcript import Transcript
from arena.referee.record import (
    Fault,
    FinishedGame,
    GameLimits,
    GameResult,
    PlayedGame,
    latency_histogram,
)
from arena.rules import PRESETS, Game
from arena.rules.notation import FORFEIT, to_token
from arena.storage.results_writer import write_store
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

    `faulty` bots time out now and then. The store gets no log, so its plan follows the file, as
    that of an earlier release does. Returns the plan.
    """
    skill = {bot.name: 1 - i / len(tournament.bots) for i, bot in enumerate(tournament.bots)}
    with write_store(tournament.store_path) as store:
        plan = make_plan(tournament, store)
        store.save_plan(plan, tournament.max_tables, tournament.seed)
        store.add_seed(SEED, fixed=True)
        schedule = itertools.islice(_schedule(plan), start, limit)
        games = [_play(new_format(plan), game, skill, faulty) for game in schedule]
        store.add_games(games, new_format(plan))
        store.reveal_seeds(fixed_too=limit is None)
    return plan


def _schedule(plan):
    for variant, members, numbers in new_format(plan).due():
        yield from (Scheduled(variant, members, number) for number in numbers)


def _play(format, scheduled, skill, faulty):
    dealt = format.deal(SEED, scheduled, 0)
    dice, game = random.Random(dealt.game), Game(format.variants[scheduled.variant], dealt.key)
    tokens, faults, seconds = [], [], [[] for _ in dealt.seats]
    while game.outcome is None:
        seat, move = game.seat, game.legal_moves()[0]
        name = dealt.seats[seat]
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
                move = bot.choose(Transcript(game, dealt.game).move_request(1000, 0))
        tokens.append(to_token(move))
        game.apply(move)
    played = PlayedGame(
        **asdict(GameResult.of(game, (), faults, GameLimits(1000, 3000, 3))),
        game=dealt.game,
        variant=scheduled.variant,
        seats=dealt.seats,
        number=scheduled.number,
        attempt=0,
        seed_sha256=seed_hash(SEED),
        key=dealt.key.hex(),
        moves=" ".join(tokens),
    )
    return FinishedGame(played, tuple(map(latency_histogram, seconds)))
