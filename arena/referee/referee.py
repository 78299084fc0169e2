"""Referees games: asks the seats in turn, keeps their clocks and strikes, and records it all."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import msgspec
import trio

from arena.bots.entrant import Limits
from arena.bots.http.bot import TransportFactory, best_transport
from arena.bots.interface import BotFault, choice_in
from arena.bots.waking import ReadyBot
from arena.protocol.messages import LastFault
from arena.protocol.transcript import Transcript
from arena.referee.admission import Capacity, usable_cores
from arena.referee.clock import StallWatch
from arena.referee.player import Answer, BotClient, Player
from arena.referee.record import Evidence, Fault, GameRecord, GameResult, latency_histogram
from arena.rules import Game, IllegalMove, Rules
from arena.rules.notation import FORFEIT, to_token
from arena.text import shorten

# A forfeit with one of these suggests that the bot is asleep or down, rather than wrong.
_SIGNS_OF_ABSENCE = ("timeout", "unreachable", "http_status")
_EVIDENCE_PER_SEAT = 10

_encode = msgspec.json.Encoder().encode


class Referee:
    """All games on one event loop share a referee, and with it the limits on what is in flight."""

    def __init__(self, limits: Limits, cores: int, make_transport: TransportFactory) -> None:
        self.limits = limits
        self.watch = StallWatch(limits.move_ms)
        self._capacity = Capacity(limits.move_ms, cores)
        self._make_transport = make_transport

    def client(self, presence: ReadyBot, slots: int | None = None) -> BotClient:
        """The caller closes it. `slots` is this referee's share of the bot's concurrency."""
        return BotClient(
            presence,
            slots or presence.concurrency,
            self.limits.move_ms,
            self._capacity,
            self.watch,
            self._make_transport,
        )

    async def play(
        self,
        game_id: str,
        rules: Rules,
        key: bytes,
        clients: Sequence[Player | None],
        on_down: Callable[[str], object] = lambda _: None,
    ) -> GameRecord:
        """Plays one game. A seat with no client is absent. `on_down` hears who seems gone."""
        return await _Match(game_id, rules, key, clients, self.limits, on_down).play()


@asynccontextmanager
async def refereeing(
    limits: Limits, *, cores: int | None = None, make_transport: TransportFactory = best_transport
) -> AsyncIterator[Referee]:
    _allow_many_connections()
    referee = Referee(limits, cores or max(2, usable_cores()), make_transport)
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


def follow(answer: Answer, transcript: Transcript) -> None:
    """Makes the moves of an answer, or raises `BotFault`. A plan's moves before the fault stand."""
    game, reply = transcript.game, answer.outcome
    if isinstance(reply, BotFault):
        raise reply
    choice = choice_in(reply)
    if isinstance(choice, int):
        legal = game.legal_moves()
        if not 0 <= choice < len(legal):
            detail = f"there is no move {shorten(str(choice), 20)}: legal_moves runs from 0 to"
            raise BotFault("illegal_move", f"{detail} {len(legal) - 1}", reply.body)
        transcript.apply(legal[choice])
        return
    turn = game.turns
    for index, move in enumerate(choice):
        try:
            transcript.apply(move)
        except IllegalMove as error:
            where = f"moves[{index}] of the plan: " if len(choice) > 1 else ""
            raise BotFault("illegal_move", f"{where}{error}", reply.body) from None
        if game.turns != turn or game.outcome is not None:
            return


@dataclass(slots=True)
class _Seat:
    client: Player
    bank_s: float
    last_fault: LastFault | None = None
    seconds: list[float] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


class _Match:
    def __init__(
        self,
        game_id: str,
        rules: Rules,
        key: bytes,
        clients: Sequence[Player | None],
        limits: Limits,
        on_down: Callable[[str], object],
    ) -> None:
        self._seats = {
            number: _Seat(client, limits.bank_ms / 1000)
            for number, client in enumerate(clients)
            if client is not None
        }
        self._absent = [number for number in range(rules.players) if number not in self._seats]
        self._game = Game(rules, key, absent=self._absent)
        self._transcript = Transcript(self._game, game_id)
        self._limits, self._on_down = limits, on_down
        self._faults: list[Fault] = []
        self._evidence: list[Evidence] = []
        self._forfeit_steps: list[int] = []
        self._excused = 0

    async def play(self) -> GameRecord:
        game, transcript, move_ms = self._game, self._transcript, self._limits.move_ms
        move_s = move_ms / 1000
        while game.outcome is None:
            if len(legal := game.legal_moves()) == 1:
                transcript.apply(legal[0])
                if game.step % 256 == 0:  # a game of forced moves must not hog the loop
                    await trio.lowlevel.checkpoint()
                continue
            seat, step = self._seats[game.seat], game.step
            bank_ms = round(seat.bank_s * 1000)
            request = _encode(
                transcript.move_request(move_ms, bank_ms, seat.last_fault, copy=False)
            )
            answer = await seat.client.ask(request, move_s + seat.bank_s)
            seat.last_fault = None
            seat.seconds.append(answer.seconds)
            self._excused += answer.excused
            if answer.seconds > move_s:
                seat.bank_s = max(0.0, seat.bank_s - (answer.seconds - move_s))
            try:
                follow(answer, transcript)
            except BotFault as fault:
                self._strike(seat, fault, step, request, answer.seconds)
        await self._say_game_over()
        return self._record()

    def _strike(self, seat: _Seat, fault: BotFault, step: int, request: bytes, took: float) -> None:
        game, presence = self._game, seat.client.presence
        elapsed_ms, received, detail = round(took * 1000), fault.received, fault.detail
        if token := presence.endpoint.token:  # error pages like to repeat the request's headers
            received = received.replace(token.encode(), b"[token]")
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
            self._on_down(presence.name)

    async def _say_game_over(self) -> None:
        async def tell(number: int, seat: _Seat) -> None:
            message = _encode(self._transcript.game_over(number, seat.last_fault))
            await seat.client.ask(message, self._limits.move_ms / 1000, scored=False)

        async with trio.open_nursery() as telling:
            for number, seat in self._seats.items():
                if seat.client.presence.hello.game_over:
                    telling.start_soon(tell, number, seat)

    def _record(self) -> GameRecord:
        tokens = list(map(to_token, self._transcript.moves))
        for step in reversed(self._forfeit_steps):
            tokens.insert(step, FORFEIT)
        return GameRecord(
            result=GameResult.of(self._game, self._absent, self._faults),
            moves=" ".join(tokens),
            latency=tuple(
                latency_histogram(self._seats[number].seconds if number in self._seats else ())
                for number in range(self._game.rules.players)
            ),
            evidence=tuple(self._evidence),
            excused=self._excused,
        )
