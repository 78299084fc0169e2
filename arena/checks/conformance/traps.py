"""Steps that only warn: nothing here is a fault, but each costs a bot time or a feature."""

import json
import math
from typing import Any

import trio

from arena.checks.conformance.model import Finding
from arena.checks.conformance.probes import question
from arena.checks.conformance.subject import Subject
from arena.play.http.line import Line
from arena.play.http.reply import ExchangeFailed, Reply
from arena.play.http.transport import SlotTransport
from arena.play.presence import practice_game
from arena.rules import Rules
from arena.text import counted

_HELLO_S = 2.0
_HELLO_FIELDS: dict[str, tuple[Any, str]] = {
    "protocol": (int, "the number 1"),
    "version": (str, "text"),
    "concurrency": (int, "a whole number from 1 up"),
    "game_over": (bool, "true or false"),
}
# A delayed acknowledgement takes 40 ms on Linux, and longer elsewhere.
_STALL_S, _SLOWEST_WORTH_TIMING_S = 0.03, 0.3
_NEAR_THE_LIMIT = 0.5


async def hello(subject: Subject) -> Finding:
    reply = await _send(Line(subject.presence.endpoint), None, _HELLO_S, close=True)
    if reply is None:
        return Finding(
            "warning",
            "GET got no whole reply, which delays every start",
            'Answer GET at once, with any status or with a hello such as {"protocol": 1}.',
        )
    try:
        fields = json.loads(reply.body) if reply.status == 200 else None
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        return Finding("pass", "none given, so the defaults apply")
    for name, (kind, wanted) in _HELLO_FIELDS.items():
        value: Any = fields.get(name)
        if value is not None and (type(value) is not kind or (kind is int and value < 1)):
            return Finding(
                "warning",
                f'"{name}" is mistyped, so the referee uses its default',
                f'Make "{name}" {wanted}.',
                reply=reply.body[:1024].decode(errors="replace"),
            )
    said = subject.presence.hello
    version = f'version "{said.version}", ' if said.version else ""
    return Finding("pass", f"{version}concurrency {said.concurrency}")


async def connection(subject: Subject, rules: Rules) -> Finding:
    endpoint = subject.presence.endpoint
    if endpoint.proxy:
        return Finding("skipped", "a proxy hides the bot's connections")
    await subject.aclose()  # these connections count towards its concurrency too
    transport = SlotTransport(endpoint)
    line = Line(endpoint, lambda _: transport)

    async def seconds(*, close: bool = False) -> float:
        body = question(practice_game(rules), subject.limits).body
        start = trio.current_time()
        reply = await _send(line, body, subject.deadline_s)
        took = trio.current_time() - start
        if close:
            await line.aclose()
        return math.inf if reply is None else took

    try:
        if (first := await seconds()) == math.inf:
            return Finding("skipped", "the bot did not answer")
        if not transport.is_connected:
            return Finding(
                "warning",
                "the bot closes the connection after each reply, so every move pays for a new one",
                "Serve it with keep-alive. Flask's development server has none, and waitress "
                'does. In http.server, set protocol_version = "HTTP/1.1" and '
                "disable_nagle_algorithm = True.",
            )
        if first > _SLOWEST_WORTH_TIMING_S:
            return Finding("pass", "kept alive")
        # The stall spares a new connection, which is how it differs from a bot that thinks.
        reused = [await seconds(close=number == 4) for number in range(5)]
        fresh = [first, *[await seconds(close=True) for _ in range(3)]]
    finally:
        await line.aclose()
    if _STALL_S < (stall := min(reused[2:]) - min(fresh)) < math.inf:
        return Finding(
            "warning",
            f"each reply on a kept connection stalls for some {stall * 1000:.0f} ms, as happens "
            "when headers and body are sent apart with Nagle's algorithm on",
            "In Python's http.server, set disable_nagle_algorithm = True on the handler class. "
            "Elsewhere, set TCP_NODELAY.",
        )
    return Finding("pass", "kept alive")


async def _send(
    line: Line, body: bytes | None, wait_s: float, *, close: bool = False
) -> Reply | None:
    try:
        with trio.move_on_after(wait_s):
            return await line.send(body)
    except ExchangeFailed:
        pass
    finally:
        if close:
            await line.aclose()
    return None


async def latency(subject: Subject) -> Finding:
    move_ms = subject.limits.move_ms
    if (ms := subject.latency()) is None:
        return Finding("skipped", "no reply was timed")
    detail = (
        f"median {ms.p50:.1f} ms, p99 {ms.p99:.1f} ms, slowest {ms.max:.1f} ms over "
        f"{counted(ms.requests, 'request')}; the limit is {move_ms:,} ms"
    )
    if ms.p99 > _NEAR_THE_LIMIT * move_ms or ms.max > move_ms:
        return Finding(
            "warning",
            detail,
            "Leave room for a slower machine and the network: aim for under half of move_ms. "
            "Time beyond it drains the bank, and then it is a timeout.",
        )
    return Finding("pass", detail)
