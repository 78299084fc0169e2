"""Estimates the requests and the time that a backlog will take, from practice requests."""

import statistics
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import trio

from arena.bots.interface import BotFault
from arena.bots.supervisor import BotSupervisor, hosting
from arena.bots.waking import Absent, ReadyBot, practice_game
from arena.config.model import Tournament
from arena.referee.admission import REFEREE_MS_PER_REQUEST, usable_cores
from arena.referee.player import BotClient
from arena.referee.referee import Referee, follow, refereeing
from arena.rules import Game, Rules
from arena.runner.backlog import TableQueue
from arena.runner.slots import GAMES_PER_SLOT

_SIMULATED_GAMES, _SIMULATED_MOVES = 40, 20_000
_PRACTICE_REQUESTS, _PRACTICE_S = 40, 2.0


@dataclass(frozen=True)
class BotSpeed:
    presence: ReadyBot
    request_s: float
    decisions_per_request: float  # above 1 for a bot that sends plans
    fault: BotFault | None  # its first in practice


@dataclass
class Forecast:
    requests: Counter[str] = field(default_factory=Counter)  # by variant
    paces: dict[str, BotSpeed] = field(default_factory=dict)
    bot_seconds: dict[str, float] = field(default_factory=dict)  # the least that its games take
    absent: dict[str, str] = field(default_factory=dict)
    referee_seconds: float = 0.0
    machine_seconds: float = 0.0  # of the launched bots and the referee, on this machine's cores


async def forecast(tournament: Tournament, tables: Sequence[TableQueue], workers: int) -> Forecast:
    result, needed = Forecast(), {bot for table in tables for bot in table.members}
    entrants = [bot for bot in tournament.bots if bot.name in needed]
    with tempfile.TemporaryDirectory() as logs:
        async with (
            hosting(entrants, Path(logs), secrets=tournament.secrets) as hosts,
            refereeing(tournament.limits) as referee,
        ):
            present = await _wake_all(hosts, tournament, result.absent)
            await _time_all(present, referee, tournament.variants[0], result.paces)
    _add_up(result, tournament, tables, workers)
    return result


async def _wake_all(
    hosts: list[BotSupervisor], tournament: Tournament, absent: dict[str, str]
) -> list[ReadyBot]:
    present = []

    async def wake(host: BotSupervisor) -> None:
        try:
            present.append(await host.wake(tournament.variants[0], tournament.limits))
        except Absent as absence:
            absent[host.entrant.name] = str(absence)

    async with trio.open_nursery() as nursery:
        for host in hosts:
            nursery.start_soon(wake, host)
    return present


async def _time_all(
    present: list[ReadyBot], referee: Referee, rules: Rules, paces: dict[str, BotSpeed]
) -> None:
    async def time_one(presence: ReadyBot) -> None:
        client = referee.client(presence, slots=1)
        try:
            paces[presence.name] = await _practise(client, referee, rules)
        finally:
            await client.aclose()

    async with trio.open_nursery() as nursery:
        for presence in present:
            if not presence.launched:
                nursery.start_soon(time_one, presence)
        for presence in present:
            if presence.launched:  # one at a time, or they would slow each other
                await time_one(presence)


async def _practise(client: BotClient, referee: Referee, rules: Rules) -> BotSpeed:
    """The bot plays every seat of a practice game, for a moment."""
    limits, transcript = referee.limits, practice_game(rules)
    game, seconds, moves = transcript.game, list[float](), 0
    fault: BotFault | None = None
    while game.outcome is None and len(seconds) < _PRACTICE_REQUESTS and sum(seconds) < _PRACTICE_S:
        if len(legal := game.legal_moves()) == 1:
            transcript.apply(legal[0])
            continue
        request, step = transcript.move_request(limits.move_ms, limits.bank_ms), game.step
        deadline_s = (limits.move_ms + limits.bank_ms) / 1000
        answer = await client.ask(msgspec.json.encode(request), deadline_s, scored=False)
        seconds.append(answer.seconds)
        try:
            follow(answer, transcript)
        except BotFault as error:
            fault = fault or error
            transcript.apply(game.legal_moves()[0])
        moves += game.step - step
    # The first request also opened the connection.
    request_s = statistics.fmean(seconds[1:] or seconds)
    return BotSpeed(client.presence, request_s, moves / len(seconds), fault)


def _decisions_per_seat(rules: Rules) -> float:
    """In games between bots that always take the first legal move."""
    decisions = moves = games = 0
    while games < _SIMULATED_GAMES and moves < _SIMULATED_MOVES:
        game = Game(rules, b"forecast %d" % games)
        while legal := game.legal_moves():
            decisions += len(legal) > 1
            game.apply(legal[0])
        moves, games = moves + game.step, games + 1
    return decisions / games / rules.players


def _add_up(
    result: Forecast, tournament: Tournament, tables: Sequence[TableQueue], workers: int
) -> None:
    decisions = {rules.name: _decisions_per_seat(rules) for rules in tournament.variants}
    paces = result.paces
    thinking, seated, longest = (dict.fromkeys(paces, 0.0) for _ in range(3))
    for table in tables:
        asked = {
            bot: decisions[table.variant]
            / (paces[bot].decisions_per_request if bot in paces else 1)
            for bot in table.members
        }
        result.requests[table.variant] += round(table.left * sum(asked.values()))
        if all(bot in paces for bot in table.members):
            game_s = sum(asked[bot] * paces[bot].request_s for bot in asked)
            for bot in asked:
                thinking[bot] += table.left * asked[bot] * paces[bot].request_s
                seated[bot] += table.left * game_s
                longest[bot] = max(longest[bot], game_s)
    for bot, pace in paces.items():
        slots = pace.presence.concurrency
        result.bot_seconds[bot] = max(
            thinking[bot] / slots, seated[bot] / (GAMES_PER_SLOT * slots), longest[bot]
        )
    referee_s = result.requests.total() * REFEREE_MS_PER_REQUEST / 1000
    launched_s = sum(thinking[bot] for bot in paces if paces[bot].presence.launched)
    result.referee_seconds = referee_s / workers
    result.machine_seconds = (launched_s + referee_s) / usable_cores() if launched_s else 0.0
