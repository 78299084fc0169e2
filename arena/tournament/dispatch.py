"""Decides which game starts next, and where. Pure: it is told what happens.

Tables advance together, so that standings are fair at any moment. But no table waits for one
with a slow or sleeping bot, so such a bot delays only its own games.
"""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from arena.tournament.backlog import TableQueue
from arena.tournament.lanes import GAMES_PER_SLOT, Lanes, Worker

_LEAD = 2  # how many games a table may be ahead of the others of its bots
_SLOW = 3  # times the typical bot's latency, or its time per slot


class Assignment(NamedTuple):
    table: TableQueue
    number: int
    worker: Worker
    slots: dict[str, int]  # for each bot that plays; the table's other members forfeit


@dataclass(slots=True, eq=False)
class _Bot:
    name: str
    # Its tables with games left, by how many games they have started.
    levels: dict[int, dict[TableQueue, None]] = field(default_factory=dict)
    tables_with: Counter[str] = field(default_factory=Counter)  # its own name counts them all
    open_with: Counter[str] = field(default_factory=Counter)
    open_games: int = 0
    concurrency: int = 0  # 0 while it is not present
    forfeits: bool = False
    latency: float | None = None
    keeps_pace: bool = False
    floor: float = math.inf  # games started at the least advanced table that it can count on

    @property
    def has_room(self) -> bool:
        return self.forfeits or self.open_games < GAMES_PER_SLOT * self.concurrency


class Dispatcher:
    def __init__(self, tables: Iterable[TableQueue]) -> None:
        self.lanes = Lanes()
        self._bots: dict[str, _Bot] = {}
        # Bots that may be able to start a game, longest waiting first.
        self._stirred: dict[_Bot, None] = {}
        self._finished = 0
        for table in tables:
            self._list(table)

    @property
    def bots(self) -> list[str]:
        return list(self._bots)

    def has_games_left(self, bot: str) -> bool:
        return bool(self._bots[bot].levels)

    def open_games(self, bot: str) -> int:
        return self._bots[bot].open_games

    def arrive(self, name: str, concurrency: int) -> None:
        bot = self._bots[name]
        bot.concurrency = concurrency
        self.lanes.set_concurrency(name, concurrency)
        self._stirred[bot] = None

    def leave(self, name: str, *, forfeits: bool = False) -> None:
        """Its unstarted games wait until it arrives again, unless it `forfeits` them."""
        bot = self._bots[name]
        bot.concurrency, bot.forfeits, bot.keeps_pace, bot.latency = 0, forfeits, False, None
        self.stir_all()

    def stir_all(self) -> None:
        self._stirred.update(dict.fromkeys(self._bots.values()))

    def assignments(self) -> Iterator[Assignment]:
        """Starts every game that can start now."""
        while self._stirred and self.lanes.have_room():
            bot = next(iter(self._stirred))
            del self._stirred[bot]
            if choice := self._best_table(bot):
                yield self._start(*choice)

    def finish(self, game: Assignment, latency: Mapping[str, float]) -> None:
        """`latency` is the mean of each bot that was asked anything in the game."""
        self._count(game, -1)
        self.lanes.close(list(game.slots), game.worker)
        for name, mean in latency.items():
            if (bot := self._bots[name]).concurrency:
                bot.latency = mean if bot.latency is None else (bot.latency + mean) / 2
        self._finished += 1
        # A change of pace stirs every bot, which is too dear to do after each game of a big field.
        if self._finished % (1 + len(self._bots) // 4) == 0:
            self._judge_paces()

    def put_back(self, game: Assignment) -> None:
        """The game was lost with its worker."""
        self.finish(game, {})
        if game.table.left:
            self._unlist(game.table)
        game.table.put_back(game.number)
        self._list(game.table)

    def _list(self, table: TableQueue) -> None:
        for name in table.members:
            bot = self._bots.get(name) or self._bots.setdefault(name, _Bot(name))
            bot.levels.setdefault(table.started, {})[table] = None
            for other in table.members:
                bot.tables_with[other] += 1

    def _unlist(self, table: TableQueue) -> None:
        started = table.started
        for name in table.members:
            bot = self._bots[name]
            del bot.levels[started][table]
            if not bot.levels[started]:
                del bot.levels[started]
            for other in table.members:
                bot.tables_with[other] -= 1

    def _best_table(self, bot: _Bot) -> tuple[TableQueue, Worker] | None:
        """The least advanced of the bot's tables that can start a game."""
        bots, levels = self._bots, sorted(bot.levels.items())
        bot.floor = self._floor(bot, levels)
        if not bot.has_room:
            return None
        for started, tables in levels:
            if started > bot.floor + _LEAD:
                break
            for table in tables:
                for name in table.members:
                    if not bots[name].has_room:
                        break
                else:
                    playing = [name for name in table.members if not bots[name].forfeits]
                    if self._is_fair(table, playing) and (worker := self.lanes.worker_for(playing)):
                        return table, worker
        return None

    def _floor(self, bot: _Bot, levels: list[tuple[int, dict[TableQueue, None]]]) -> float:
        for started, tables in levels:
            for table in tables:
                for name in table.members:
                    if not self._bots[name].keeps_pace and name != bot.name:
                        break
                else:
                    return started
        return math.inf

    def _is_fair(self, table: TableQueue, playing: list[str]) -> bool:
        members = [self._bots[name] for name in playing]
        for bot in members:
            if table.started > bot.floor + _LEAD:
                return False
            # A slow opponent gets half of a bot's games at most, while it has others to play.
            for other in members:
                if (
                    not other.keeps_pace
                    and bot.open_with[other.name] >= bot.concurrency
                    and bot.tables_with[other.name] < bot.tables_with[bot.name]
                ):
                    return False
        return True

    def _start(self, table: TableQueue, worker: Worker) -> Assignment:
        playing = [name for name in table.members if not self._bots[name].forfeits]
        self._unlist(table)
        game = Assignment(table, table.take(), worker, self.lanes.open(playing, worker))
        if table.left:
            self._list(table)
        self._count(game, +1)
        return game

    def _count(self, game: Assignment, change: int) -> None:
        for name in game.table.members:
            bot = self._bots[name]
            self._stirred[bot] = None
            if name in game.slots:
                bot.open_games += change
                for other in game.slots:
                    bot.open_with[other] += change

    def _judge_paces(self) -> None:
        timed = {bot: bot.latency for bot in self._bots.values() if bot.latency is not None}
        if not timed:
            return
        latency = statistics.median_low(timed.values())
        per_slot = statistics.median_low([mean / bot.concurrency for bot, mean in timed.items()])
        changed = False
        for bot, mean in timed.items():
            keeps_pace = mean <= _SLOW * min(latency, per_slot * bot.concurrency)
            changed |= bot.keeps_pace and not keeps_pace
            bot.keeps_pace = keeps_pace
        if changed:
            self.stir_all()
