"""Asks one bot, on the clock."""

from collections.abc import Sequence
from typing import Protocol

import trio
from msgspec import Struct
from trio.lowlevel import cancel_shielded_checkpoint

from arena.bots.http.bot import HttpSession, TransportFactory
from arena.bots.http.response import ERROR_BODY_WAIT_S, ExchangeFailed, OutOfResources, Response
from arena.bots.interface import BotFault, timed_out
from arena.bots.waking import ReadyBot
from arena.errors import ArenaError
from arena.referee.admission import Capacity, Gate
from arena.referee.clock import StallWatch

# How long past its deadline a busy bot may take to finish, before it is asked the next thing.
_GRACE_S = (3.0, 10.0)
_ASKS_AFTER_STALLS, _ASKS_AFTER_SHORTAGE = 5, 60
_PAUSE_S = 1.0
_CROWD = 8
# A launched bot is quick while its recent replies take under this share of move_ms.
_QUICK_SHARE, _RECENT_WEIGHT = 0.05, 0.3
# A reply that is dear to parse delays the bot's next request by this many times its cost.
_DEAR_S, _REST_PER_PARSING = 0.002, 20


class Answer(Struct, gc=False):
    outcome: Response | BotFault
    seconds: float  # on the bot's clock
    excused: bool = False  # the referee stalled meanwhile


class Player(Protocol):
    """Whoever sits at a table, as the referee sees it."""

    presence: ReadyBot

    async def ask(self, body: bytes, deadline_s: float, *, scored: bool = True) -> Answer: ...


class BotClient:
    """Has at most `slots` requests in flight, and as many connections open."""

    def __init__(
        self,
        presence: ReadyBot,
        slots: int,
        move_ms: int,
        capacity: Capacity,
        watch: StallWatch,
        make_transport: TransportFactory,
    ) -> None:
        self.presence = presence
        self._move_s, self._capacity, self._watch = move_ms / 1000, capacity, watch
        self._make_transport = make_transport
        self._now = trio.lowlevel.current_clock().current_time
        self._idle_lines: list[HttpSession] = []
        self._worth_waiting_for = True
        self._quick_s = _QUICK_SHARE * self._move_s
        self._recent_s = 2 * self._quick_s  # it has yet to show that it is quick
        self._asked, self._total_s = 0, 0.0
        self._rest_until = 0.0
        # No bot may fill more than half of a shared gate, so a hung one holds up only itself.
        own = Gate(min(slots, capacity.in_flight.places // 2))
        self._thinking_gates = self._quick_gates = [own, capacity.in_flight]
        if presence.launched:
            share = Gate(max(1, capacity.thinking.places // 2))
            self._thinking_gates = [own, share, capacity.thinking, capacity.in_flight]
            self._quick_gates = [own, capacity.quick, capacity.in_flight]

    async def ask(self, body: bytes, deadline_s: float, *, scored: bool = True) -> Answer:
        """Posts `body`. Unless it is `scored`, nothing is excused or waited for."""
        if self._rest_until and self._rest_until > self._now():
            await trio.sleep_until(self._rest_until)
        gates = self._quick_gates if self._recent_s < self._quick_s else self._thinking_gates
        thinks = len(gates) > len(self._quick_gates)
        entered = 0
        try:
            for gate in gates:
                if not gate.enter_nowait():
                    await gate.enter()
                entered += 1
            if thinks:
                self._capacity.make_room_for_thinkers()
            line = self._idle_lines.pop() if self._idle_lines else self._new_line()
            try:
                answer = await self._ask_until_judged(line, body, deadline_s, scored)
            finally:
                self._idle_lines.append(line)
        finally:
            _leave(gates[:entered])
            if thinks:
                self._capacity.make_room_for_thinkers()
        self._recent_s += _RECENT_WEIGHT * (answer.seconds - self._recent_s)
        self._asked += 1
        self._total_s += answer.seconds
        return answer

    def take_mean_latency(self) -> float | None:
        """Of the requests since the last call, if there were any."""
        asked, total_s, self._asked, self._total_s = self._asked, self._total_s, 0, 0.0
        return total_s / asked if asked else None

    def _pay_for_parsing(self, cpu_s: float) -> None:
        if cpu_s > _DEAR_S:
            self._rest_until = max(self._rest_until, self._now()) + _REST_PER_PARSING * cpu_s

    def _new_line(self) -> HttpSession:
        return HttpSession(self.presence.endpoint, self._make_transport, self._pay_for_parsing)

    async def _ask_until_judged(
        self, line: HttpSession, body: bytes, deadline_s: float, scored: bool
    ) -> Answer:
        asked_again = 0
        while True:
            patient = scored and self._worth_waiting_for
            grace = min(max(deadline_s, _GRACE_S[0]), _GRACE_S[1]) if patient else 0
            outcome: Response | ExchangeFailed | None = None
            # In a crowd, all send together, and all read and stop their clocks together. No game's
            # work then falls on another's clock, and a busy server is woken less often.
            if crowded := self._capacity.in_flight.taken > _CROWD:
                await cancel_shielded_checkpoint()
            start = self._now()
            with trio.CancelScope(deadline=start + deadline_s + grace):
                try:
                    outcome = await line.post(body)
                except ExchangeFailed as failure:
                    outcome = failure
            seconds = self._now() - start
            if crowded:
                await cancel_shielded_checkpoint()
            if type(outcome) is Response and seconds <= self._move_s:
                self._worth_waiting_for = True
                return Answer(outcome, seconds, asked_again > 0)
            stalled = self._watch.stalled_since(start)
            seconds = max(0.0, seconds - stalled)
            if not (
                scored
                and await self._is_our_doing(outcome, seconds, deadline_s, stalled, asked_again)
            ):
                break
            asked_again += 1
        if scored:
            self._worth_waiting_for = outcome is not None
        if seconds > deadline_s:
            await line.aclose()
        excused = asked_again > 0 or (stalled > 0 and seconds <= deadline_s)
        return Answer(_judged(outcome, seconds, deadline_s), min(seconds, deadline_s), excused)

    async def _is_our_doing(
        self,
        outcome: Response | ExchangeFailed | None,
        seconds: float,
        deadline_s: float,
        stalled: float,
        asked_again: int,
    ) -> bool:
        """Whether the bot did not get a fair chance, and must be asked again."""
        if isinstance(outcome, Response):
            return False
        if isinstance(outcome, OutOfResources) or self._watch.just_woke():
            if asked_again >= _ASKS_AFTER_SHORTAGE and outcome is not None:
                raise ArenaError(f"{outcome.detail}. Mend that, then run the command again.")
            await trio.sleep(_PAUSE_S)
            return True
        # A server may well hang up on a referee that froze in mid-request.
        hindered = stalled > 0 if outcome is None else stalled > _PAUSE_S
        return hindered and seconds < deadline_s and asked_again < _ASKS_AFTER_STALLS

    async def aclose(self) -> None:
        """Closes the idle connections. Each keeps its slot until it is closed."""
        own = self._quick_gates[0]

        async def close(line: HttpSession) -> None:
            try:
                await line.aclose()
            finally:
                own.leave()

        async with trio.open_nursery() as closing:
            while self._idle_lines and own.enter_nowait():
                closing.start_soon(close, self._idle_lines.pop())


def _leave(gates: Sequence[Gate]) -> None:
    for gate in gates:
        gate.leave()


def _judged(
    outcome: Response | ExchangeFailed | None, seconds: float, deadline_s: float
) -> Response | BotFault:
    if isinstance(outcome, Response):
        # The wait for a refused reply's body was our choice, and makes no timeout of it.
        allowed = deadline_s + (ERROR_BODY_WAIT_S if outcome.is_refused else 0)
        return outcome if seconds <= allowed else timed_out(deadline_s, seconds)
    if outcome is None or seconds > deadline_s:
        return timed_out(deadline_s, None)
    return BotFault(outcome.kind, outcome.detail, outcome.received)
