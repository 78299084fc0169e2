"""The tables of one site, of which there are only so many."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import trio

from arena.bots.entrant import Limits
from arena.bots.interface import Bot
from arena.child_process import usable_cores
from arena.referee.referee import Referee
from arena.rules import Rules
from arena.sdk.local import key_from
from arena.web.play.table import Table
from arena.web.thinker import Thinker

MAX_TABLES = 50
MAX_OWN_TABLES = 3  # of one browser
# When all are taken, a table that was left alone for this long goes to a newcomer.
_IDLE_S, _IDLE_BETWEEN_GAMES_S = 600, 60
# A request may wait a moment for the bots, but never with most of the server's threads.
_MAX_WAITING, _WAIT_S, _LOOK_S = 4, 1.0, 0.01

_Result = TypeVar("_Result")


class NoSuchTable(Exception):
    """No open table has that id."""


class NotOwnTable(Exception):
    """The table was opened by another browser."""


class Tables:
    """With `limits`, the opponents are on the clock. With a `seed`, all deals are the same."""

    def __init__(
        self,
        thinker: Thinker,
        opponents: Mapping[str, Callable[[], Bot]],
        variants: Callable[[], Sequence[Rules]],
        *,
        limits: Limits | None = None,
        seed: str | None = None,
    ) -> None:
        self.thinker, self.opponents, self.variants = thinker, opponents, variants
        self.seed, self._limits = seed, limits
        self._tables: dict[str, Table] = {}
        self._referee: Referee | None = None
        self._waiting = 0

    def open(self, rules: Rules, opponent: str, owner: str) -> Table | None:
        """None if every table is in use."""

        async def deal() -> Table | None:
            if not self._make_room(owner):
                return None
            referee, timed = self._the_referee(), self._limits is not None
            make = self.opponents[opponent]
            bots = [referee.player(make(), timed=timed) for _ in range(rules.players - 1)]
            seed = secrets.token_hex() if self.seed is None else self.seed
            table = Table(rules, key_from(seed), bots, referee, owner)
            self._tables[table.id] = table
            self.thinker.start_soon(table.play)
            return table

        return self.thinker.call(deal)

    def _the_referee(self) -> Referee:
        if self._referee is None:
            self._referee = Referee(self._limits or Limits(), usable_cores(), lambda _: None)
            if self._limits is not None:
                self.thinker.start_soon(self._referee.watch.run)
        return self._referee

    def _make_room(self, owner: str) -> bool:
        spare = self.of(owner)
        if len(spare) < MAX_OWN_TABLES:
            if len(self._tables) < MAX_TABLES:
                return True
            spare = [table for table in self._tables.values() if _is_left(table)]
        if spare:
            unwanted = min(spare, key=lambda table: (_is_under_way(table), table.used_at))
            self._tables.pop(unwanted.id).close()
        return bool(spare)

    def of(self, owner: str) -> list[Table]:
        """The latest first."""
        return [table for table in list(self._tables.values())[::-1] if table.owner == owner]

    def at(
        self, table_id: str, owner: str, act: Callable[[Table], _Result], *, wait: bool = False
    ) -> _Result:
        """Call `act` with one of `owner`'s tables, on the loop.

        With `wait`, the bots first get a moment to move.
        """

        async def visit() -> _Result:
            if (table := self._tables.get(table_id)) is None:
                raise NoSuchTable
            if not secrets.compare_digest(table.owner, owner):
                raise NotOwnTable
            table.used_at = time.monotonic()
            if table.waits_for_bots() and wait and self._waiting < _MAX_WAITING:
                self._waiting += 1
                with trio.move_on_after(_WAIT_S):
                    while table.waits_for_bots():  # noqa: ASYNC110, as the referee tells nobody
                        await trio.sleep(_LOOK_S)
                self._waiting -= 1
            return act(table)

        return self.thinker.call(visit)


def _is_under_way(table: Table) -> bool:
    return bool(table.tokens) and table.game.outcome is None


def _is_left(table: Table) -> bool:
    idle_s = _IDLE_S if _is_under_way(table) else _IDLE_BETWEEN_GAMES_S
    return time.monotonic() - table.used_at > idle_s
