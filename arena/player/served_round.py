"""One round in the player's care: when it is due, and keeping it open, current and published."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import trio

from arena.config.model import Season, Tournament
from arena.errors import ArenaError
from arena.event_loop import leaves
from arena.player.messages import RoundStatus, State
from arena.player.roll_call import RollCall
from arena.player.stage import Stage
from arena.publishing.season import round_folder
from arena.storage.results_writer import is_locked, write_store
from arena.tournament.loading import load_to_serve, teams_of, with_teams
from arena.tournament.options import Progress, RunOptions
from arena.tournament.round import Round, open_round

_FIRST_RETRY_S, _LONGEST_RETRY_S = 5.0, 300.0
_ENOUGH_TO_TELL_S = 3.0  # of a turn, before its pace says anything


def starts_by_itself(tournament: Tournament) -> bool:
    """Without a `starts_at`. Teams need time to enter any round but a ladder."""
    is_ready = tournament.format == "ladder" or tournament.registration is None
    return is_ready and tournament.season is None


def stamp(path: Path) -> tuple[int, int] | None:
    """It changes with the file."""
    with suppress(OSError):
        return (facts := path.stat()).st_mtime_ns, facts.st_size
    return None


def _has_come(moment: datetime | None) -> bool:
    return moment is not None and moment <= datetime.now(UTC)


def _terms(tournament: Tournament) -> Tournament:
    """What an open round cannot take a change of."""
    return dataclasses.replace(tournament, bots=(), seeding=None, starts_at=None, ends_at=None)


class _Pace(Progress):
    def __init__(self) -> None:
        self.left_s: int | None = None
        self._start: tuple[float, int] | None = None

    def show(self, played: int, planned: int) -> None:
        since, before = self._start = self._start or (time.monotonic(), played)
        if played > before and (took_s := time.monotonic() - since) > _ENOUGH_TO_TELL_S:
            self.left_s = round(took_s * (planned - played) / (played - before))

    def end(self) -> None:
        self.left_s = self._start = None


class ServedRound:
    """It is open, and its store locked, from its start until it is closed and all is done."""

    def __init__(self, tournament: Tournament) -> None:
        self.tournament = tournament  # without its secrets
        self.season: Season | None = None
        self.choice: bool | None = None  # the organiser last started it, or paused it
        self.is_seeded = True
        self.stage = Stage()
        self.round: Round | None = None
        self.roll_call: RollCall | None = None
        self.is_playing = self.is_finished = self.is_elsewhere = False
        self.owes_analysis = False  # the last of its luck, and its reviews
        self.is_outdated = False  # it must be opened anew
        self.trouble: str | None = None
        self._file_trouble: str | None = None
        self._has_games, self._played_before = False, 0
        self._latest: Tournament | None = None
        self._stack, self._pace = AsyncExitStack(), _Pace()
        self._stamp: object = None  # of the store, as it was left
        self._published: object = None
        self._retry_at, self._retry_s = 0.0, _FIRST_RETRY_S

    @property
    def folder(self) -> Path:
        if self.season is None:
            return self.tournament.published_folder
        return round_folder(self.season.published_folder, self.tournament)

    @property
    def is_started(self) -> bool:
        if self.choice is not None:
            return self.choice
        if self.tournament.starts_at is not None:
            return _has_come(self.tournament.starts_at)
        return self._has_games or starts_by_itself(self.tournament)

    @property
    def is_done(self) -> bool:
        return self.is_finished and not self.owes_analysis

    @property
    def is_stepping(self) -> bool:
        return self.stage.move_ms is not None

    @property
    def is_on(self) -> bool:
        """Whether it plays whatever it can."""
        is_open = self.round is not None and not self.is_outdated
        return is_open and (self.is_started or self.is_stepping) and not self.is_finished

    @property
    def can_play(self) -> bool:
        return self.is_on and self.round is not None and self.round.can_play and self._may_retry

    @property
    def has_played_in_turn(self) -> bool:
        return self.round is not None and self.round.format.games_played > self._played_before

    @property
    def must_close(self) -> bool:
        is_open = self.round is not None and self.round.is_open_ladder
        return is_open and _has_come(self.tournament.ends_at)

    @property
    def must_open(self) -> bool:
        """Any store is opened once, as a kill may have left a secret or a game unpublished."""
        if self.round is not None or self.is_elsewhere or not self._may_retry:
            return False
        is_due = self.is_started and self.is_seeded and not self.is_finished
        is_new = stamp(self.tournament.store_path) not in (None, self._stamp)
        return is_due or is_new

    @property
    def _may_retry(self) -> bool:
        return trio.current_time() >= self._retry_at

    def retry_now(self) -> None:
        self._retry_at = 0.0

    def _retry_later(self) -> None:
        self._retry_at = trio.current_time() + self._retry_s
        self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)

    @contextmanager
    def outlasting_trouble(self) -> Iterator[None]:
        """After trouble, such as a full disk, the round starts again from its store."""
        try:
            yield
        except* (ArenaError, OSError) as group:
            if (trouble := str(next(leaves(group)))) != self.trouble:
                self._pace.say(f"Warning: {self.tournament.name} cannot go on for now: {trouble}")
            self.trouble, self.is_outdated, self._stamp = trouble, True, None
            self._retry_later()

    async def open(self) -> Round:
        """It reads every game, so no round may be in a turn."""
        if self.round is None:
            tournament = self._latest = load_to_serve(self.tournament.path, self.season)
            async with AsyncExitStack() as stack:
                store = stack.enter_context(write_store(tournament.store_path))
                opening = open_round(tournament, store, self.folder, self._pace)
                self.round = round = await stack.enter_async_context(opening)
                self._stack, self.roll_call = stack.pop_all(), RollCall(round)
            self.is_outdated, self._published = False, None
            round.attendance.call(round.attendance.newcomers)
        return self.round

    async def release(self) -> None:
        self.round = self.roll_call = None
        await self._stack.aclose()
        self._stamp = None if self.is_outdated else stamp(self.tournament.store_path)
        self.is_outdated = False

    async def reread(self) -> None:
        """Teams are followed even while the round's file is broken."""
        if (before := self._latest) is None or self.round is None:
            return
        try:
            self._latest = await trio.to_thread.run_sync(load_to_serve, before.path, self.season)
            self._file_trouble = None
        except ArenaError as error:
            self._file_trouble = str(error)
            with suppress(ArenaError):
                if before.registration is not None:
                    teams = await trio.to_thread.run_sync(teams_of, before)
                    self._latest = with_teams(before, teams)
        self.is_outdated |= _terms(self._latest or before) != _terms(before)

    def look_for_a_run(self) -> None:
        self.is_elsewhere = self.round is None and is_locked(self.tournament.store_path)

    async def follow(self, *, may_take_cores: bool) -> None:
        """Takes in the bots as they were last read. Between its turns, publishes what is new."""
        round = self.round
        if round is None or self._latest is None:
            return
        if not self.is_outdated:
            await round.update(self._latest)
        if self.is_playing:
            return
        if not self.is_outdated:
            if self.must_close:
                await round.close()
            may_end_analysis = may_take_cores and self.owes_analysis and self.is_finished
            if may_end_analysis or self._news_of(round) != self._published:
                await self._publish(round, may_take_cores)
        if self.is_outdated or (self.is_done and round.plan.closed):
            await self.release()

    def _news_of(self, round: Round) -> object:
        luck = self.owes_analysis and round.analysed
        return round.revision, round.plan, round.format.is_finished, luck

    async def _publish(self, round: Round, may_take_cores: bool) -> None:
        await round.conclude()
        self.is_finished, self._has_games = round.format.is_finished, round.format.games_played > 0
        # Finishing gives the analysis every core. Until then it has the lowest priority.
        self.owes_analysis = round.plan.analysis and not (self.is_finished and may_take_cores)
        news = self._news_of(round)
        await (round.publish() if round.is_open_ladder or self.owes_analysis else round.finish())
        self._published = news
        if not (self.is_on and round.can_play):  # or the next turn is the test
            self.trouble = None

    async def play(self, options: RunOptions) -> None:
        """One turn."""
        round, is_step = self.round, self.is_stepping
        assert round is not None
        with self.outlasting_trouble():
            self._played_before = round.format.games_played
            try:
                await (round.step(options, self.stage.show) if is_step else round.play(options))
            finally:
                if is_step:
                    self.stage.move_ms = None
            self.trouble = None
            if self.has_played_in_turn or not round.can_play:
                self._retry_s = _FIRST_RETRY_S
            else:  # each turn adds a secret, so those that get nowhere must be few
                self._retry_later()

    async def aclose(self) -> None:
        with suppress(ArenaError, OSError):
            if (round := self.round) is not None and not self.is_outdated:
                is_whole = self.is_done and self._news_of(round) == self._published
                if not (is_whole and round.plan.analysis):  # or its reviews would go
                    await round.finish(review=False)
        await self._stack.aclose()

    def status(self) -> RoundStatus:
        round = self.round
        return RoundStatus(
            state=self._state(),
            is_started=self.is_started,
            is_closed=round.plan.closed if round else self.is_finished,
            left_s=self._pace.left_s,
            is_stepping=self.is_stepping,
            showing=self.stage.showing,
            trouble=self.trouble or self._file_trouble,
            absent=round.attendance.missing if round else {},
            waking=sorted(round.attendance.waking) if round else [],
            present=sorted(round.attendance.present) if round else [],
        )

    def _state(self) -> State:
        if self.is_playing:
            return "playing" if self.is_started or self.is_stepping else "pausing"
        if self.is_elsewhere:
            return "elsewhere"
        if self.trouble:
            return "trouble"
        if self.is_finished:
            return "finished"
        if not self.is_seeded and self.round is None:
            return "unseeded"
        if not self.is_started:
            return "waiting" if self.choice is None else "paused"
        return "queued" if self.round is None or self.round.can_play else "idle"
