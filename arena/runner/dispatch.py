"""Decides which game starts next, and where. Pure: it is told what happens.

Pairings advance together, so that standings are fair at any moment. But no pairing waits for one
with a slow or sleeping bot, so such a bot delays only its own games.
"""

# MERGED:
# Shares each bot's concurrency among workers, so that together they never exceed it.

import bisect
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from arena.formats.deals import Members, Scheduled
from arena.formats.interface import Format, Series

# Enough to keep a bot busy while its opponents think. An outage costs these games and no more.
GAMES_PER_SLOT = 2
_GAMES_PER_WORKER = 256


@dataclass(eq=False)
class Worker:
    """A referee's event loop, here or in another process."""

    name: str
    machine: str
    fallback: bool = False  # it plays only the games that no other worker can
    barred: set[str] = field(default_factory=set)  # bots that it cannot reach
    open_games: int = 0


@dataclass(slots=True)
class _Share:
    slots: int
    open_games: int = 0


class SlotAllocator:
    """A worker holds some of a bot's slots for as long as it has a game of that bot open."""

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self._concurrency: dict[str, int] = {}
        self._held: dict[str, dict[Worker, _Share]] = {}

    def set_concurrency(self, bot: str, concurrency: int) -> None:
        self._concurrency[bot] = concurrency
        self._held.setdefault(bot, {})

    def have_room(self) -> bool:
        others = [worker for worker in self.workers if not worker.fallback]
        spare_needed = not others or any(worker.barred for worker in others)
        workers = self.workers if spare_needed else others
        return any(worker.open_games < _GAMES_PER_WORKER for worker in workers)

    def worker_for(self, bots: Sequence[str]) -> Worker | None:
        """The idlest worker that could open a game between `bots` now."""
        ready = [
            worker
            for worker in self._reaching(bots)
            if worker.open_games < _GAMES_PER_WORKER
            and all(self._has_room(bot, worker) for bot in bots)
        ]
        return min(ready, key=lambda worker: worker.open_games, default=None)

    def _reaching(self, bots: Iterable[str]) -> list[Worker]:
        able = [each for each in self.workers if not each.fallback and each.barred.isdisjoint(bots)]
        return able or [each for each in self.workers if each.fallback]

    def _has_room(self, bot: str, worker: Worker) -> bool:
        if held := self._held[bot].get(worker):
            return held.open_games < GAMES_PER_SLOT * held.slots
        return self._free_slots(bot) > 0

    def _free_slots(self, bot: str) -> int:
        return self._concurrency[bot] - sum(held.slots for held in self._held[bot].values())

    def open(self, bots: Sequence[str], worker: Worker) -> dict[str, int]:
        """Notes a new game, and returns how many slots the worker holds of each bot."""
        worker.open_games += 1
        for bot in bots:
            if worker not in self._held[bot]:
                share = math.ceil(self._concurrency[bot] / len(self._reaching([bot])))
                self._held[bot][worker] = _Share(min(share, self._free_slots(bot)))
            self._held[bot][worker].open_games += 1
        return {bot: self._held[bot][worker].slots for bot in bots}

    def close(self, bots: Sequence[str], worker: Worker) -> None:
        worker.open_games -= 1
        for bot in bots:
            held = self._held[bot][worker]
            held.open_games -= 1
            if not held.open_games:
                del self._held[bot][worker]


_LEAD = 2  # how many levels a queue may be ahead of the others of its bots
_SLOW = 3  # times the typical bot's latency, or its time per slot


@dataclass(slots=True, eq=False)
class PairingQueue:
    """The numbers of one pairing's unstarted games. There can be millions, hence ranges."""

    variant: str
    members: Members
    games_per_deal: int
    numbers: list[range] = field(default_factory=list)

    @property
    def level(self) -> int:
        """How far on it is. A begun paired deal goes first, as it is shown only when whole."""
        deals, begun = divmod(self.numbers[0].start, self.games_per_deal)
        return deals if self.games_per_deal == 1 else 2 * deals - bool(begun)

    def remove(self, number: int) -> None:
        for index, each in enumerate(self.numbers):
            if number in each:
                rest = range(each.start, number), range(number + 1, each.stop)
                self.numbers[index : index + 1] = filter(None, rest)
                return


_Levels = list[tuple[int, dict[PairingQueue, None]]]
_Choice = tuple[PairingQueue, Worker]


class Assignment(NamedTuple):
    game: Scheduled
    worker: Worker
    slots: dict[str, int]  # for each bot that plays; the queue's other members forfeit


@dataclass(slots=True, eq=False)
class _Bot:
    name: str
    levels: dict[int, dict[PairingQueue, None]] = field(
        default_factory=dict
    )  # of unfinished queues
    open_games: list[Assignment] = field(default_factory=list)
    concurrency: int = 0  # 0 while it is not present
    forfeits: bool = False
    latency: float | None = None
    keeps_pace: bool = False
    floor: float = math.inf  # the lowest level of the queues that it can count on
    has_better_queues: bool = True  # than those with slow or sleeping opponents

    @property
    def has_room(self) -> bool:
        return self.forfeits or len(self.open_games) < GAMES_PER_SLOT * self.concurrency

    @property
    def may_keep_pace(self) -> bool:
        return self.keeps_pace or (self.concurrency > 0 and self.latency is None)


class Dispatcher:
    def __init__(self, format: Format) -> None:
        self.slots = SlotAllocator()
        self.is_draining = False
        self._format = format
        self._bots: dict[str, _Bot] = {}
        self._queues: dict[tuple[str, Members], PairingQueue] = {}
        # Bots that may be able to start a game, longest waiting first.
        self._ready: dict[_Bot, None] = {}

    def add(self, series: Series) -> None:
        if self.is_draining:
            return
        variant, members, numbers = series
        if (queue := self._queues.get((variant, members))) is None:
            deal = self._format.sharing_cards(Scheduled(variant, members, numbers.start))
            queue = self._queues[variant, members] = PairingQueue(variant, members, len(deal))
        self._unlist(queue)
        bisect.insort(queue.numbers, numbers, key=lambda each: each.start)
        self._list(queue)

    def reload(self, under_way: Iterable[Scheduled] = ()) -> None:
        """Replaces the unstarted games with those that the format has due."""
        if self.is_draining:
            return
        self._queues.clear()
        for bot in self._bots.values():
            bot.levels.clear()
        for series in self._format.due():
            self.add(series)
        for game in under_way:
            self._take(game)

    def drain(self) -> None:
        """From now on, only the rest of a paired deal that is begun can start."""
        if self.is_draining:
            return
        self.is_draining = True
        for queue in self._queues.values():
            self._unlist(queue)
            size = queue.games_per_deal
            begun = (each[: -each.start % size] for each in queue.numbers[:1])
            queue.numbers = list(filter(None, begun))
            self._list(queue)

    def _take(self, game: Scheduled) -> None:
        if queue := self._queues.get((game.variant, game.members)):
            self._unlist(queue)
            queue.remove(game.number)
            self._list(queue)

    def _bot(self, name: str) -> _Bot:
        return self._bots.get(name) or self._bots.setdefault(name, _Bot(name))

    def has_games_left(self, bot: str) -> bool:
        return bool(self._bot(bot).levels)

    def pairings_left(self) -> list[Members]:
        """The least advanced first."""
        queues = (queue for queue in self._queues.values() if queue.numbers)
        return [queue.members for queue in sorted(queues, key=lambda queue: queue.level)]

    def has_open_games(self, bot: str) -> bool:
        return bool(self._bot(bot).open_games)

    def arrive(self, name: str, concurrency: int) -> None:
        bot = self._bot(name)
        bot.concurrency = concurrency
        self.slots.set_concurrency(name, concurrency)
        self._ready[bot] = None

    def leave(self, name: str, *, forfeits: bool = False) -> None:
        """Its unstarted games wait until it arrives again, unless it `forfeits` them."""
        bot = self._bot(name)
        bot.concurrency, bot.forfeits, bot.keeps_pace, bot.latency = 0, forfeits, False, None
        self.mark_all_ready()

    def mark_all_ready(self) -> None:
        self._ready.update(dict.fromkeys(self._bots.values()))

    def assignments(self) -> Iterator[Assignment]:
        """Starts every game that can start now."""
        while self._ready and self.slots.have_room():
            bot = next(iter(self._ready))
            del self._ready[bot]
            if choice := self._best_queue(bot):
                yield self._start(*self._most_urgent(choice, bot))

    def _most_urgent(self, choice: _Choice, chooser: _Bot) -> _Choice:
        """Return `choice`, unless one of its opponents can start a game that is further behind.

        Otherwise the bot that chooses first could take an opponent's free slot time after time.
        """
        for other in map(self._bot, choice[0].members):
            if other in self._ready and min(other.levels) < choice[0].level:
                own = self._best_queue(other)
                if own is not None and own[0].level < choice[0].level:
                    self._ready[chooser] = None
                    return own
        return choice

    def finish(self, assignment: Assignment) -> None:
        self.slots.close(list(assignment.slots), assignment.worker)
        for name in assignment.slots:
            self._bots[name].open_games.remove(assignment)
        self._ready.update(dict.fromkeys(map(self._bot, assignment.game.members)))

    def put_back(self, assignment: Assignment) -> None:
        """The game gave no result, and is to be played again."""
        self.finish(assignment)
        variant, members, number = assignment.game
        if self._format.includes(assignment.game):
            self.add(Series(variant, members, range(number, number + 1)))

    def note_latency(self, recent: Mapping[str, float]) -> None:
        """Takes the mean latency of some bots' latest requests, and judges who is slow."""
        for name, mean in recent.items():
            if (bot := self._bots[name]).concurrency:
                if bot.latency is None:
                    self._ready[bot] = None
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

    def _list(self, queue: PairingQueue) -> None:
        for bot in map(self._bot, queue.members):
            self._ready[bot] = None
            if queue.numbers:
                bot.levels.setdefault(queue.level, {})[queue] = None

    def _unlist(self, queue: PairingQueue) -> None:
        if queue.numbers:
            level = queue.level
            for bot in map(self._bot, queue.members):
                del bot.levels[level][queue]
                if not bot.levels[level]:
                    del bot.levels[level]

    def _best_queue(self, bot: _Bot) -> _Choice | None:
        """The least advanced of the bot's queues that can start a game."""
        bots, levels = self._bots, sorted(bot.levels.items())
        bot.floor = self._lowest(bot, levels, lambda other: other.keeps_pace)
        bot.has_better_queues = math.isfinite(bot.floor) or math.isfinite(
            self._lowest(bot, levels, lambda other: other.may_keep_pace)
        )
        if not bot.has_room:
            return None
        for level, queues in levels:
            if level > bot.floor + _LEAD:
                break
            for queue in queues:
                for name in queue.members:
                    if not bots[name].has_room:
                        break
                else:
                    playing = [name for name in queue.members if not bots[name].forfeits]
                    if self._is_fair(level, playing) and (worker := self.slots.worker_for(playing)):
                        return queue, worker
        return None

    def _lowest(self, bot: _Bot, levels: _Levels, will_do: Callable[[_Bot], bool]) -> float:
        """The lowest level of the bot's queues at which every opponent will do."""
        for level, queues in levels:
            for queue in queues:
                for name in queue.members:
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
            if bot.has_better_queues and self._has_slow_opponent(playing, name):
                slow_games = sum(
                    self._has_slow_opponent(game.slots, name) for game in bot.open_games
                )
                if slow_games >= bot.concurrency:
                    return False
        return True

    def _has_slow_opponent(self, playing: Iterable[str], name: str) -> bool:
        return not all(self._bots[other].keeps_pace for other in playing if other != name)

    def _start(self, queue: PairingQueue, worker: Worker) -> Assignment:
        playing = [name for name in queue.members if not self._bots[name].forfeits]
        game = Scheduled(queue.variant, queue.members, queue.numbers[0].start)
        self._take(game)
        assignment = Assignment(game, worker, self.slots.open(playing, worker))
        for name in playing:
            self._bots[name].open_games.append(assignment)
        return assignment
