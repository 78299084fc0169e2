"""The button "Test my bot": the steps of `arena check`, then a practice game.

Tests run off the request threads, a few at a time, and never while the tournament is playing.
"""

import logging
import secrets
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import trio
from msgspec.structs import asdict, replace

from arena.bots.entrant import Hosted, Limits
from arena.bots.http.bot import HttpBot
from arena.bots.http.endpoint import Endpoint
from arena.bots.waking import Absent, wake
from arena.checks.check import check_bot
from arena.checks.model import CheckSettings, Step
from arena.checks.subject import house_player
from arena.config.model import Tournament
from arena.errors import ArenaError
from arena.event_loop import run_loop
from arena.formats.deals import Deal
from arena.protocol.messages import PRACTICE_PREFIX
from arena.referee.record import Evidence, PlayedGame
from arena.referee.referee import refereeing
from arena.rules import Rules
from arena.storage.results_writer import is_locked
from arena.text import printable_lines

# Others are waiting their turn, so a bot gets less time here than `arena check` would give it.
STARTUP_S, STEPS_S, PRACTICE_S = 20.0, 90.0, 90.0
_STEPS_TARGET_S, _GAMES = 40.0, 2
MAX_RUNNING = 4
_POLL_S = 0.2
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Practice:
    game: PlayedGame  # the team has seat 0
    rules: Rules
    evidence: tuple[Evidence, ...]


@dataclass(eq=False)
class BotTest:
    """Written by the thread that runs it, and read by any."""

    bot: Hosted
    tournament: Tournament
    progress: str = "Reaching your bot"
    steps: tuple[Step, ...] = ()
    practice: Practice | None = None
    stopped: str | None = None  # why it ended early
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def failed(self) -> bool:
        in_practice = self.practice is not None and bool(self.practice.evidence)
        return in_practice or any(step.status == "fail" for step in self.steps)


async def run_test(test: BotTest) -> None:
    usual = test.tournament.limits
    limits = replace(usual, startup_s=min(usual.startup_s, STARTUP_S))
    with trio.move_on_after(STEPS_S) as steps:
        await _run_steps(test, limits)
    if steps.cancelled_caught:
        test.stopped = _too_slow("The steps", STEPS_S)
    elif test.steps[0].status != "fail":  # the bot is present
        test.progress = "Playing a practice game"
        with trio.move_on_after(PRACTICE_S) as game:
            try:
                test.practice = await _practise(test.bot, test.tournament.variants[0], limits)
            except Absent as absence:
                test.stopped = f"Your bot missed the practice game: {absence}."
        if game.cancelled_caught:
            test.stopped = _too_slow("The practice game", PRACTICE_S)


def _too_slow(what: str, seconds: float) -> str:
    return (
        f"{what} took over {seconds:g} s, which is all that a test gets here. "
        "For a slow bot, run `arena check` on your own computer."
    )


async def _run_steps(test: BotTest, limits: Limits) -> None:
    def on_waiting(cause: str) -> None:
        test.progress = f"Reaching your bot. So far, {cause}"

    def on_step(step: Step) -> None:
        test.progress, test.steps = "Checking your bot", (*test.steps, step)

    settings = CheckSettings(
        variants=test.tournament.variants, limits=limits, games=_GAMES, time_limit_s=_STEPS_TARGET_S
    )
    await check_bot(test.bot, settings, on_step=on_step, on_waiting=on_waiting)


async def _practise(bot: Hosted, rules: Rules, limits: Limits) -> Practice:
    """The cards are drawn here and now, and the game is stored nowhere."""
    numbers = [""] if rules.players == 2 else [f" {seat}" for seat in range(1, rules.players)]
    seats = (bot.name, *(f"greedy{number}" for number in numbers))
    dealt = Deal(PRACTICE_PREFIX + secrets.token_hex(4), seats, secrets.token_bytes(32))
    async with refereeing(limits) as referee:
        player = referee.player(HttpBot(await wake(bot, Endpoint.of(bot), rules, limits)))
        players = [player, *(house_player(referee) for _ in numbers)]
        try:
            record = await referee.play(dealt.game, rules, dealt.key, players)
        finally:
            await player.aclose()
    game = PlayedGame(
        **asdict(record.result),
        game=dealt.game,
        variant=rules.name,
        seats=seats,
        number=0,
        attempt=0,
        seed_sha256="",
        key=dealt.key.hex(),
        moves=record.moves,
    )
    return Practice(game, rules, record.evidence)


class CheckQueue:
    """Runs the tests, and keeps each team's latest. A team has one at a time, which bounds it."""

    def __init__(self, run: Callable[[BotTest], Awaitable[None]] = run_test) -> None:
        self._run = run
        self._latest: dict[str, BotTest] = {}
        self._queue: deque[BotTest] = deque()
        self._workers = 0
        self._lock = threading.Lock()

    def latest(self, team: str) -> BotTest | None:
        return self._latest.get(team)

    def place_in_queue(self, test: BotTest) -> int | None:
        with self._lock:
            return self._queue.index(test) + 1 if test in self._queue else None

    def submit(self, test: BotTest) -> None:
        """Does nothing while the team has a test under way."""
        with self._lock:
            earlier = self._latest.get(test.bot.name)
            if earlier is not None and not earlier.finished.is_set():
                return
            self._latest[test.bot.name] = test
            self._queue.append(test)
            if self._workers < MAX_RUNNING:
                threading.Thread(target=self._run_queued, daemon=True).start()
                self._workers += 1

    def stop(self, team: str, reason: str) -> None:
        with self._lock:
            test = self._latest.get(team)
            if test is None or test.finished.is_set():
                return
            test.stopped = reason
            if test in self._queue:
                self._queue.remove(test)
                test.finished.set()

    def _run_queued(self) -> None:
        while test := self._next():
            try:
                run_loop(partial(self._supervise, test))
            except Exception as error:
                expected = isinstance(error, ArenaError)
                cause = printable_lines(str(error))
                _log.error("A bot test failed: %s", cause, exc_info=not expected)
                test.stopped = "The test broke, and not through your bot. Tell the organiser."
            finally:
                test.finished.set()

    def _next(self) -> BotTest | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            self._workers -= 1
            return None

    async def _supervise(self, test: BotTest) -> None:
        async def work() -> None:
            await self._run(test)
            nursery.cancel_scope.cancel()

        if _must_stop(test):
            return
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            while not _must_stop(test):  # noqa: ASYNC110, a run is another process
                await trio.sleep(_POLL_S)
            nursery.cancel_scope.cancel()


def _must_stop(test: BotTest) -> bool:
    if test.stopped is None and is_locked(test.tournament.store_path):
        test.stopped = "The tournament started to play, so the test stopped."
    return test.stopped is not None
