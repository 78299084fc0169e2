"""A worker that holds the functions, and referees one game at a time."""

import gc
import math
import os
import sys
import time
import traceback
from collections import deque
from io import FileIO
from typing import Any

import msgspec
import trio

from arena.bots.function import LoadedFunction, watch_reading
from arena.bots.interface import ArenaFailure, Bot, BotFault, Reply
from arena.protocol.messages import Hello, LastFault
from arena.referee.clock import Answer, Timer
from arena.referee.referee import Player, Referee, RefereedGame, refereeing
from arena.runner.functions.messages import (
    Answered,
    Failed,
    Interrupted,
    Load,
    Loaded,
    Play,
    Played,
    timeout,
)
from arena.sdk import View
from arena.system.errors import ArenaError
from arena.system.parent_process import Parent

_encode = msgspec.json.Encoder().encode


class _Journal:
    """The answers of the game in play. No signal stops every hang, so a worker may be killed."""

    def __init__(self, path: str) -> None:
        self.so_far: deque[Answered] = deque()  # what a lost worker had of this game
        self._file, self._unwritten = FileIO(path, "a"), b""

    def begin(self, so_far: list[Answered]) -> None:
        self._file.truncate(0)
        self.so_far, self._unwritten = deque(so_far), b""

    def add(self, answer: Answer) -> None:
        if isinstance(outcome := answer.outcome, Reply):
            line = Answered(answer.seconds, outcome.choice)
        else:
            line = Answered(answer.seconds, None, (outcome.kind, outcome.detail))
        self._unwritten += _encode(line) + b"\n"

    def write(self, deadline_s: float | None = None) -> None:
        """With a deadline, a function is about to think."""
        self._file.write(self._unwritten + (_encode(deadline_s) + b"\n" if deadline_s else b""))
        self._unwritten = b""


class _FunctionBot:
    hello, concurrency, requests_per_minute = Hello(), 1, math.inf
    shares_cores, not_before = True, 0.0
    view: View  # which it gets in place of a request

    def __init__(self, name: str, function: LoadedFunction) -> None:
        self.name, self._answer = name, function.answer

    async def ask(self, request: bytes) -> Reply:
        if isinstance(outcome := self._answer(self.view), BotFault):
            raise outcome
        return outcome

    async def aclose(self) -> None:
        pass


class _Seat:
    """Asks a function or a server, and keeps the journal."""

    def __init__(self, player: _FunctionBot | Player, journal: _Journal) -> None:
        self.bot: Bot = player.bot if isinstance(player, Player) else player
        self._player, self._journal = player, journal

    async def ask(
        self, request: bytes, deadline_s: float, *, scored: bool = True, timer: Timer | None = None
    ) -> Answer:
        player, journal = self._player, self._journal
        if scored and journal.so_far:
            known = journal.so_far.popleft()
            if known.fault is not None:
                answer = Answer(BotFault(*known.fault), known.seconds)
            else:
                assert known.choice is not None
                answer = Answer(Reply(known.choice), known.seconds)
        elif isinstance(player, Player):
            journal.write()
            answer = await player.ask(request, deadline_s, scored=scored, timer=timer)
        elif not scored:  # the referee wonders whether the network is down
            answer = Answer(Reply(0), 0.0)
        else:
            journal.write(deadline_s)
            start = time.perf_counter()
            try:
                outcome: Reply | BotFault = await player.ask(request)
            except BotFault as fault:
                outcome = fault
            answer = Answer(outcome, time.perf_counter() - start)
            if answer.seconds > deadline_s:
                answer = Answer(BotFault(*timeout(deadline_s)), deadline_s)
        if scored:
            journal.add(answer)
        return answer


class _Game(RefereedGame):
    """Hands a function its view as it is, which spares encoding and decoding it."""

    def _request(self, bank_ms: int, last_fault: LastFault | None) -> bytes:
        if not isinstance(bot := self._seats[self.game.seat].player.bot, _FunctionBot):
            return super()._request(bank_ms, last_fault)
        bot.view = self._transcript.move_request(self._limits.move_ms, bank_ms, last_fault)
        return b""


def _server(referee: Referee, ready: bytes) -> Player:
    from arena.bots.http.bot import HttpBot, ReadyBot  # slow to import

    return referee.player(HttpBot(msgspec.msgpack.decode(ready, type=ReadyBot)), slots=1)


async def _play(
    parent: Parent[Any], load: Load, bots: dict[str, _FunctionBot], files: set[str]
) -> None:
    journal, servers = _Journal(load.journal), dict[bytes, Player]()
    async with refereeing(load.limits) as referee:
        while True:
            order: Play = parent.receive()
            journal.begin(order.so_far)
            players: dict[str, _FunctionBot | Player] = {**bots}
            for name, ready in order.servers.items():
                players[name] = servers[ready] = servers.get(ready) or _server(referee, ready)
            deal, down = order.deal, list[str]()
            seats = [_Seat(players[name], journal) for name in deal.seats]
            refereed = _Game(deal.game, order.rules, deal.key, seats, load.limits, down.append)
            report: Played | Interrupted
            try:
                report = Played(await refereed.play(referee.watch), down, [*files])
            except ArenaFailure as failure:
                report = Interrupted(failure.bot, failure.what)
            journal.begin([])
            parent.send(report)


def _work(parent: Parent[Any]) -> None:
    # What a function prints is dropped, like a launched bot's, and never taken for a message.
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    load: Load = parent.receive()
    files: set[str] = set()
    if load.watch_reading:
        watch_reading(files)
    functions = {each.name: LoadedFunction(each) for each in load.samples}
    functions |= {each.name: LoadedFunction(each) for each in load.functions}
    parent.send(Loaded({name: each.version for name, each in functions.items()}, [*files]))
    gc.freeze()
    bots = {name: _FunctionBot(name, each) for name, each in functions.items()}
    trio.run(_play, parent, load, bots, files)


if __name__ == "__main__":
    sys.stdout = pipe = os.fdopen(os.dup(1), "w")
    comparison: Parent[Any] = Parent(Load | Play)
    try:
        _work(comparison)
    except ArenaError as error:
        comparison.send(Failed(str(error), is_bug=False))
    except Exception:
        comparison.send(Failed(traceback.format_exc(), is_bug=True))
