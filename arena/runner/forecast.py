"""This module estimates how many requests and how much time a round's remaining games take.

It is behind `arena run --dry-run`. It wakes each bot (starts or reaches the bot, and waits until it
answers), and times the bot on practice requests.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

import msgspec
import trio

from arena.bots.entrant import Limits
from arena.bots.http.bot import HttpBot, ReadyBot
from arena.bots.interface import BotFault
from arena.bots.supervisor import BotSupervisor, supervising
from arena.bots.waking import Absent, practice_game
from arena.config.model import Tournament
from arena.formats.interface import Series
from arena.referee.admission import REFEREE_MS_PER_REQUEST
from arena.referee.referee import Player, apply_answer, refereeing
from arena.rules import Game, Rules
from arena.runner.dispatch import GAMES_PER_SLOT
from arena.system.child_process import usable_cores

_SIMULATED_GAMES, _SIMULATED_MOVES = 40, 20_000
_PRACTICE_REQUESTS, _PRACTICE_S = 40, 2.0


@dataclass(frozen=True)
class BotSpeed:
    """How fast one bot answered its practice requests."""

    bot: ReadyBot
    request_s: float
    decisions_per_request: float  # above 1 for a bot that sends several moves in one reply
    fault: BotFault | None  # its first fault in practice, if any


@dataclass
class Forecast:
    """The expected requests of the remaining games, and the times that limit how soon they end."""

    requests: Counter[str] = field(default_factory=Counter)  # by variant
    bot_requests: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    speeds: dict[str, BotSpeed] = field(default_factory=dict)
    # The least time that each bot's games take.
    bot_seconds: dict[str, float] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    referee_seconds: float = 0.0
    machine_seconds: float = 0.0  # of the launched bots and the referee, on this machine's cores


async def forecast(tournament: Tournament, due: Sequence[Series], workers: int) -> Forecast:
    """Wake and time the bots, and return the estimate for playing `due` on `workers` workers."""
    result, rules, limits = Forecast(), tournament.variants[0], tournament.limits
    needed = {bot for series in due for bot in series.members}
    present: list[ReadyBot] = []

    async def wake(supervisor: BotSupervisor) -> None:
        try:
            present.append(await supervisor.wake(rules, limits))
        except Absent as absence:
            result.absent[supervisor.entrant.name] = str(absence)

    async def time_one(bot: ReadyBot) -> None:
        unpaced = msgspec.structs.replace(bot, requests_per_minute=math.inf)
        async with aclosing(referee.player(HttpBot(unpaced), slots=1)) as player:
            result.speeds[bot.name] = await _practise(bot, player, rules, limits)

    async with (
        supervising(secrets=tournament.secrets) as supervisors,
        refereeing(limits) as referee,
    ):
        async with trio.open_nursery() as nursery:
            for entrant in tournament.bots:
                if entrant.name in needed:
                    nursery.start_soon(wake, supervisors.of(entrant))
        async with trio.open_nursery() as nursery:
            for bot in sorted(present, key=lambda bot: bot.launched):
                if bot.launched:  # one at a time, because they would otherwise slow each other
                    await time_one(bot)
                else:
                    nursery.start_soon(time_one, bot)
    _add_up(result, tournament, due, workers)
    return result


async def _practise(bot: ReadyBot, player: Player, rules: Rules, limits: Limits) -> BotSpeed:
    """Time a bot for a moment, as it plays every seat of a practice game."""
    transcript = practice_game(rules)
    game, seconds, moves = transcript.game, list[float](), 0
    first_fault: BotFault | None = None
    for _ in (seat for seat in transcript.decisions() if seat is not None):
        request, step = transcript.move_request(limits.move_ms, limits.bank_ms), game.step
        answer = await player.ask(msgspec.json.encode(request), limits.deadline_s, scored=False)
        seconds.append(answer.seconds)
        if fault := apply_answer(answer, transcript):
            first_fault = first_fault or fault
            transcript.apply(game.legal_moves()[0])
        moves += game.step - step
        if len(seconds) == _PRACTICE_REQUESTS or sum(seconds) >= _PRACTICE_S:
            break
    # The first request also opened the connection.
    request_s = statistics.fmean(seconds[1:] or seconds)
    return BotSpeed(bot, request_s, moves / len(seconds), first_fault)


def _decisions_per_seat(rules: Rules) -> float:
    """Estimate a seat's decisions in one game, by simulating first-legal-move bots."""
    decisions = moves = games = 0
    while games < _SIMULATED_GAMES and moves < _SIMULATED_MOVES:
        game = Game(rules, b"forecast %d" % games)
        while legal := game.legal_moves():
            decisions += len(legal) > 1
            game.apply(legal[0])
        moves, games = moves + game.step, games + 1
    return decisions / games / rules.players


def _add_up(result: Forecast, tournament: Tournament, due: Sequence[Series], workers: int) -> None:
    """Fill in the totals of `result` from its bots' speeds."""
    decisions = {rules.name: _decisions_per_seat(rules) for rules in tournament.variants}
    speeds = result.speeds
    # For each bot, in seconds: its own requests, all its games end to end, and its longest game.
    thinking, seated, longest = (dict.fromkeys(speeds, 0.0) for _ in range(3))
    for series in due:
        asked = {
            bot: decisions[series.variant]
            / (speeds[bot].decisions_per_request if bot in speeds else 1)
            for bot in series.members
        }
        result.requests[series.variant] += round(len(series.numbers) * sum(asked.values()))
        for bot in asked:
            result.bot_requests[bot] += len(series.numbers) * asked[bot]
        if all(bot in speeds for bot in series.members):
            game_s = sum(asked[bot] * speeds[bot].request_s for bot in asked)
            for bot in asked:
                thinking[bot] += len(series.numbers) * asked[bot] * speeds[bot].request_s
                seated[bot] += len(series.numbers) * game_s
                longest[bot] = max(longest[bot], game_s)
    for bot, speed in speeds.items():
        slots = speed.bot.concurrency
        paced_s = 60 * result.bot_requests[bot] / speed.bot.requests_per_minute
        result.bot_seconds[bot] = max(
            thinking[bot] / slots, seated[bot] / (GAMES_PER_SLOT * slots), longest[bot], paced_s
        )
    referee_s = result.requests.total() * REFEREE_MS_PER_REQUEST / 1000
    launched_s = sum(thinking[bot] for bot in speeds if speeds[bot].bot.launched)
    result.referee_seconds = referee_s / workers
    result.machine_seconds = (launched_s + referee_s) / usable_cores() if launched_s else 0.0
