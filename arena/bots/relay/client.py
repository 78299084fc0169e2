"""A team's end of the link: keeps it up, and puts each request that comes over it to the bot."""

import random
import secrets
from collections import deque
from collections.abc import Callable
from typing import NoReturn

import msgspec
import trio
from msgspec.structs import replace

from arena.bots.entrant import DEFAULT_LIMITS, Launched
from arena.bots.http.bot import ReadyBot
from arena.bots.http.response import MAX_BYTES, Response
from arena.bots.http.transport import HttpSession
from arena.bots.interface import NoReply
from arena.bots.relay import wire
from arena.bots.relay.dialling import Ended, Site, Unreached
from arena.bots.supervisor import BotSupervisor
from arena.protocol.messages import Hello
from arena.rules import PRESETS
from arena.system.text import shorten

_SILENT_S = 3.0  # the relay pings a silent link twice a second
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0
_REMEMBERED_REPLIES = 256
_BAD_GATEWAY = 502
_DECLARED_LENGTH = 40  # pages cut a version at 60 characters, and its hash must show


class LocalBot:
    """The team's bot, which is started again if it crashes or hangs."""

    ready: ReadyBot

    def __init__(self, supervisor: BotSupervisor, say: Callable[[str], object]) -> None:
        self._supervisor, self._say = supervisor, say
        self._idle: list[HttpSession] = []
        self._busy, self._waking = 0, trio.Lock()

    async def wake(self, on_failure: Callable[[str], object] = lambda _: None) -> None:
        """Bring the bot up, or raise `Absent`. One that works goes on, even if it was edited."""
        if not self._waking.locked():
            async with self._waking:
                self._supervisor.content.note_busy()
                while self._idle:
                    await self._idle.pop().aclose()
                self.ready = await self._supervisor.wake(
                    PRESETS["classic"], DEFAULT_LIMITS, on_failure, restart_if_edited=False
                )
                self._note_if_idle()

    @property
    def hello(self) -> Hello | None:
        """The hello that is sent in place of the bot's own, unless that needs no change.

        The bot.toml overrides the bot's limits, and changed code is a new version.
        """
        ready, entrant = self.ready, self._supervisor.entrant
        is_versioned = isinstance(entrant, Launched) and entrant.version_is_content
        if not (is_versioned or entrant.concurrency or entrant.requests_per_minute):
            return None
        version, declared = ready.hello.version, self._supervisor.declared_version
        if declared and declared != version:
            version = f"{shorten(declared, _DECLARED_LENGTH)}+{version}"
        rate = entrant.requests_per_minute or ready.hello.requests_per_minute
        return replace(
            ready.hello, version=version, concurrency=ready.concurrency, requests_per_minute=rate
        )

    def _note_if_idle(self) -> None:
        if not self._busy:
            self._supervisor.content.note_idle()

    async def ask(self, method: str, body: bytes) -> Response:
        if self._waking.locked():
            async with self._waking:
                pass
        ready = self.ready
        if method == "GET" and (hello := self.hello) is not None:
            return Response(200, msgspec.json.encode(hello))
        self._supervisor.content.note_busy()
        session = self._idle.pop() if self._idle else HttpSession(ready.endpoint)
        self._busy += 1
        try:
            return await (session.post(body) if method == "POST" else session.send(None))
        except NoReply as failure:
            if method == "POST":
                self._say(f"Your bot did not answer: {failure.detail}.")
            return Response(_BAD_GATEWAY, failure.detail.encode())
        finally:
            self._busy -= 1
            if not self._waking.locked():
                self._note_if_idle()
            # One connection too many could shut the others out of a bot that serves one at a time.
            has_room = len(self._idle) + self._busy < ready.concurrency
            if has_room and self.ready is ready and not self._waking.locked():
                self._idle.append(session)
            else:
                await session.abort()


class Client:
    def __init__(
        self,
        site: Site,
        bot: LocalBot,
        on_news: Callable[[wire.Welcome | wire.GameNews | wire.FaultNews], object],
        say: Callable[[str], object],
    ) -> None:
        self._site, self._bot, self._on_news, self._say = site, bot, on_news, say
        self._id = secrets.token_hex(8)
        self._link: wire.Link | None = None
        self._end: wire.End | None = None
        self._idle_tasks = trio.lowlevel.ParkingLot()
        # These outlast a link, so that a request that is sent again is not worked on twice.
        self._waiting: dict[str, tuple[wire.Request, bytes]] = {}
        self._working: dict[str, trio.CancelScope] = {}
        self._replies: dict[str, bytes] = {}
        self._news: deque[bytes] = deque(maxlen=wire.MOST_UNTOLD)  # which may be sent again too

    async def run(self) -> wire.End:
        """Plays until the site ends it."""
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._drop_silent_links)
            while self._end is None:
                try:
                    self._link = await self._dial()
                except Ended as ended:
                    self._end = ended.end
                else:
                    why = await self._link.run(self._take)
                    if self._end is None:
                        self._say(f"The link was lost: {why}. Dialling again.")
            self._nursery.cancel_scope.cancel()
        assert self._end is not None
        return self._end

    async def _dial(self) -> wire.Link:
        pause, told = _FIRST_PAUSE_S, ""
        while True:
            try:
                return await self._site.link(self._id, resume=self._link is not None)
            except Unreached as failure:
                if str(failure) != told:
                    self._say(f"Cannot reach {self._site.name}: {failure}. Still trying.")
                told = str(failure)
            await trio.sleep(pause * random.uniform(0.5, 1))  # or a whole room would dial at once
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    async def _drop_silent_links(self) -> NoReturn:
        while True:
            link = self._link
            if link is None or not link.is_open:
                await trio.sleep(wire.PING_S)
            elif trio.current_time() < link.heard_at + _SILENT_S:
                await trio.sleep_until(link.heard_at + _SILENT_S)
            else:
                link.drop("the site fell silent")

    async def _take(self, data: bytes) -> None:
        assert self._link is not None
        message, body = wire.read_from_relay(data)
        if isinstance(message, wire.Request):
            if message.id in self._replies:
                self._link.send(self._replies[message.id])
            elif message.id not in self._working:
                self._waiting[message.id] = message, body
                if not self._idle_tasks.unpark():
                    self._nursery.start_soon(self._keep_answering)
        elif isinstance(message, wire.Cancel):
            self._waiting.pop(message.id, None)
            if message.id in self._working:
                self._working[message.id].cancel()
        elif isinstance(message, wire.End):
            self._end = message
            self._link.close()
        elif isinstance(message, wire.Welcome):
            self._on_news(message)
        elif message is not None and data not in self._news:
            self._news.append(data)
            self._on_news(message)

    async def _keep_answering(self) -> None:
        """Until one of its requests is cancelled. A task for each would cost a fifth more CPU."""
        with trio.CancelScope() as working:
            while True:
                while not self._waiting:
                    await self._idle_tasks.park()
                request, body = self._waiting.pop(next(iter(self._waiting)))
                self._working[request.id] = working
                try:
                    self._reply(request, await self._bot.ask(request.method, body))
                finally:
                    del self._working[request.id]
                if working.cancel_called:  # too late for this request, and not meant for the next
                    return
        if request.method == "POST" and self._bot.ready.launched:
            await self._bot.wake()  # as a run would, in case it hangs

    def _reply(self, request: wire.Request, response: Response) -> None:
        status = response.status if 200 <= response.status <= 599 else _BAD_GATEWAY
        reply = wire.packed(wire.Reply(request.id, status), response.body[: MAX_BYTES + 1])
        assert self._link is not None
        self._link.send(reply)
        self._replies[request.id] = reply
        if len(self._replies) > _REMEMBERED_REPLIES:
            del self._replies[next(iter(self._replies))]
