"""Plays a new bot against an old one until a sequential test knows which is stronger."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from arena.bots.entrant import Entrant, Hosted
from arena.bots.http.bot import ReadyBot
from arena.bots.http.endpoint import Endpoint
from arena.bots.supervisor import supervising
from arena.checks.arguments import Conditions
from arena.checks.redaction import redacted, secrets_of
from arena.formats.match import Match, half_points, side_at
from arena.protocol.messages import FAULT_KINDS, FaultKind
from arena.referee.record import FinishedGame
from arena.rules import PRESETS
from arena.runner.runner import Event, RunnerSettings, running
from arena.stats.sequential import LLR_BOUND, SequentialTest, estimate

Verdict = Literal["stronger", "not_stronger", "inconclusive"]
_VERDICTS: dict[bool | None, Verdict] = {
    True: "stronger",
    False: "not_stronger",
    None: "inconclusive",
}


class Side(Struct, kw_only=True):
    bot: str
    version: str | None = None
    wins: int = 0
    faults: dict[FaultKind, int] = field(default_factory=lambda: dict.fromkeys(FAULT_KINDS, 0))
    first_fault: str | None = None
    absent: str | None = None  # why it could not be woken


class Comparison(Struct, frozen=True, kw_only=True):
    format: int = 1
    verdict: Verdict
    new: Side
    old: Side
    games: int
    draws: int
    pairs: list[int]  # by the new bot's mean score: 0, 1/4, 1/2, 3/4, 1
    score: float | None
    elo: float | None
    elo_low: float | None
    elo_high: float | None
    superiority: float | None
    llr: float
    llr_bound: float = LLR_BOUND
    elo0: float
    elo1: float
    variants: tuple[str, ...]
    seed: str


class MatchGames:
    """Puts a match's games back in the order in which it counts them."""

    def __init__(self, match: Match) -> None:
        self._match, self._next = match, 0
        self._waiting: dict[int, FinishedGame] = {}

    def newly_counted(self, event: Event) -> list[FinishedGame]:
        if not isinstance(event, FinishedGame):
            return []
        self._waiting[event.game.number] = event
        counted = []
        while self._next < 2 * self._match.pairs_counted and self._next in self._waiting:
            counted.append(self._waiting.pop(self._next))
            self._next += 1
        return counted


def same_server(one: Entrant, other: Entrant) -> bool:
    """Whether both are one running bot, whose concurrency the two sides must then share."""

    def address(url: str) -> tuple[object, ...]:
        parsed = Endpoint(url=url).parsed
        host = "127.0.0.1" if parsed.host == "localhost" else parsed.host
        return parsed.scheme, host, parsed.port, parsed.raw_path

    if isinstance(one, Hosted) and isinstance(other, Hosted):
        return address(one.url) == address(other.url)
    return False


async def compare_bots(
    new: Entrant,
    old: Entrant,
    conditions: Conditions,
    test: SequentialTest,
    *,
    max_games: int,
    seed: str,
    on_progress: Callable[[SequentialTest], object] = lambda _: None,
    say: Callable[[str], object] = lambda _: None,
) -> Comparison:
    secrets = [*conditions.secrets, *secrets_of(new), *secrets_of(old)]
    entrants = [replace(new, name="NEW"), replace(old, name="OLD")]
    if same_server(new, old):
        limit = min(filter(None, (new.concurrency, old.concurrency)), default=None)
        entrants = [replace(entrants[0], token=new.token or old.token, concurrency=limit)]
    names = entrants[0].name, entrants[-1].name
    match = Match(names, conditions.variants or [PRESETS["classic"]], max_games // 2, test)
    settings = RunnerSettings(
        limits=conditions.limits,
        seed=seed,
        if_absent="stop",
        say=lambda notice: say(redacted(notice, secrets)),
    )
    sides = [Side(bot=redacted(each.name, secrets)) for each in (new, old)]
    games, versions = MatchGames(match), {}
    async with (
        supervising(secrets=conditions.secrets) as supervisors,
        running(match, entrants, supervisors, settings) as runner,
    ):
        async for event in runner:
            if isinstance(event, ReadyBot):
                versions[event.name] = event.hello.version
            elif counted := games.newly_counted(event):
                for finished in counted:
                    _add_to_sides(finished, sides, secrets)
                on_progress(test)
    for side, name in zip(sides, names, strict=True):
        side.version = (version := versions.get(name)) and redacted(version, secrets)
        side.absent = redacted(str(runner.absent[name]), secrets) if name in runner.absent else None
    return _comparison(test, sides, tuple(match.variants), seed)


def _add_to_sides(finished: FinishedGame, sides: list[Side], secrets: Sequence[str]) -> None:
    game = finished.game
    if (won := half_points(game.number, game.winners)) != 1:
        sides[won == 0].wins += 1
    for fault in game.faults:
        sides[side_at(game.number, fault.seat)].faults[fault.kind] += 1
    for evidence in finished.evidence:
        side = sides[side_at(game.number, evidence.seat)]
        side.first_fault = side.first_fault or redacted(evidence.detail, secrets)


def _comparison(
    test: SequentialTest, sides: list[Side], variants: tuple[str, ...], seed: str
) -> Comparison:
    (new, old), games = sides, 2 * sum(test.counts)
    lead = estimate(test.counts, test.is_stronger) if games else None
    return Comparison(
        verdict=_VERDICTS[test.is_stronger],
        new=new,
        old=old,
        games=games,
        draws=games - new.wins - old.wins,
        pairs=list(test.counts),
        score=lead.score if lead else None,
        elo=lead.elo if lead else None,
        elo_low=lead.low if lead else None,
        elo_high=lead.high if lead else None,
        superiority=lead.superiority if lead else None,
        llr=test.llr,
        elo0=test.elo0,
        elo1=test.elo1,
        variants=variants,
        seed=seed,
    )
