"""Referees games: asks the seats in turn, keeps their clocks and strikes, and records it all."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

import msgspec
import trio

from arena.bots.entrant import Limits
from arena.bots.interface import Bot, BotFault
from arena.child_process import usable_cores
from arena.protocol.messages import LastFault
from arena.protocol.transcript import Transcript
from arena.referee.admission import Admission, Capacity
from arena.referee.clock import Answer, Clock, StallWatch, Timer
from arena.referee.record import (
    Evidence,
    Fault,
    GameLimits,
    GameRecord,
    GameResult,
    latency_histogram,
)
from arena.rules import Game, IllegalMove, Rules
from arena.rules.notation import FORFEIT, to_token

# A forfeit with one of these suggests that the bot is asleep or down, rather than wrong.
_SIGNS_OF_ABSENCE = ("timeout", "unreachable", "http_status")
_EVIDENCE_PER_SEAT = 10

_encode = msgspec.json.Encoder().encode


class Seated(Protocol):
    """A `Player`, or something that watches one."""

    @property
    def bot(self) -> Bot: ...

    async def ask(
        self, request: bytes, deadline_s: float, *, scored: bool = True, timer: Timer | None = None
    ) -> Answer: ...


class Player:
    """A bot as it sits in games: each request waits for admission, and then goes on the clock."""

    def __init__(self, bot: Bot, admission: Admission, clock: Clock | None) -> None:
        self.bot, self._admission, self._clock = bot, admission, clock
        self._asked, self._total_s = 0, 0.0

    async def ask(
        self, request: bytes, deadline_s: float, *, scored: bool = True, timer: Timer | None = None
    ) -> Answer:
        bot = self.bot
        if self._clock is None:
            try:
                return Answer(await bot.ask(request), 0.0)
            except BotFault as fault:
                return Answer(fault, 0.0)
        if bot.not_before and bot.not_before > trio.current_time():
            await trio.sleep_until(bot.not_before)
        admitted = await self._admission.enter()
        try:
            answer = await self._clock.time(bot, request, deadline_s, scored, timer)
        finally:
            self._admission.leave(admitted)
        self._admission.note_latency(answer.seconds)
        self._asked += 1
        self._total_s += answer.seconds
        return answer

    def take_mean_latency(self) -> float | None:
        """Of the requests since the last call, if there were any."""
        asked, total_s, self._asked, self._total_s = self._asked, self._total_s, 0, 0.0
        return total_s / asked if asked else None

    async def aclose(self) -> None:
        # A new connection beside one that is still closing would be one too many for the bot.
        with self._admission.holding_free_slots():
            await self.bot.aclose()


class Referee:
    """All games on one event loop share a referee, and with it the limits on what is in flight."""

    def __init__(self, limits: Limits, cores: int) -> None:
        self.limits = limits
        self.watch = StallWatch(limits.move_ms)
        self._capacity = Capacity(limits.move_ms, cores)

    def player(self, bot: Bot, slots: int | None = None, *, timed: bool = True) -> Player:
        """The caller closes it. `slots` is this referee's share of the bot's concurrency."""
        capacity = self._capacity
        admission = Admission(capacity, slots or bot.concurrency, shares_cores=bot.shares_cores)
        clock = Clock(self.limits.move_ms, self.watch, capacity) if timed else None
        return Player(bot, admission, clock)

    def play(
        self,
        game_id: str,
        rules: Rules,
        key: bytes,
        players: Sequence[Seated | None],
        on_down: Callable[[str], object] = lambda _: None,
    ) -> Awaitable[GameRecord]:
        """Plays one game. A seat with no player is absent. `on_down` hears who seems gone."""
        return _RefereedGame(game_id, rules, key, players, self.limits, on_down).play(self.watch)


@asynccontextmanager
async def refereeing(limits: Limits, *, cores: int | None = None) -> AsyncIterator[Referee]:
    _allow_many_connections()
    referee = Referee(limits, cores or max(2, usable_cores()))
    async with trio.open_nursery() as background:
        background.start_soon(referee.watch.run)
        yield referee
        background.cancel_scope.cancel()


def _allow_many_connections() -> None:
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < 10_000:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(hard, 10_000) if hard > 0 else 10_000, hard)
            )


def apply_answer(answer: Answer, transcript: Transcript) -> BotFault | None:
    """Makes the moves of an answer, and returns its fault. A plan's moves before that stand."""
    if isinstance(outcome := answer.outcome, BotFault):
        return outcome
    try:
        transcript.apply_choice(outcome.choice)
    except IllegalMove as error:
        return BotFault("illegal_move", str(error), outcome.received)
    return None


@dataclass(slots=True)
class _Seat:
    player: Seated
    bank_s: float
    last_fault: LastFault | None = None
    seconds: list[float] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


class _RefereedGame:
    def __init__(
        self,
        game_id: str,
        rules: Rules,
        key: bytes,
        players: Sequence[Seated | None],
        limits: Limits,
        on_down: Callable[[str], object],
    ) -> None:
        self._seats = {
            number: _Seat(player, limits.bank_ms / 1000)
            for number, player in enumerate(players)
            if player is not None
        }
        self._absent = [number for number in range(rules.players) if number not in self._seats]
        self._game = Game(rules, key, absent=self._absent)
        self._transcript = Transcript(self._game, game_id)
        self._limits, self._on_down = limits, on_down
        self._faults: list[Fault] = []
        self._evidence: list[Evidence] = []
        self._forfeit_steps: list[int] = []
        self._excused = 0

    async def play(self, watch: StallWatch) -> GameRecord:
        game, transcript, move_ms = self._game, self._transcript, self._limits.move_ms
        move_s = move_ms / 1000
        with watch.timer() as timer:
            for number in transcript.decisions():
                if number is None:
                    await trio.lowlevel.checkpoint()
                    continue
                seat, step = self._seats[number], game.step
                bank_ms = round(seat.bank_s * 1000)
                request = _encode(
                    transcript.move_request(move_ms, bank_ms, seat.last_fault, copy=False)
                )
                answer = await seat.player.ask(request, move_s + seat.bank_s, timer=timer)
                seat.last_fault = None
                seat.seconds.append(answer.seconds)
                self._excused += answer.excused
                if answer.seconds > move_s:
                    seat.bank_s = max(0.0, seat.bank_s - (answer.seconds - move_s))
                if fault := apply_answer(answer, transcript):
                    self._strike(seat, fault, step, request, answer.seconds)
        await self._say_game_over()
        return self._record()

    def _strike(self, seat: _Seat, fault: BotFault, step: int, request: bytes, took: float) -> None:
        game = self._game
        elapsed_ms, received, detail = round(took * 1000), fault.received, fault.detail
        if fault.kind == "timeout":
            seat.bank_s = 0.0
        seat.last_fault = LastFault(fault.kind, detail, step, elapsed_ms)
        seat.faults.append(Fault(game.seat, game.step, fault.kind))
        self._faults.append(seat.faults[-1])
        if len(seat.faults) <= _EVIDENCE_PER_SEAT:
            self._evidence.append(
                Evidence(game.seat, step, fault.kind, detail, elapsed_ms, request, received)
            )
        if len(seat.faults) < self._limits.strikes:
            self._transcript.apply(game.legal_moves()[0])
            return
        self._forfeit_steps.append(game.step)
        game.forfeit()
        if any(each.kind in _SIGNS_OF_ABSENCE for each in seat.faults):
            self._on_down(seat.player.bot.name)

    async def _say_game_over(self) -> None:
        async def tell(number: int, seat: _Seat) -> None:
            message = _encode(self._transcript.game_over(number, seat.last_fault))
            await seat.player.ask(message, self._limits.move_ms / 1000, scored=False)

        async with trio.open_nursery() as telling:
            for number, seat in self._seats.items():
                if seat.player.bot.hello.game_over:
                    telling.start_soon(tell, number, seat)

    def _record(self) -> GameRecord:
        tokens = list(map(to_token, self._transcript.moves))
        for step in reversed(self._forfeit_steps):
            tokens.insert(step, FORFEIT)
        limits = GameLimits(self._limits.move_ms, self._limits.bank_ms, self._limits.strikes)
        return GameRecord(
            result=GameResult.of(self._game, self._absent, self._faults, limits),
            moves=" ".join(tokens),
            latency=tuple(
                latency_histogram(self._seats[number].seconds if number in self._seats else ())
                for number in range(self._game.rules.players)
            ),
            evidence=tuple(self._evidence),
            excused=self._excused,
        )
