"""Decides which game starts next, and where. Pure: it is told what happens.

Tables advance together, so that standings are fair at any moment. But no table waits for one
with a slow or sleeping bot, so such a bot delays only its own games.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from arena.runner.backlog import TableQueue
from arena.runner.slots import GAMES_PER_SLOT, SlotAllocator, Worker

_LEAD = 2  # how many levels a table may be ahead of the others of its bots
_SLOW = 3  # times the typical bot's latency, or its time per slot

_Levels = list[tuple[int, dict[TableQueue, None]]]


class Assignment(NamedTuple):
    table: TableQueue
    number: int
    worker: Worker
    slots: dict[str, int]  # for each bot that plays; the table's other members forfeit


@dataclass(slots=True, eq=False)
class _Bot:
    name: str
    levels: dict[int, dict[TableQueue, None]] = field(default_factory=dict)  # of unfinished tables
    open_games: list[Assignment] = field(default_factory=list)
    concurrency: int = 0  # 0 while it is not present
    forfeits: bool = False
    latency: float | None = None
    keeps_pace: bool = False
    floor: float = math.inf  # the lowest level of the tables that it can count on
    has_better_tables: bool = True  # than those with slow or sleeping opponents

    @property
    def has_room(self) -> bool:
        return self.forfeits or len(self.open_games) < GAMES_PER_SLOT * self.concurrency

    @property
    def may_keep_pace(self) -> bool:
        return self.keeps_pace or (self.concurrency > 0 and self.latency is None)


class Dispatcher:
    def __init__(self, tables: Iterable[TableQueue]) -> None:
        self.lanes = SlotAllocator()
        self._bots: dict[str, _Bot] = {}
        # Bots that may be able to start a game, longest waiting first.
        self._stirred: dict[_Bot, None] = {}
        for table in tables:
            self._list(table)

    @property
    def bots(self) -> list[str]:
        return list(self._bots)

    def has_games_left(self, bot: str) -> bool:
        return bool(self._bots[bot].levels)

    def has_open_games(self, bot: str) -> bool:
        return bool(self._bots[bot].open_games)

    def arrive(self, name: str, concurrency: int) -> None:
        bot = self._bots[name]
        bot.concurrency = concurrency
        self.lanes.set_concurrency(name, concurrency)
        self._stirred[bot] = None

    def leave(self, name: str, *, forfeits: bool = False) -> None:
        """Its unstarted games wait until it arrives again, unless it `forfeits` them."""
        bot = self._bots[name]
        bot.concurrency, bot.forfeits, bot.keeps_pace, bot.latency = 0, forfeits, False, None
        self.mark_all_ready()

    def mark_all_ready(self) -> None:
        self._stirred.update(dict.fromkeys(self._bots.values()))

    def assignments(self) -> Iterator[Assignment]:
        """Starts every game that can start now."""
        while self._stirred and self.lanes.have_room():
            bot = next(iter(self._stirred))
            del self._stirred[bot]
            if choice := self._best_table(bot):
                yield self._start(*choice)

    def finish(self, game: Assignment) -> None:
        self.lanes.close(list(game.slots), game.worker)
        for name in game.slots:
            self._bots[name].open_games.remove(game)
        self._stir(game.table)

    def put_back(self, game: Assignment) -> None:
        """The game was lost with its worker."""
        self.finish(game)
        if game.table.left:
            self._unlist(game.table)
        game.table.put_back(game.number)
        self._list(game.table)

    def note_latency(self, recent: Mapping[str, float]) -> None:
        """Takes the mean latency of some bots' latest requests, and judges who is slow."""
        for name, mean in recent.items():
            if (bot := self._bots[name]).concurrency:
                if bot.latency is None:
                    self._stirred[bot] = None
                bot.latency = mean if bot.latency is None else (bot.latency + mean) / 2
        timed = {bot: bot.latency for bot in self._bots.values() if bot.latency is not None}
        if not timed:
            return
        latency = statistics.median_low(timed.values())
        per_slot = statistics.median_low([mean / bot.concurrency for bot, mean in timed.items()])
        changed = False
        for bot, mean in timed.items():
            keeps_pace = mean <= _SLOW * min(latency, per_slot * bot.concurrency)
            changed |= bot.keeps_pace != keeps_pace
            bot.keeps_pace = keeps_pace
        if changed:
            self.mark_all_ready()

    def _stir(self, table: TableQueue) -> None:
        for name in table.members:
            self._stirred[self._bots[name]] = None

    def _list(self, table: TableQueue) -> None:
        for name in table.members:
            bot = self._bots.get(name) or self._bots.setdefault(name, _Bot(name))
            bot.levels.setdefault(table.level, {})[table] = None

    def _unlist(self, table: TableQueue) -> None:
        level = table.level
        for name in table.members:
            levels = self._bots[name].levels
            del levels[level][table]
            if not levels[level]:
                del levels[level]

    def _best_table(self, bot: _Bot) -> tuple[TableQueue, Worker] | None:
        """The least advanced of the bot's tables that can start a game."""
        bots, levels = self._bots, sorted(bot.levels.items())
        bot.floor = self._lowest(bot, levels, lambda other: other.keeps_pace)
        bot.has_better_tables = math.isfinite(bot.floor) or math.isfinite(
            self._lowest(bot, levels, lambda other: other.may_keep_pace)
        )
        if not bot.has_room:
            return None
        for level, tables in levels:
            if level > bot.floor + _LEAD:
                break
            for table in tables:
                for name in table.members:
                    if not bots[name].has_room:
                        break
                else:
                    playing = [name for name in table.members if not bots[name].forfeits]
                    if self._is_fair(level, playing) and (worker := self.lanes.worker_for(playing)):
                        return table, worker
        return None

    def _lowest(self, bot: _Bot, levels: _Levels, will_do: Callable[[_Bot], bool]) -> float:
        """The lowest level of the bot's tables at which every opponent will do."""
        for level, tables in levels:
            for table in tables:
                for name in table.members:
                    if name != bot.name and not will_do(self._bots[name]):
                        break
                else:
                    return level
        return math.inf

    def _is_fair(self, level: int, playing: list[str]) -> bool:
        for name in playing:
            bot = self._bots[name]
            if level > bot.floor + _LEAD:
                return False
            # Slow and untimed opponents together get half of a bot's games at most.
            if bot.has_better_tables and self._drags(playing, name):
                dragging = sum(self._drags(game.slots, name) for game in bot.open_games)
                if dragging >= bot.concurrency:
                    return False
        return True

    def _drags(self, playing: Iterable[str], name: str) -> bool:
        return not all(self._bots[other].keeps_pace for other in playing if other != name)

    def _start(self, table: TableQueue, worker: Worker) -> Assignment:
        playing = [name for name in table.members if not self._bots[name].forfeits]
        self._unlist(table)
        game = Assignment(table, table.take(), worker, self.lanes.open(playing, worker))
        if table.left:
            self._list(table)
        for name in playing:
            self._bots[name].open_games.append(game)
        self._stir(table)
        return game
