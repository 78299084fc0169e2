"""The bot under test: asks it, times it, and turns its faults into findings."""

import math
import re
from collections.abc import Sequence

import trio

from arena.bots.entrant import Hosted
from arena.bots.http.response import Response
from arena.bots.interface import BotFault
from arena.bots.supervisor import BotSupervisor
from arena.checks.model import CheckLatency, Finding
from arena.checks.players import Contender
from arena.checks.probes import Question
from arena.protocol.transcript import Transcript
from arena.referee.player import Answer
from arena.referee.record import Evidence
from arena.referee.referee import Referee, follow
from arena.text import log_lines

_LOG_LINES, _LOG_BYTES = 15, 1 << 16
# Another process copies the bot's output to the log, a moment later.
_LOG_LAG_S, _LOG_LOOKS = 0.1, 5
_ACCESS_LINE = re.compile(r'HTTP/1\.[01]\S*" 200\b')


class Subject(Contender):
    def __init__(self, host: BotSupervisor, referee: Referee) -> None:
        super().__init__(host, referee)
        self.limits = referee.limits
        self.deadline_s = (self.limits.move_ms + self.limits.bank_ms) / 1000
        self._seconds: list[float] = []

    async def ask(self, body: bytes, deadline_s: float, *, scored: bool = True) -> Answer:
        answer = await super().ask(body, deadline_s, scored=scored)
        if scored and isinstance(answer.outcome, Response):
            self._seconds.append(answer.seconds)
        return answer

    async def first_fault(self, questions: Sequence[Question], fix: str) -> Finding | None:
        for each in questions:
            answer = await self.ask(each.body, self.deadline_s)
            try:
                follow(answer, Transcript(each.game.copy(), ""))
            except BotFault as fault:
                seat, step = each.game.seat, each.game.step
                evidence = Evidence(
                    seat, step, fault.kind, fault.detail, 0, each.body, fault.received
                )
                return failure(evidence, each.game.rules.name, fix)
        return None

    def latency(self) -> CheckLatency | None:
        if not (ordered := sorted(self._seconds)):
            return None
        figures = [ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.99, 1)]
        return CheckLatency(len(ordered), *(round(1000 * each, 2) for each in figures))

    def log_size(self) -> int:
        try:
            return self.host.log.stat().st_size
        except OSError:
            return 0

    async def log_since(self, size: int) -> str | None:
        """The end of what a launched bot has printed since its log was `size` bytes long."""
        if isinstance(self.host.entrant, Hosted):
            return None
        for _ in range(_LOG_LOOKS):
            await trio.sleep(_LOG_LAG_S)
            if self.log_size() != size:
                break
        try:
            printed = self.host.log.read_bytes()
        except OSError:
            return None
        news = printed[size:] if size <= len(printed) else printed
        lines = log_lines(news[-_LOG_BYTES:])
        lines = [line for line in lines if line.strip() and not _ACCESS_LINE.search(line)]
        return "\n".join(lines[-_LOG_LINES:]) or None


def failure(evidence: Evidence, where: str, fix: str) -> Finding:
    place = f"{where}, seat {evidence.seat}, step {evidence.step}"
    return Finding(
        "fail",
        f"{evidence.kind} in {place}: {evidence.detail}",
        fix,
        evidence.kind,
        evidence.request.decode(),
        evidence.reply.decode(errors="replace") or None,
    )
