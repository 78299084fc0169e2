"""Sends a bot as many requests at once as it says it can take."""

import math
import statistics

import trio

from arena.checks.conformance.model import Finding, Settings
from arena.checks.conformance.positions import MIDGAME, find
from arena.checks.conformance.probes import Question, question
from arena.checks.conformance.subject import Subject
from arena.checks.players import Stopped
from arena.rules import Rules

_MOST_AT_ONCE, _ROUNDS = 32, 3
# Quicker replies than this lose nothing by waiting in line.
_SLOW_S = 0.02
_FIX = (
    "Keep no game's state in globals, and serve connections side by side (in http.server, use "
    "ThreadingHTTPServer). Or advertise less concurrency."
)


async def concurrency(subject: Subject, rules: Rules, settings: Settings) -> Finding:
    presence = subject.presence
    if (count := min(presence.concurrency, _MOST_AT_ONCE)) == 1:
        return Finding("skipped", "the bot takes one request at a time")
    rounds = _Rounds(subject, rules, settings)
    # The referee would queue a launched bot's requests, and then they would never meet.
    await subject.connect(presence, launched=False)
    try:
        alone = await rounds.seconds(1)
        if presence.launched:  # nor would it send more than this machine can work off in time
            count = min(count, max(2, int(subject.deadline_s / 2 / max(*alone, _SLOW_S))))
        together = min(await rounds.seconds(count))
    except* Stopped:
        raise Stopped from None
    finally:
        # After a fault it gets one request at a time, so that later steps fail on their own.
        await subject.connect(presence, concurrency=1 if rounds.fault else presence.concurrency)
    if rounds.fault:
        return rounds.fault
    if min(alone) > _SLOW_S and together > (usual := statistics.median(alone)) * (1 + count) / 2:
        return Finding(
            "warning",
            f"{count} requests at once took {together * 1000:.0f} ms and one takes "
            f"{usual * 1000:.0f} ms, so the bot advertises more concurrency than it serves",
            "Advertise only as many as it works on at once: waiting in its queue is on its clock.",
        )
    return Finding("pass", f"{count} requests at once")


class _Rounds:
    def __init__(self, subject: Subject, rules: Rules, settings: Settings) -> None:
        self.fault: Finding | None = None
        self._subject, self._rules, self._settings = subject, rules, settings

    async def seconds(self, count: int) -> list[float]:
        """How long `count` requests at once take, in each of a few rounds. A fault ends them."""
        times = [math.inf] * _ROUNDS
        for number in range(_ROUNDS):
            if self.fault is None:
                questions = self._questions(f"concurrency {count} {number}", count)
                start = trio.current_time()
                self.fault = await self._all_at_once(questions)
                times[number] = trio.current_time() - start
        return times

    def _questions(self, label: str, count: int) -> list[Question]:
        seed, limits = self._settings.seed, self._settings.limits
        games = [find(MIDGAME, self._rules, seed, f"{label} {each}") for each in range(count)]
        return [question(game, limits) for game in games if game]

    async def _all_at_once(self, questions: list[Question]) -> Finding | None:
        findings: list[Finding | None] = [None] * len(questions)

        async def ask(number: int) -> None:
            findings[number] = await self._subject.first_fault([questions[number]], _FIX)

        async with trio.open_nursery() as asking:
            for number in range(len(questions)):
                asking.start_soon(ask, number)
        return next(filter(None, findings), None)
