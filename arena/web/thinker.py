"""The site's slow work: the sample bots' moves, hints and reviews.

One process does it all, an order at a time, so that visitors can take neither the site's threads
nor a core from a bot on the clock. It starts with the first order.
"""

import logging
import math
import queue
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import trio

from arena.bots.entrant import SAMPLE_BOTS
from arena.bots.interface import Bot, Reply
from arena.protocol.messages import Hello
from arena.protocol.replies import parse_reply
from arena.system.child_process import Child
from arena.web.thinker_main import Choose, Order, Outcome, StepBack

_MAX_PENDING, _MAX_KEPT = 20, 200  # hints and reviews
_IDLE_S = 0.02
_PENDING = b'{"pending":true}'
_FAILED = b'{"problem":"That failed. The server\'s terminal says why."}'

_Result = TypeVar("_Result")
_log = logging.getLogger("arena.web")


class Thinker:
    """Its event loop has a thread of its own. `call` is the way there from a request's thread."""

    def __init__(self, *, lowest_priority: bool) -> None:
        self.lowest_priority = lowest_priority
        self._starting = threading.Lock()
        self._token: trio.lowlevel.TrioToken | None = None
        self._child: Child[Outcome] | None = None
        self._busy, self._in_line = trio.Lock(), trio.Lock()
        self._pending: set[Order] = set()
        self._kept: dict[Order, bytes] = {}

    def samples(self) -> dict[str, Callable[[], Bot]]:
        return {name: partial(_SampleBot, name, self) for name in SAMPLE_BOTS}

    def call(self, function: Callable[[], Awaitable[_Result]]) -> _Result:
        with self._starting:
            if self._token is None:
                tokens: queue.SimpleQueue[trio.lowlevel.TrioToken] = queue.SimpleQueue()
                threading.Thread(target=trio.run, args=[self._loop, tokens], daemon=True).start()
                self._token = tokens.get()
        return trio.from_thread.run(function, trio_token=self._token)

    async def _loop(self, tokens: "queue.SimpleQueue[trio.lowlevel.TrioToken]") -> None:
        async with trio.open_nursery() as self._nursery:
            tokens.put(trio.lowlevel.current_trio_token())
            await trio.sleep_forever()

    def start_soon(self, task: Callable[[], Awaitable[object]]) -> None:
        """Only on the loop. A task that fails is logged, and the others go on."""

        async def guarded() -> None:
            try:
                await task()
            except Exception:
                _log.exception("Error in the site's background work")

        self._nursery.start_soon(guarded)

    async def think(self, order: Order) -> bytes:
        """The order's outcome, as JSON."""
        async with self._busy:
            # An outcome that was left unread would be taken for the next order's.
            with trio.CancelScope(shield=True):
                try:
                    outcome = await self._ask(order)
                except EOFError:  # something killed it
                    outcome = await self._ask(order)
        if outcome.bug:
            raise RuntimeError(outcome.bug)
        return outcome.json

    async def think_when_idle(self, order: Order) -> bytes:
        """Like `think`, but the bots' moves at the tables go first."""
        async with self._in_line:
            await trio.sleep(_IDLE_S)
            while self._busy.locked():  # noqa: ASYNC110, as it is free for a moment between moves
                await trio.sleep(_IDLE_S)
            return await self.think(order)

    def outcome_so_far(self, order: Order) -> bytes:
        """For a browser that asks until it gets more than `{"pending": true}`. It never waits."""

        async def work() -> None:
            outcome = _FAILED
            try:
                outcome = await self.think_when_idle(order)
            finally:
                self._pending.remove(order)
                self._kept[order] = outcome
                if len(self._kept) > _MAX_KEPT:
                    del self._kept[next(iter(self._kept))]

        async def look() -> bytes:
            is_new = order not in self._kept and order not in self._pending
            if is_new and len(self._pending) < _MAX_PENDING:
                self._pending.add(order)
                self.start_soon(work)
            return self._kept.get(order, _PENDING)

        return self.call(look)

    async def _ask(self, order: Order) -> Outcome:
        orders = [order]
        if self._child is None:
            self._child = await Child.start(Choose.__module__, Outcome)
            orders = [StepBack(), order] if self.lowest_priority else orders
        try:
            for each in orders:
                await self._child.send(each)
                outcome = await self._child.receive()
        except EOFError:
            await self._end_child()
            raise
        return outcome

    async def _end_child(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.aclose()

    def close(self) -> None:
        """Ends the process now. Otherwise it ends with this one."""

        async def end() -> None:
            async with self._busy:
                await self._end_child()

        self.call(end)


class _SampleBot:
    hello, concurrency, requests_per_minute = Hello(), 1, math.inf
    shares_cores, not_before = False, 0.0

    def __init__(self, name: str, thinker: Thinker) -> None:
        self.name, self._thinker = name, thinker

    async def ask(self, request: bytes) -> Reply:
        return Reply(parse_reply(await self._thinker.think(Choose(self.name, request))))

    async def aclose(self) -> None:
        pass
