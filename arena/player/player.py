"""Plays whatever is due in a round or a season, and does what the organiser asks.

Only one round is in a turn at a time, so no bot gets more than its concurrency. An open ladder
gives way to every other round.
"""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from arena.bots.entrant import Entrant, Hosted
from arena.config.model import Season
from arena.errors import ArenaError
from arena.player import roll_call
from arena.player.actions import ROUND_ACTIONS, STAGE_ACTIONS, TEAM_ACTIONS
from arena.player.loans import Loans
from arena.player.messages import CORES, Status, Wishes
from arena.player.served_round import ServedRound, stamp
from arena.publishing.folder import LEADERBOARD_FILE
from arena.publishing.season import publish_season
from arena.storage.organiser import (
    Action,
    Logged,
    editing_organiser,
    organiser_path,
    reading_organiser,
)
from arena.tournament.attendance import Attendance
from arena.tournament.loading import load_file, rounds_of
from arena.tournament.options import RunOptions

LADDER_TURN_S = 180.0  # then its secret is revealed, and the next turn has another
_TICK_S, _SEASON_S = 0.5, 3.0
_log = logging.getLogger("arena")


class Player:
    def __init__(self, file: Path, options: RunOptions, report: Callable[[Status], None]) -> None:
        self._file, self._options, self._report = file, options, report
        self._season: Season | None = None
        self._rounds: dict[str, ServedRound] = {}  # by slug, in the season's order
        self._playing: ServedRound | None = None
        self._turn_ends_at = self._read_at = self._published_at = 0.0
        self._stamps: object = None  # of the files, as they were last read
        self._must_reread = True
        self._published: object = None  # what the season's own files were made from
        self._actions: list[Logged] = []  # that wait
        self._outcomes: dict[int, tuple[str, bool]] = {}  # of those that the log lacks yet
        self._wanted: dict[int, str] = {}
        self._loans = Loans()
        self._greeting: set[str] = set()
        self._status = Status()
        self._trouble: str | None = None
        self._has_news = trio.Event()

    def hear(self, wishes: Wishes) -> None:
        self._wanted = wishes.loans
        self._hurry(wishes.greet)
        self._look_again()

    def _look_again(self) -> None:
        self._must_reread = True
        self._has_news.set()

    def _hurry(self, bots: list[str]) -> None:
        for served in self._rounds.values():
            if served.roll_call is not None:
                for bot in bots:
                    served.roll_call.hurry(bot)

    async def run(self) -> None:
        """Until it is cancelled. Then it reveals the turn's secret, and publishes."""
        try:
            async with trio.open_nursery() as self._nursery:
                while True:
                    self._has_news = trio.Event()
                    await self._tick()
                    with trio.move_on_after(_TICK_S):
                        await self._has_news.wait()
        finally:
            with trio.CancelScope(shield=True), suppress(ArenaError):
                for served in self._rounds.values():
                    await served.aclose()
                self._playing = None
                await self._publish_season()

    async def _tick(self) -> None:
        await self._reread()
        for served in self._rounds.values():
            served.look_for_a_run()
        must_wait = await self._carry_out_actions()
        for served in self._rounds.values():
            served.is_seeded = self._is_seeded(served)
            with served.outlasting_trouble():
                if served.must_open and self._playing is None:
                    await served.open()
                await served.follow(may_take_cores=self._are_cores_free)
        troubles = [
            self._trouble,
            await _trouble_in(self._log_outcomes),
            await _trouble_in(self._publish_season),
        ]
        self._take_turns(must_wait=must_wait)
        self._start_greetings()
        lent = self._lend()
        trouble = next(filter(None, troubles), None)
        if trouble not in (None, self._status.trouble):
            _log.warning("Warning: %s", trouble)
        rounds = {slug: served.status() for slug, served in self._rounds.items()}
        if (status := Status(rounds, lent, trouble)) != self._status:
            self._report(status)
        self._status = status

    @property
    def _are_cores_free(self) -> bool:
        """No turn or loan begins in the midst of a tick, so they stay free until its end."""
        is_in_a_run = any(each.is_elsewhere for each in self._rounds.values())
        return not (self._playing or is_in_a_run or CORES in self._wanted.values())

    async def _reread(self) -> None:
        """At once if a file has changed, and now and then for rosters and bots' folders."""
        rounds, now = [served.tournament for served in self._rounds.values()], trio.current_time()
        teams = {each.registration.teams_path for each in rounds if each.registration}
        files = self._file, organiser_path(self._file), *teams, *(each.path for each in rounds)
        stamps = {path: stamp(path) for path in files}
        if has_changed := stamps != self._stamps:
            for served in self._rounds.values():
                served.retry_now()
        if has_changed or self._must_reread or now > self._read_at + roll_call.HELLO_S:
            self._stamps, self._read_at, self._must_reread = stamps, now, False
            self._trouble = await _trouble_in(self._read_file)
            for served in self._rounds.values():
                await served.reread()
            self._trouble = await _trouble_in(self._read_log) or self._trouble

    async def _read_file(self) -> None:
        loaded = await trio.to_thread.run_sync(load_file, self._file)
        season = loaded if isinstance(loaded, Season) else None
        before, self._rounds, self._season = self._rounds, {}, season
        for each in rounds_of(loaded):
            served = before.pop(each.slug) if each.slug in before else ServedRound(each)
            self._rounds[each.slug] = served
            served.tournament, served.season = each, season
        for slug, served in before.items():  # the season lists these no more
            if served.is_playing:
                self._rounds[slug], served.is_outdated = served, True
            else:
                await served.aclose()

    async def _read_log(self) -> None:
        def read() -> list[Logged]:
            with reading_organiser(self._file) as organiser:
                return organiser.log()

        log = await trio.to_thread.run_sync(read)
        self._actions = [e for e in log if e.outcome is None and e.serial not in self._outcomes]
        for action in (each.action for each in log):
            if action.kind in ("start", "pause", "step") and action.round in self._rounds:
                self._rounds[action.round].choice = action.kind == "start"

    def _is_seeded(self, served: ServedRound) -> bool:
        if self._season is None or served.tournament is not self._season.final:
            return True
        return all(each.is_done for each in self._rounds.values() if each is not served)

    async def _carry_out_actions(self) -> bool:
        """Tells whether one of them waits for the turn to end."""
        for logged in list(self._actions):
            try:
                if (outcome := await self._carry_out(logged.action)) is None:
                    continue
                self._outcomes[logged.serial] = outcome, False
                _log.info("The organiser: %s", outcome)
            except (ArenaError, OSError) as error:
                self._outcomes[logged.serial] = str(error), True
            self._actions.remove(logged)
        return bool(self._actions)

    async def _carry_out(self, action: Action) -> str | None:
        """None if it must wait."""
        if action.kind in TEAM_ACTIONS:
            text = TEAM_ACTIONS[action.kind].format(action.bot)
            for each in self._rounds.values():
                if each.must_open and self._playing is None:
                    with each.outlasting_trouble():
                        await each.open()
                round = each.round
                if round and round.tournament.registration and round.hangs_on_teams:
                    await round.announce(action.kind, text)
            return text
        if (served := self._rounds.get(action.round)) is None:
            raise ArenaError("that round is not in the file now.")
        if served.round is None and self._playing:
            return None
        if action.kind in STAGE_ACTIONS:
            return await STAGE_ACTIONS[action.kind](served, action)
        carry_out, between_turns = ROUND_ACTIONS[action.kind]
        if between_turns and served.is_playing:
            return None
        return await carry_out(await served.open(), action)

    async def _log_outcomes(self) -> None:
        """After the rounds have published them."""

        def write() -> None:
            with editing_organiser(self._file) as organiser:
                for serial, (outcome, refused) in self._outcomes.items():
                    organiser.settle(serial, outcome, refused=refused)

        if self._outcomes:
            await trio.to_thread.run_sync(write)
            self._outcomes.clear()

    async def _publish_season(self) -> None:
        """It renders in this process, so it is done seldom while clocks run here."""
        season, now = self._season, trio.current_time()
        if season is None or (self._playing and now < self._published_at + _SEASON_S):
            return
        news = season, [stamp(each.folder / LEADERBOARD_FILE) for each in self._rounds.values()]
        if news != self._published:
            self._published_at = now
            await trio.to_thread.run_sync(publish_season, season, season.published_folder)
            self._published = news

    def _take_turns(self, *, must_wait: bool) -> None:
        rounds, playing = list(self._rounds.values()), self._playing
        must_wait |= any(each.is_elsewhere for each in rounds)
        if playing is None:
            if not (must_wait or self._must_reread) and (
                ready := [each for each in rounds if each.can_play]
            ):
                self._playing = playing = min(ready, key=_is_open_ladder)
                playing.is_playing = True
                self._turn_ends_at = trio.current_time() + LADDER_TURN_S
                self._nursery.start_soon(self._play, playing)
            return
        others = [each for each in rounds if each is not playing]
        if not playing.has_played_in_turn:  # a long build must not use the turn up
            self._turn_ends_at = trio.current_time() + LADDER_TURN_S
        gives_way = _is_open_ladder(playing) and (
            trio.current_time() > self._turn_ends_at
            or any(each.must_open or each.can_play for each in others if not _is_open_ladder(each))
        )
        if playing.round and (must_wait or gives_way or playing.must_close or not playing.is_on):
            playing.round.pause()

    async def _play(self, served: ServedRound) -> None:
        await served.play(self._options)
        self._playing, served.is_playing = None, False
        self._look_again()

    def _start_greetings(self) -> None:
        """A hello is a request too, so a bot gets one only while it is in no game and no test."""
        bots, lent = self._attendance_in_play(), self._loans.admitted.values()
        for served in self._rounds.values():
            if served.roll_call is None or not served.is_on:
                continue
            for bot in served.roll_call.due():
                is_busy = bots and (bots.is_in_a_game(bot.name) or bot.name in bots.waking)
                if not (is_busy or bot.name in self._greeting or bot.name in lent):
                    self._greeting.add(bot.name)
                    self._nursery.start_soon(self._greet, served.roll_call, bot)

    async def _greet(self, calling: roll_call.RollCall, bot: Entrant) -> None:
        await calling.greet(bot)
        self._greeting.remove(bot.name)
        self._has_news.set()

    def _attendance_in_play(self) -> Attendance | None:
        return self._playing.round.attendance if self._playing and self._playing.round else None

    def _lend(self) -> list[int]:
        """Holds back the games of what is lent or greeted, and returns the loans that may begin."""
        in_play, now = self._attendance_in_play(), trio.current_time()
        self._hurry(self._loans.follow(self._wanted, now, is_playing=in_play is not None))
        if in_play is None:
            return list(self._loans.admitted)
        launched = [bot.name for bot in in_play.tournament.bots if not isinstance(bot, Hosted)]
        bots = {
            loan: launched if what == CORES else [what]
            for loan, what in self._loans.admitted.items()
        }
        in_play.hold(self._greeting.union(*bots.values()))
        return [loan for loan in bots if not any(map(in_play.is_in_a_game, bots[loan]))]


def _is_open_ladder(served: ServedRound) -> bool:
    return served.round is not None and served.round.is_open_ladder


async def _trouble_in(step: Callable[[], Awaitable[None]]) -> str | None:
    try:
        await step()
    except ArenaError as error:
        return str(error)
    return None
