"""What is known of a game once it is over."""

import itertools
import math
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, astuple

from arena.formats.deals import Deal, Members, Scheduled, seed_hash
from arena.protocol.messages import FaultKind
from arena.rules import Ending, Game, IllegalMove, Rules
from arena.rules.notation import replay

_BUCKETS_PER_E = 32  # about 3% a bucket


class Fault(Struct, frozen=True):
    """The part of a fault that may be published."""

    seat: int
    step: int  # the step at which the referee stood in, or the seat forfeited
    kind: FaultKind


class Evidence(Struct, frozen=True):
    """The private part of a fault: what was asked, what came back, and what to change."""

    seat: int
    step: int  # the fault's, which is later than the request's if a plan's first moves stood
    kind: FaultKind
    detail: str
    elapsed_ms: int
    request: bytes
    reply: bytes  # its start


class GameLimits(Struct, frozen=True):
    """The limits that one game was played under. They may differ from run to run."""

    move_ms: int
    bank_ms: int
    strikes: int


class GameResult(Struct, frozen=True, kw_only=True):
    """Everything here is public, and goes by seat."""

    ending: Ending
    winners: tuple[int, ...]
    points: int
    stock_sizes: tuple[int, ...]
    absent: tuple[int, ...]  # out from the start
    forfeits: tuple[int, ...]  # out at the end, so absent seats too
    faults: tuple[Fault, ...]
    limits: GameLimits | None = None  # stores of format 1 did not keep them

    @staticmethod
    def of(
        game: Game, absent: Iterable[int], faults: Iterable[Fault], limits: GameLimits | None = None
    ) -> "GameResult":
        assert game.outcome is not None
        return GameResult(
            ending=game.outcome.ending,
            winners=game.outcome.winners,
            points=game.outcome.points,
            stock_sizes=tuple(map(len, game.stocks)),
            absent=tuple(absent),
            forfeits=tuple(seat for seat, out in enumerate(game.out) if out),
            faults=tuple(faults),
            limits=limits,
        )


class GameRecord(Struct, frozen=True, kw_only=True):
    result: GameResult
    moves: str  # in the rules' notation
    latency: tuple[dict[int, int], ...]  # a histogram for each seat
    evidence: tuple[Evidence, ...]
    excused: int  # requests that the referee's own stall made late, and that cost the bot nothing
    outage: bool = False  # a seat forfeited while every seat was out of reach

    def finished(
        self,
        scheduled: Scheduled,
        deal: Deal,
        attempt: int,
        seed: str,
        versions: Mapping[str, str | None],
    ) -> "FinishedGame":
        game = PlayedGame(
            **asdict(self.result),
            game=deal.game,
            variant=scheduled.variant,
            seats=deal.seats,
            number=scheduled.number,
            attempt=attempt,
            seed_sha256=seed_hash(seed),
            key=deal.key.hex(),
            moves=self.moves,
            versions=tuple(map(versions.get, deal.seats)),
            finished_at=datetime.now(UTC).replace(microsecond=0),
        )
        return FinishedGame(game, self.latency, self.evidence)


def latency_histogram(seconds: Iterable[float]) -> dict[int, int]:
    """Counts by logarithmic bucket. Histograms add up, so percentiles need no list of samples."""
    return dict(Counter([int(math.log1p(each * 1e6) * _BUCKETS_PER_E) for each in seconds]))


def bucket_ms(bucket: float) -> float:
    return math.expm1((bucket + 0.5) / _BUCKETS_PER_E) / 1000


def percentile_ms(histogram: Mapping[int, int], fraction: float) -> float | None:
    remaining = fraction * sum(histogram.values())
    for bucket in sorted(histogram):
        remaining -= histogram[bucket]
        if remaining <= 0:
            return round(bucket_ms(bucket), 2)
    return None


class PlayedGame(GameResult, frozen=True, kw_only=True, omit_defaults=True):
    """What the store keeps of a game, and the published folder shows."""

    game: str  # its id
    variant: str
    seats: tuple[str, ...]
    number: int  # among the games of its pairing
    attempt: int
    seed_sha256: str
    key: str  # in hexadecimal
    moves: str  # in the rules' notation
    # Stores of format 1 kept neither of these.
    versions: tuple[str | None, ...] | None = None  # by seat, from the bots' hellos
    finished_at: datetime | None = None

    @property
    def members(self) -> Members:
        return tuple(sorted(set(self.seats)))

    @property
    def scheduled(self) -> Scheduled:
        return Scheduled(self.variant, self.members, self.number)

    def dealt(self, rules: Rules) -> Game:
        """The game before its first move."""
        return Game(rules, bytes.fromhex(self.key), absent=self.absent)

    def has_own_move(self, seat: int, rules: Rules) -> bool:
        """Return whether a seat's bot took part, and did not leave every choice to the referee.

        A bot that was there and was never asked, as when its rival was absent, took part.
        """
        faulty_steps = {fault.step for fault in self.faults if fault.seat == seat}
        if seat in self.absent or not faulty_steps:
            return seat not in self.absent
        game = self.dealt(rules)
        for _ in itertools.chain([None], replay(game, self.moves)):
            is_asked = game.outcome is None and game.seat == seat and len(game.legal_moves()) > 1
            if is_asked and game.step not in faulty_steps:
                return True
        return False

    def follows_from_its_moves(self, rules: Rules) -> bool:
        game = self.dealt(rules)
        try:
            deque(replay(game, self.moves), maxlen=0)
        except IllegalMove:
            return False
        true = game.outcome and GameResult.of(game, self.absent, self.faults, self.limits)
        return true is not None and astuple(true) == astuple(self)[: len(astuple(true))]


class FinishedGame(NamedTuple):
    """A game on its way to the store."""

    game: PlayedGame
    latency: tuple[dict[int, int], ...] = ()
    evidence: tuple[Evidence, ...] = ()
    void_reason: str | None = None


class Absence(Struct, frozen=True):
    """Why a bot was absent when it was last woken. Like evidence, it is private."""

    bot: str
    at: datetime
    cause: str
    request: bytes  # empty if none got to the bot
    reply: bytes  # its start
    public_cause: str = "it did not answer"  # the only part that visitors see


class Ruling(Struct, frozen=True):
    """A decision that bears on the standings, as it is listed under `actions`."""

    at: datetime
    kind: str
    text: str


class Seed(Struct, frozen=True):
    sha256: str
    seed: str | None  # None until it is revealed


class Void(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A game that was struck out, with the result that it had."""

    game: str
    variant: str
    seats: tuple[str, ...]
    number: int
    winners: tuple[int, ...]
    reason: str
    # A ladder's later pairings went by this game too, so they need these to be worked out again.
    serial: int | None = None  # its place in the order in which games became public, from 1
    versions: tuple[str | None, ...] | None = None

    @property
    def scheduled(self) -> Scheduled:
        return Scheduled(self.variant, tuple(sorted(self.seats)), self.number)
