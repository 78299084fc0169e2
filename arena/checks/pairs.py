"""Plays two bots against each other on paired deals.

The bots take alternate seats, then swap and play the same cards. So at a table of any size, each
holds every seat once, and equal bots expect half the score.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import trio

from arena.bots.entrant import Entrant, Hosted, Limits
from arena.bots.http.endpoint import Endpoint
from arena.bots.waking import Absent
from arena.checks.players import Contender, Stopped
from arena.formats.deals import deal
from arena.referee.record import GameRecord
from arena.referee.referee import Referee
from arena.rules import Rules

_MOST_GAMES_AT_ONCE = 64


@dataclass(frozen=True)
class PairedGame:
    rules: Rules
    sides: tuple[int, ...]  # by seat: 0 for the first bot, 1 for the second
    record: GameRecord

    @property
    def half_points(self) -> int:
        """The first bot's: 2 for a win, 1 for a game that both bots share, 0 for a loss."""
        winners = {self.sides[seat] for seat in self.record.result.winners}
        return 1 if len(winners) == 2 else 2 * (0 in winners)


class SideAbsent(Exception):
    def __init__(self, side: int, cause: Absent) -> None:
        super().__init__(str(cause))
        self.side = side


def same_server(one: Entrant, other: Entrant) -> bool:
    """Whether both are one running bot, whose concurrency the two sides must then share."""

    def address(url: str) -> tuple[object, ...]:
        parsed = Endpoint(url=url).parsed
        host = "127.0.0.1" if parsed.host == "localhost" else parsed.host
        return parsed.scheme, host, parsed.port, parsed.raw_path

    return (
        isinstance(one, Hosted)
        and isinstance(other, Hosted)
        and address(one.url) == address(other.url)
    )


class Pairs:
    """Hands each pair to `on_pair` in the order of the schedule, until that returns True.

    The order of finishing would favour whoever wins quickly.
    """

    def __init__(
        self,
        referee: Referee,
        sides: tuple[Contender, Contender],
        variants: Sequence[Rules],
        seed: str,
        on_pair: Callable[[PairedGame, PairedGame], bool],
    ) -> None:
        self._referee, self._sides, self._variants = referee, sides, variants
        self._seed, self._on_pair = seed, on_pair
        self._finished: dict[int, PairedGame] = {}
        self._started = self._handed_on = 0
        self._to_wake = set(sides)
        self._decided = False

    async def play(self, pairs: int, on_failure: Callable[[str], object] = lambda _: None) -> None:
        """Raises `SideAbsent` if a bot cannot be woken, and then its last games do not count."""
        try:
            while not self._decided and self._handed_on < 2 * pairs:
                await self._wake(self._referee.limits, on_failure)
                self._hand_on()
                numbers = self._schedule(2 * pairs)
                slots = sum(side.presence.concurrency for side in self._sides)
                async with trio.open_nursery() as tables:
                    for _ in range(min(slots, _MOST_GAMES_AT_ONCE)):
                        tables.start_soon(self._play_games, numbers)
        finally:
            for side in self._sides:
                await side.aclose()

    async def _wake(self, limits: Limits, on_failure: Callable[[str], object]) -> None:
        for number, side in enumerate(self._sides):
            if side in self._to_wake:
                try:
                    await side.wake(self._variants[0], limits, on_failure)
                except Absent as absence:
                    raise SideAbsent(number, absence) from None
                self._to_wake.remove(side)

    def _schedule(self, games: int) -> Iterator[int]:
        while self._started < games and not self._to_wake and not self._decided:
            self._started += 1
            yield self._started - 1

    async def _play_games(self, numbers: Iterator[int]) -> None:
        with suppress(Stopped):
            for number in numbers:
                rules = self._variants[number // 2 % len(self._variants)]
                sides = tuple((seat + number) % 2 for seat in range(rules.players))
                dealt = deal(self._seed, rules.name, ("one", "other"), number, 0, paired=True)
                players = [self._sides[side] for side in sides]
                record = await self._referee.play(
                    dealt.game, rules, dealt.key, players, self._note_down
                )
                self._finished[number] = PairedGame(rules, sides, record)
                self._hand_on()

    def _note_down(self, name: str) -> None:
        self._to_wake.update(side for side in self._sides if side.presence.name == name)

    def _hand_on(self) -> None:
        while not self._decided and not self._to_wake:
            first, second = self._handed_on, self._handed_on + 1
            if first not in self._finished or second not in self._finished:
                return
            self._handed_on += 2
            if self._on_pair(self._finished.pop(first), self._finished.pop(second)):
                self._decided = True
                for side in self._sides:
                    side.stop_at = -math.inf
