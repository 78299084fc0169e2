"""The steps that play whole games."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import trio

from arena.bots.interface import BotFault
from arena.bots.waking import practice_game
from arena.checks.model import CheckSettings, Finding, StrengthFloor
from arena.checks.pairs import PairedGame, Pairs, SideAbsent
from arena.checks.players import Contender, House, Stopped
from arena.checks.positions import OPENING, eager, find
from arena.checks.probes import question
from arena.checks.subject import Subject, failure
from arena.formats.deals import deal
from arena.referee.player import Player
from arena.referee.record import GameRecord
from arena.referee.referee import Referee
from arena.rules import Rules
from arena.text import counted

_MOST_AT_ONCE = 32
_FIX = "Send the bot this request to see the fault again, and mend what its detail says."


async def whole_games(
    subject: Subject, referee: Referee, rules: Rules, settings: CheckSettings
) -> Finding:
    """The bot takes each seat in turn, and the house the others, as no bot ever meets itself."""
    records: dict[int, GameRecord] = {}

    async def play_games(numbers: Iterator[int]) -> None:
        with suppress(Stopped):
            for number in numbers:
                players: list[Player] = [House() for _ in range(rules.players)]
                players[number % rules.players] = subject
                dealt = deal(settings.seed, rules.name, ("games",), number, 0, paired=False)
                records[number] = await referee.play(dealt.game, rules, dealt.key, players)
                # Earlier games are left to finish, so the fault that is shown is always the same.
                if any(record.evidence for record in records.values()):
                    return

    numbers = iter(range(settings.games))
    async with trio.open_nursery() as tables:
        for _ in range(min(subject.presence.concurrency, settings.games, _MOST_AT_ONCE)):
            tables.start_soon(play_games, numbers)
    for number, record in sorted(records.items()):
        if record.evidence:
            return failure(record.evidence[0], f"game {number + 1} of {rules.name}", _FIX)
    if len(records) == settings.games:
        return Finding("pass", counted(len(records), "game"))
    detail = (
        f"time ran out after {len(records)} of {counted(settings.games, 'game')}, with no fault"
    )
    if records:
        return Finding("pass", detail)
    return Finding("warning", detail, "Answer sooner or with plans, or give the check --games.")


async def closing_message(subject: Subject, rules: Rules, settings: CheckSettings) -> Finding:
    transcript = find(OPENING, rules, settings.seed, "game over")
    if not subject.presence.hello.game_over or transcript is None:
        return Finding("skipped", "the bot's hello does not ask for it")
    fix = 'Look at "type" first: a "game_over" has no legal_moves, and needs only a quick 200.'
    seat = transcript.game.seat
    if finding := await subject.first_fault([question(transcript, settings.limits)], _FIX):
        return finding
    while transcript.game.outcome is None:
        transcript.apply(eager(transcript.game))
    message = msgspec.json.encode(transcript.game_over(seat))
    reply = (await subject.ask(message, settings.limits.move_ms / 1000, scored=False)).outcome
    afterwards = find(OPENING, rules, settings.seed, "after game over") or practice_game(rules)
    if finding := await subject.first_fault([question(afterwards, settings.limits)], fix):
        detail = f"after the closing message: {finding.detail}"
        return msgspec.structs.replace(finding, detail=detail, request=message.decode())
    if isinstance(reply, BotFault) or reply.status >= 400:
        problem = "no whole reply" if isinstance(reply, BotFault) else f"status {reply.status}"
        detail = f"the closing message got {problem}, though that is never a fault"
        return Finding("warning", detail, fix, request=message.decode())
    return Finding("pass", "taken")


class Strength:
    """The strength floor: a score on paired deals against another bot."""

    def __init__(self, floor: StrengthFloor) -> None:
        self.score: float | None = None
        self._floor = floor
        self._games = self._half_points = self._opponent_faults = 0
        self._fault: Finding | None = None

    async def measure(
        self,
        referee: Referee,
        sides: tuple[Contender, Contender],
        variants: Sequence[Rules],
        seed: str,
    ) -> Finding:
        floor, opponent = self._floor, self._floor.against.name
        try:
            pairs = math.ceil(floor.games / 2) * len(variants)
            await Pairs(referee, sides, variants, seed, self._count).play(pairs)
        except SideAbsent as absence:
            who = f"the opponent, {opponent}," if absence.side else "the bot"
            return Finding("fail", f"{who} is absent: {absence}", "Bring it up, and check again.")
        if self._fault:
            return self._fault
        self.score = self._half_points / (2 * self._games)
        detail = (
            f"scored {self.score:.3f} in {counted(self._games, 'game')} against {opponent}, "
            f"and needs {floor.min_score:g}"
        )
        if self.score < floor.min_score:
            return Finding(
                "fail", detail, "Make the bot stronger: `arena compare` shows what helps."
            )
        if self._opponent_faults:
            detail += f", but the opponent made {counted(self._opponent_faults, 'fault')}"
            return Finding("warning", detail, "Check the opponent too: its faults flatter the bot.")
        return Finding("pass", detail)

    def _count(self, *pair: PairedGame) -> bool:
        for game in pair:
            self._games += 1
            self._half_points += game.half_points
            self._opponent_faults += sum(game.sides[f.seat] for f in game.record.result.faults)
            for evidence in game.record.evidence:
                if game.sides[evidence.seat] == 0 and not self._fault:
                    where = f"game {self._games} ({game.rules.name})"
                    self._fault = failure(evidence, where, _FIX)
        return self._fault is not None
