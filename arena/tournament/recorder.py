"""Takes finished games to the store, off the loop that times the bots."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import trio

from arena.formats.round_robin import Members
from arena.referee.record import GameRecord
from arena.runner.messages import Job, Outbox
from arena.storage.results import WritableStore

_Game = tuple[Job, GameRecord]


class Recorder:
    def __init__(
        self, store: WritableStore, seed: str, *, paired: bool, on_stored: Callable[[int], object]
    ) -> None:
        self.stored = 0
        self._store, self._seed, self._paired, self._on_stored = store, seed, paired, on_stored
        self._games: Outbox[_Game] = Outbox()
        self._open_deals: dict[tuple[str, Members, int], list[_Game]] = defaultdict(list)
        self._writing = trio.Lock()

    def add(self, job: Job, record: GameRecord) -> None:
        if not self._paired:
            self._games.put((job, record))
            return
        # Half a deal, once published, would show the cards of its other half.
        deal = (job.rules.name, job.members, job.number // len(job.seats))
        self._open_deals[deal].append((job, record))
        if len(self._open_deals[deal]) == len(job.seats):
            for game in self._open_deals.pop(deal):
                self._games.put(game)

    async def add_version(self, bot: str, version: str) -> None:
        await self._write(partial(self._store.add_version, bot, version))

    async def run(self) -> None:
        while True:
            await self._add_games(await self._games.take())

    async def flush(self) -> None:
        await self._add_games(self._games.take_nowait())

    async def _add_games(self, games: list[_Game]) -> None:
        if games:
            await self._write(partial(self._store.add_games, self._seed, games))
            self.stored += len(games)
            self._on_stored(len(games))

    async def _write(self, change: Callable[[], None]) -> None:
        with trio.CancelScope(shield=True):
            async with self._writing:
                await trio.to_thread.run_sync(change)
