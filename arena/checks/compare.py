"""Plays a new bot against an old one until a sequential test knows which is stronger."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from arena.bots.entrant import Entrant, Limits
from arena.bots.supervisor import hosting
from arena.checks.pairs import PairedGame, Pairs, SideAbsent, same_server
from arena.checks.players import Contender
from arena.checks.redaction import redacted, secrets_of
from arena.protocol.messages import FAULT_KINDS, FaultKind
from arena.referee.referee import refereeing
from arena.rules import Rules
from arena.stats.sequential import LLR_BOUND, SequentialTest, estimate

Verdict = Literal["stronger", "not_stronger", "inconclusive"]
_VERDICTS: dict[bool | None, Verdict] = {
    True: "stronger",
    False: "not_stronger",
    None: "inconclusive",
}


class Terms(Struct, frozen=True, kw_only=True):
    variants: tuple[Rules, ...]
    limits: Limits
    elo0: float
    elo1: float
    max_games: int
    seed: str
    secrets: tuple[str, ...] = ()  # other people's, which a launched bot must not inherit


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


class _Tally:
    def __init__(self, new: Entrant, old: Entrant, terms: Terms) -> None:
        self.secrets = [*terms.secrets, *secrets_of(new), *secrets_of(old)]
        self.sides = [Side(bot=redacted(each.name, self.secrets)) for each in (new, old)]
        self.test = SequentialTest(terms.elo0, terms.elo1)
        self._terms = terms

    def add(self, *pair: PairedGame) -> None:
        self.test.add(sum(game.half_points for game in pair))
        for game in pair:
            if game.half_points != 1:
                self.sides[game.half_points == 0].wins += 1
            for fault in game.record.result.faults:
                self.sides[game.sides[fault.seat]].faults[fault.kind] += 1
            for evidence in game.record.evidence:
                side = self.sides[game.sides[evidence.seat]]
                side.first_fault = side.first_fault or redacted(evidence.detail, self.secrets)

    def comparison(self) -> Comparison:
        terms, counts, (new, old) = self._terms, self.test.counts, self.sides
        games = 2 * sum(counts)
        lead = estimate(counts) if games else None
        return Comparison(
            verdict=_VERDICTS[self.test.is_stronger],
            new=new,
            old=old,
            games=games,
            draws=games - new.wins - old.wins,
            pairs=list(counts),
            score=lead.score if lead else None,
            elo=lead.elo if lead else None,
            elo_low=lead.low if lead else None,
            elo_high=lead.high if lead else None,
            superiority=lead.superiority if lead else None,
            llr=self.test.llr,
            elo0=terms.elo0,
            elo1=terms.elo1,
            variants=tuple(rules.name for rules in terms.variants),
            seed=terms.seed,
        )


async def compare_bots(
    new: Entrant,
    old: Entrant,
    terms: Terms,
    *,
    on_progress: Callable[[SequentialTest], object] = lambda _: None,
    on_waiting: Callable[[str], object] = lambda _: None,
) -> Comparison:
    tally = _Tally(new, old, terms)

    def on_pair(first: PairedGame, second: PairedGame) -> bool:
        tally.add(first, second)
        on_progress(tally.test)
        return tally.test.is_stronger is not None

    entrants = [replace(new, name="NEW"), replace(old, name="OLD")]
    if same_server(new, old):
        limit = min(filter(None, (new.concurrency, old.concurrency)), default=None)
        entrants = [replace(entrants[0], token=new.token or old.token, concurrency=limit)]
    with tempfile.TemporaryDirectory(prefix="arena-compare-", ignore_cleanup_errors=True) as logs:
        async with (
            hosting(entrants, Path(logs), secrets=terms.secrets) as hosts,
            refereeing(terms.limits) as referee,
        ):
            contenders = [Contender(host, referee) for host in hosts]
            sides = contenders[0], contenders[-1]
            try:
                await Pairs(referee, sides, terms.variants, terms.seed, on_pair).play(
                    terms.max_games // 2, lambda cause: on_waiting(redacted(cause, tally.secrets))
                )
            except SideAbsent as absence:
                tally.sides[absence.side].absent = redacted(str(absence), tally.secrets)
    for side, contender in zip(tally.sides, sides, strict=True):
        side.version = contender.version and redacted(contender.version, tally.secrets)
    return tally.comparison()
