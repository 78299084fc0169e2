"""Wakes a bot: asks for its hello and sends it a practice request, until it answers.

The hello is the bot's description of itself, which it gives in answer to a GET. A bot that has
answered a practice request with status 200 is "present". A practice request is a request for a move
in a game that does not count. A bot that is not present in time is "absent".
"""

import math
import secrets
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import trio

from arena.bots.diagnosis import listens_elsewhere
from arena.bots.entrant import Entrant, Hosted, Limits
from arena.bots.http.bot import ReadyBot
from arena.bots.http.connection import REFUSED
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.response import PASSING_STATUSES, Misconfigured, Response, explain_status
from arena.bots.http.transport import HttpSession, Stage
from arena.bots.interface import EVIDENCE_BYTES, NoReply
from arena.protocol.messages import LEAST_REQUESTS_PER_MINUTE, PRACTICE_PREFIX, PROTOCOL, Hello
from arena.protocol.replies import parse_hello
from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game, Rules
from arena.system.text import shorten

_HELLO_S = 2.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _LONGEST_LOCAL_PAUSE_S = 0.05, 1.0, 0.1
_PORT_CHECK_INTERVAL_S = 0.5
# How long a wrong answer may repeat before a caller that is not `patient` gives up. A bot that is
# still loading may well answer 404 or 500, so those statuses get longer.
_WRONG_S, _LOADING_S, _LOADING_STATUSES = 3.0, 10.0, (404, 500)

_STUCK = "check that the bot is not stuck, and that it ends and flushes its reply"
_SLEEP = "a host that sleeps may need longer to wake, so call it first or raise startup_s"
_TIMEOUT_CAUSES: dict[Stage, str] = {
    "connection": "nothing answers at that address: check the address and the firewall, and "
    "that the bot's computer is not asleep",
    "tls": "the port is open, but does not answer TLS: if the bot speaks plain HTTP, use http://",
    "reply": f"the practice request got no reply: {_SLEEP}. Otherwise {_STUCK}",
}


class Absent(Exception):
    """A bot could not be woken. `cause` is what happened, then a colon and what to do about it.

    `log` is the end of a launched bot's output, made printable. `request` is the last practice
    request, if that request got to the bot, and `reply` is the start of what came back.
    """

    def __init__(
        self, cause: str, log: str | None = None, request: bytes = b"", reply: bytes = b""
    ) -> None:
        tail = f". Its log ends:\n{textwrap.indent(log, '    ')}" if log else ""
        super().__init__(cause + tail)
        self.cause, self.log, self.request, self.reply = cause, log, request, reply


class _Failure(NamedTuple):
    """The reason why one attempt to wake a bot failed."""

    cause: str
    request: bytes = b""
    reply: bytes = b""
    # How long this failure may repeat before the attempts end, unless the caller is `patient`.
    give_up_after_s: float = math.inf
    # A milder `cause` to report as progress, if this failure is normal while a bot starts.
    while_waiting: str | None = None


def practice_game(rules: Rules) -> Transcript:
    """Return a game that waits for a decision. Its fixed cards reveal nothing of real deals."""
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
    *,
    patient: bool = True,
    pid: int | None = None,
) -> ReadyBot:
    """Try to wake a bot until its startup time is up, and then raise `Absent`.

    `on_failure` is called with the cause of each failed attempt. If `patient` is False, a wrong
    answer that repeats ends the attempts early. `pid` is the process that monitors a launched bot,
    and is used to see whether the bot listens on a wrong port.
    """
    try:
        session = HttpSession(endpoint)
    except NoReply as failure:
        raise Absent(failure.detail) from None
    try:
        hello = await _Waking(entrant, session, pid).keep_trying(rules, limits, on_failure, patient)
    finally:
        await session.aclose()
    rate = entrant.requests_per_minute or hello.requests_per_minute or math.inf
    return ReadyBot(
        name=entrant.name,
        endpoint=endpoint,
        hello=hello,
        concurrency=entrant.concurrency or hello.concurrency,
        launched=not isinstance(entrant, Hosted),
        requests_per_minute=max(rate, LEAST_REQUESTS_PER_MINUTE),
    )


async def say_hello(bot: Hosted) -> Hello | None:
    """Ping a bot with one GET. Return its hello, or None if it seems to be down.

    A bot that is up but has no hello gets the default `Hello`.
    """
    try:
        session = HttpSession(Endpoint.of(bot))
    except NoReply:
        return None
    try:
        reply = await _send(session, None, 2 * _HELLO_S)
    finally:
        await session.aclose()
    if not isinstance(reply, Response) or reply.status in PASSING_STATUSES:
        return None
    return Hello() if reply.is_refused else parse_hello(reply.body)


class _Waking:
    """The repeated attempts to wake one bot."""

    def __init__(self, entrant: Entrant, session: HttpSession, pid: int | None) -> None:
        self._entrant, self._session, self._pid = entrant, session, pid
        self._launched = not isinstance(entrant, Hosted)
        self._elsewhere: list[str] = []
        self._next_port_check = trio.current_time() + _PORT_CHECK_INTERVAL_S

    async def keep_trying(
        self, rules: Rules, limits: Limits, on_failure: Callable[[str], object], patient: bool
    ) -> Hello:
        session, startup_s = self._session, limits.startup_for(self._entrant)
        since = trio.current_time()
        give_up_at, move_s = since + startup_s, max(_HELLO_S, limits.deadline_s)
        # A waking host may swallow a request for good, so no one try may use up all the time.
        timeout_s, pause = min(move_s, startup_s / 3), _FIRST_PAUSE_S
        longest_pause = _LONGEST_LOCAL_PAUSE_S if self._launched else _LONGEST_PAUSE_S
        failure = self._timeout_failure(b"")
        while (left := give_up_at - trio.current_time()) > 0:
            due_at = trio.current_time() + _HELLO_S + timeout_s + pause
            hello = await _get_hello(session, min(_HELLO_S, left / 3))
            practice = practice_game(rules).move_request(limits.move_ms, limits.bank_ms)
            request = msgspec.json.encode(practice)
            wait_s = min(timeout_s, give_up_at - trio.current_time())
            outcome = await _send(session, request, wait_s)
            if wait_s > 0 and session.status_seen == 200:
                # If there was no hello, ask again: the hosting service may have answered the first
                # GET while the bot slept.
                return hello if hello != Hello() else await _get_hello(session, move_s)
            before = failure
            if outcome is not None:
                failure = await self._explain(outcome, request)
            else:
                # The last try may have had too little time to show anything.
                failure = self._timeout_failure(request) if wait_s == timeout_s else failure
                timeout_s *= 2
            on_failure(failure.while_waiting or failure.cause)
            # Failures are compared by `give_up_after_s`, because their wording may change from try
            # to try, as a login page's address does.
            if failure.give_up_after_s != before.give_up_after_s:
                since = trio.current_time()
            if not patient and trio.current_time() - since > failure.give_up_after_s:
                raise self._absent("every try fails alike", failure)
            await trio.sleep_until(min(give_up_at, trio.current_time() + pause))
            pause = min(pause * 2, longest_pause)
            # Extend the deadline by any time for which this process was suspended.
            give_up_at += max(0.0, trio.current_time() - due_at)
        raise self._absent(f"it was not present within {startup_s:g} s", failure)

    def _timeout_failure(self, request: bytes) -> _Failure:
        if self._launched:
            return _Failure(f"it listens, but the practice request got no reply: {_STUCK}", request)
        if self._session.endpoint.relayed:
            cause = f"the practice request got no reply: unless the link was down, {_STUCK}"
            return _Failure(cause, request)
        stage = self._session.stage
        return _Failure(_TIMEOUT_CAUSES[stage], request if stage == "reply" else b"")

    async def _explain(self, outcome: Response | NoReply, request: bytes) -> _Failure:
        if isinstance(outcome, Response):
            wrong_s = _LOADING_S if outcome.status in _LOADING_STATUSES else _WRONG_S
            give_up_s = math.inf if outcome.status in PASSING_STATUSES else wrong_s
            return _Failure(explain_status(outcome), request, outcome.body, give_up_s)
        if self._launched and outcome.detail == REFUSED:
            return await self._not_listening()
        cause, was_sent = outcome.detail, self._session.stage == "reply"
        endpoint = self._session.endpoint
        may_speak_tls = not (self._launched or endpoint.relayed or endpoint.is_https)
        if was_sent and may_speak_tls and not outcome.received:
            cause += ", or use https:// if it speaks TLS"
        is_wrong = isinstance(outcome, Misconfigured) or outcome.kind == "bad_reply"
        give_up_s = _WRONG_S if is_wrong else math.inf
        return _Failure(cause, request if was_sent else b"", outcome.received, give_up_s)

    async def _not_listening(self) -> _Failure:
        port = self._session.endpoint.port
        if self._pid is not None and trio.current_time() > self._next_port_check:
            self._elsewhere = await trio.to_thread.run_sync(listens_elsewhere, self._pid, port)
            self._next_port_check = trio.current_time() + _PORT_CHECK_INTERVAL_S
        wanted, found = f"127.0.0.1:{port}", " and ".join(self._elsewhere[:3])
        if not found:
            return _Failure(
                f"nothing listens on {wanted}, its $PORT: start the server there, or raise "
                "startup_s if the bot is slow to load",
                while_waiting="it is still starting, and does not listen on its $PORT yet",
            )
        cause = f"it listens on {found}, and not on {wanted}"
        if any(address.endswith(f":{port}") for address in self._elsewhere):
            advice = 'listen on 127.0.0.1 itself, as "localhost" can mean ::1'
            return _Failure(f"{cause}: {advice}", give_up_after_s=_WRONG_S)
        # The other port may be a debugger's, and the bot's own port may yet open.
        return _Failure(f"{cause}: take the port from the environment variable PORT")

    def _absent(self, how: str, failure: _Failure) -> Absent:
        """Build the `Absent` to raise, masking the token and URL path that error pages repeat."""
        endpoint, reply = self._session.endpoint, failure.reply
        if endpoint.token:
            reply = reply.replace(endpoint.token.encode(), b"[token]")
        if len(path := endpoint.parsed.raw_path.partition(b"?")[0]) > 1:
            reply = reply.replace(path, b"[path]")
        return Absent(f"{how}: {failure.cause}", None, failure.request, reply[:EVIDENCE_BYTES])


async def _get_hello(session: HttpSession, wait_s: float) -> Hello:
    """Return the bot's hello, or the default `Hello` if it gives none.

    Raise `Absent` if the hello names a protocol that this referee does not speak.
    """
    reply = await _send(session, None, wait_s)
    hello = (
        parse_hello(reply.body) if isinstance(reply, Response) and not reply.is_refused else Hello()
    )
    if hello.protocol != PROTOCOL:
        raise Absent(
            f"its hello says protocol {shorten(str(hello.protocol), 20)}, "
            f"and this referee speaks only protocol {PROTOCOL}: switch to that one"
        )
    return hello


async def _send(
    session: HttpSession, body: bytes | None, wait_s: float
) -> Response | NoReply | None:
    """Return the response or the failure, or None if neither comes within `wait_s`."""
    with trio.move_on_after(max(0.0, wait_s)):
        try:
            return await session.send(body)
        except NoReply as failure:
            return failure
    return None
