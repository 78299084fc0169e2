"""Sends a bot as many requests at once as it says it can take."""

import math

import trio

from arena.checks.conformance.model import Finding, Settings
from arena.checks.conformance.positions import MIDGAME, find
from arena.checks.conformance.probes import Question, question
from arena.checks.conformance.subject import Subject
from arena.checks.players import Stopped
from arena.rules import Rules

_MOST_AT_ONCE, _ROUNDS = 32, 3
# Quicker replies than this lose nothing by waiting in line.
_SLOW_MS = 20
_FIX = (
    "Keep no game's state in globals, and serve connections side by side (in http.server, use "
    "ThreadingHTTPServer). Or advertise less concurrency."
)


async def concurrency(subject: Subject, rules: Rules, settings: Settings) -> Finding:
    presence, latency = subject.presence, subject.latency()
    count = min(presence.concurrency, _MOST_AT_ONCE)
    if count == 1 or latency is None:
        return Finding("skipped", "the bot takes one request at a time")
    if presence.launched:
        # The referee never gives a launched bot more work than this machine can do in time.
        count = min(count, max(2, int(subject.deadline_s * 500 / max(latency.p99, 1))))
    quickest, fault = math.inf, None
    await subject.connect(presence, launched=False)
    try:
        for round_number in range(_ROUNDS):
            labels = [f"concurrency {round_number} {number}" for number in range(count)]
            games = [find(MIDGAME, rules, settings.seed, label) for label in labels]
            questions = [question(game, settings.limits) for game in games if game]
            start = trio.current_time()
            if fault := await _all_at_once(subject, questions):
                return fault
            quickest = min(quickest, trio.current_time() - start)
    except* Stopped:
        raise Stopped from None
    finally:
        # After a fault it gets one request at a time, so that later steps fail on their own.
        await subject.connect(presence, concurrency=1 if fault else presence.concurrency)
    if latency.p50 > _SLOW_MS and quickest * 1000 > 0.85 * count * latency.p50:
        return Finding(
            "warning",
            f"{count} requests at once took {quickest * 1000:.0f} ms and one takes "
            f"{latency.p50:.0f} ms, so the bot advertises more concurrency than it serves",
            "Advertise only as many as it works on at once: waiting in its queue is on its clock.",
        )
    return Finding("pass", f"{count} requests at once")


async def _all_at_once(subject: Subject, questions: list[Question]) -> Finding | None:
    findings: list[Finding | None] = [None] * len(questions)

    async def ask(number: int) -> None:
        findings[number] = await subject.first_fault([questions[number]], _FIX)

    async with trio.open_nursery() as asking:
        for number in range(len(questions)):
            asking.start_soon(ask, number)
    return next(filter(None, findings), None)
