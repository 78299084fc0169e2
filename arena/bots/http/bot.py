"""A bot that is an HTTP server, and what its responses mean."""

import math
from pathlib import Path

import trio
from msgspec import Struct

from arena.bots import liveness
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.relayed import inspect_relay
from arena.bots.http.response import (
    ERROR_BODY_WAIT_S,
    GATEWAY_STATUSES,
    Response,
    explain_status,
    shown,
)
from arena.bots.http.transport import HttpSession, TransportFactory, best_transport
from arena.bots.interface import BotFault, Reply, Route
from arena.protocol.messages import FaultKind, Hello
from arena.protocol.replies import BadReply, Choice, parse_reply
from arena.system.listening import most_open_files

# A response that is expensive to parse delays the bot's next request by this many times its cost.
_EXPENSIVE_S, _REST_PER_PARSING = 0.002, 20
# Not in the class: each write to a class makes Python look all of its attributes up anew.
_idle_in_process = 0


class ReadyBot(Struct, frozen=True, kw_only=True):
    """A server that is awake. This is all that a worker needs to reach it."""

    name: str
    endpoint: Endpoint
    hello: Hello
    concurrency: int
    launched: bool
    requests_per_minute: float = math.inf
    monitor: str | None = None  # the status file of its keeper or warden, if a failure there counts

    @property
    def can_reach_its_monitor(self) -> bool:
        """Whether it runs outside the sandbox, where it could kill its own keeper."""
        return self.launched and self.endpoint.door is None


class HttpBot:
    """Keeps a connection for each request that it has had in flight at once.

    Where open files are scarce, the bots of a process keep only so many idle ones between them.
    """

    def __init__(self, ready: ReadyBot, make_transport: TransportFactory = best_transport) -> None:
        self.name, self.hello, self.concurrency = ready.name, ready.hello, ready.concurrency
        self.shares_cores, self.not_before = ready.launched, 0.0
        self.requests_per_minute = ready.requests_per_minute
        self._endpoint, self._make_transport = ready.endpoint, make_transport
        self._monitor = ready.monitor
        self._token = (ready.endpoint.token or "").encode()
        self._idle: list[HttpSession] = []
        self._most_idle = most_open_files() // 4
        if ready.endpoint.is_https:
            ready.endpoint.tls  # noqa: B018, as it must be made before any clock runs

    async def ask(self, request: bytes) -> Reply:
        global _idle_in_process
        if self._idle:
            session = self._idle.pop()
            _idle_in_process -= 1
        else:
            session = self._new_session()
        try:
            response = await session.post(request)
            return Reply(choice_in(response), self._without_token(response.body))
        except BotFault as fault:
            fault.received = self._without_token(fault.received)
            raise
        finally:
            if _idle_in_process < self._most_idle:
                _idle_in_process += 1
                self._idle.append(session)
            else:
                await session.abort()

    async def inspect_route(self) -> Route:
        """Ask the bot's relay, keeper or warden whether it works."""
        if self._endpoint.relayed:
            return await inspect_relay(self._endpoint.relayed)
        if self._monitor and await liveness.has_failed(Path(self._monitor)):
            return Route("the arena's own process that runs the bot was killed or has failed")
        return Route()

    async def aclose(self) -> None:
        global _idle_in_process
        idle, self._idle = self._idle, []
        _idle_in_process -= len(idle)
        async with trio.open_nursery() as closing:
            for session in idle:
                closing.start_soon(session.aclose)

    def _new_session(self) -> HttpSession:
        return HttpSession(self._endpoint, self._make_transport, self._pay_for_parsing)

    def _pay_for_parsing(self, cpu_s: float) -> None:
        if cpu_s > _EXPENSIVE_S:
            self.not_before = max(self.not_before, trio.current_time()) + _REST_PER_PARSING * cpu_s

    def _without_token(self, received: bytes) -> bytes:
        """Error pages like to repeat the request's headers."""
        return received.replace(self._token, b"[token]") if self._token else received


class BadResponse(BotFault):
    """A response whose status or headers make it a fault, whatever its body."""

    off_clock_s = ERROR_BODY_WAIT_S

    def __init__(self, response: Response, detail: str) -> None:
        kind: FaultKind = "bad_reply" if response.status == 200 else "http_status"
        super().__init__(kind, detail, response.body)
        self.status = response.status
        # The bot was present at this URL, so a 404 comes from a tunnel that has closed.
        self.out_of_reach = response.status in (404, *GATEWAY_STATUSES)
        self.rate_limited, self.retry_after_s = response.status == 429, response.retry_after_s


def choice_in(response: Response) -> Choice:
    """The move or plan that a whole response holds. Raises `BotFault` if it holds none."""
    if response.status != 200:
        raise BadResponse(response, explain_status(response))
    if response.headers:
        if coding := response.compression:
            detail = f"the body is compressed ({shown(coding, 20)}): turn compression off"
            raise BadResponse(response, detail)
        if response.is_too_long:
            raise BadResponse(response, "the body is over 64 KiB: send only the move")
    try:
        return parse_reply(response.body)
    except BadReply as error:
        raise BotFault("bad_reply", str(error), response.body) from None
