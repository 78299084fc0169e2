"""Wakes a bot: the hello, then a practice request, again and again until it answers."""

import math
import secrets
import textwrap
from collections.abc import Callable

import msgspec
import trio

from arena.bots.entrant import Entrant, Hosted, Limits
from arena.bots.http.bot import ReadyBot, explain_status
from arena.bots.http.connection import REFUSED
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.response import Response
from arena.bots.http.transport import HttpSession
from arena.bots.interface import NoReply
from arena.protocol.messages import LEAST_REQUESTS_PER_MINUTE, PRACTICE_PREFIX, PROTOCOL, Hello
from arena.protocol.replies import parse_hello
from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game, Rules
from arena.text import shorten

_SILENCE = "the practice request got no reply: check that the bot is not stuck, and the firewall"
_HELLO_S = 2.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _LONGEST_LOCAL_PAUSE_S = 0.05, 1.0, 0.1


class Absent(Exception):
    """A bot could not be woken. `log` is the end of a launched bot's output, made printable."""

    def __init__(self, cause: str, log: str | None = None) -> None:
        tail = f". Its log ends:\n{textwrap.indent(log, '    ')}" if log else ""
        super().__init__(cause + tail)
        self.cause, self.log = cause, log


def practice_game(rules: Rules) -> Transcript:
    """A game that stands at a decision. Its cards have nothing to do with any secret."""
    transcript = Transcript(Game(rules, b"practice"), PRACTICE_PREFIX + secrets.token_hex(4))
    if any(seat is not None for seat in transcript.decisions()):
        return transcript
    return practice_game(PRESETS["classic"])


async def wake(
    entrant: Entrant,
    endpoint: Endpoint,
    rules: Rules,
    limits: Limits,
    on_failure: Callable[[str], object] = lambda _: None,
) -> ReadyBot:
    """Tries for `limits.startup_s`, then raises `Absent`. `on_failure` hears why a try failed."""
    launched = not isinstance(entrant, Hosted)
    try:
        session = HttpSession(endpoint)
    except NoReply as failure:
        raise Absent(failure.detail) from None
    try:
        hello = await _keep_trying(session, rules, limits, launched, on_failure)
    finally:
        await session.aclose()
    rate = entrant.requests_per_minute or hello.requests_per_minute or math.inf
    return ReadyBot(
        name=entrant.name,
        endpoint=endpoint,
        hello=hello,
        concurrency=entrant.concurrency or hello.concurrency,
        launched=launched,
        requests_per_minute=max(rate, LEAST_REQUESTS_PER_MINUTE),
    )


async def _keep_trying(
    session: HttpSession,
    rules: Rules,
    limits: Limits,
    launched: bool,
    on_failure: Callable[[str], object],
) -> Hello:
    give_up_at = trio.current_time() + limits.startup_s
    move_s = max(_HELLO_S, limits.deadline_s)
    # A waking host may swallow a request for good, so no one try may use up all the time.
    patience, pause = min(move_s, limits.startup_s / 3), _FIRST_PAUSE_S
    cause = _SILENCE
    while (left := give_up_at - trio.current_time()) > 0:
        hello = await _greet(session, min(_HELLO_S, left / 3))
        practice = practice_game(rules).move_request(limits.move_ms, limits.bank_ms)
        wait_s = min(patience, give_up_at - trio.current_time())
        outcome = await _try(session, msgspec.json.encode(practice), wait_s)
        if wait_s > 0 and session.status_seen == 200:
            # What looked like no hello may have come from the host, while the bot slept.
            return hello if hello != Hello() else await _greet(session, move_s)
        if outcome is None:
            # The last try may have had too little time to show anything.
            cause = _SILENCE if wait_s == patience else cause
            patience *= 2
        elif isinstance(outcome, Response):
            cause = explain_status(outcome)
        elif launched and outcome.detail == REFUSED:
            cause = f"nothing listens on 127.0.0.1:{session.endpoint.parsed.port}, its $PORT"
        else:
            cause = outcome.detail
        on_failure(cause)
        await trio.sleep_until(min(give_up_at, trio.current_time() + pause))
        pause = min(pause * 2, _LONGEST_LOCAL_PAUSE_S if launched else _LONGEST_PAUSE_S)
    raise Absent(f"it was not present within {limits.startup_s:g} s: {cause}")


async def _greet(session: HttpSession, wait_s: float) -> Hello:
    reply = await _try(session, None, wait_s)
    hello = (
        parse_hello(reply.body) if isinstance(reply, Response) and not reply.is_refused else Hello()
    )
    if hello.protocol != PROTOCOL:
        raise Absent(
            f"its hello says protocol {shorten(str(hello.protocol), 20)}, "
            f"and this referee speaks only protocol {PROTOCOL}"
        )
    return hello


async def _try(
    session: HttpSession, body: bytes | None, wait_s: float
) -> Response | NoReply | None:
    with trio.move_on_after(max(0.0, wait_s)):
        try:
            return await session.send(body)
        except NoReply as failure:
            return failure
    return None
