"""The scheduler of `arena serve --play` in this process, with real bots and stores."""

from contextlib import asynccontextmanager

import pytest
import trio

from arena.storage.organiser import Action, editing_organiser, reading_organiser
from arena.tournament import health_checks, scheduler
from arena.tournament.round import RunOptions
from arena.tournament.scheduler_process import Status
from tests.support.club import PATIENCE_S


@pytest.fixture(autouse=True)
def with_short_ticks(monkeypatch):
    """Import this into a test module to make its schedulers look at everything more often."""
    monkeypatch.setattr(health_checks, "PING_S", 0.2)
    monkeypatch.setattr(scheduler, "_TICK_S", 0.1)


async def until(condition):
    with trio.fail_after(PATIENCE_S):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.05)


async def publishes(round, condition=lambda board: board["finished"]):
    await until(lambda: (round.out / "leaderboard.json").exists() and condition(round.board))


class DrivenScheduler:
    """A scheduler, the last status that it reported, and the organiser's way to act on it."""

    def __init__(self, file):
        self.file, self.status = file, Status()
        self.scheduler = scheduler.Scheduler(
            file, RunOptions(), lambda status: setattr(self, "status", status)
        )

    async def reaches(self, activity, round="cup"):
        rounds = lambda: self.status.rounds  # noqa: E731
        await until(lambda: round in rounds() and rounds()[round].activity == activity)

    async def do(self, kind, round="cup", **fields):
        """Return the action's outcome, once it has one."""
        with editing_organiser(self.file) as organiser:
            at_once = "Done." if kind in ("start", "pause") else None
            organiser.add(Action(kind=kind, round=round, **fields), at_once)
        await until(lambda: self.last().outcome)
        return self.last().outcome

    def last(self):
        with reading_organiser(self.file) as organiser:
            return organiser.log()[-1]


@asynccontextmanager
async def playing(cup):
    driven = DrivenScheduler(cup.path)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(driven.scheduler.run)
        yield driven
        nursery.cancel_scope.cancel()


async def verifies(cup):
    return await trio.to_thread.run_sync(cup.assert_verifies)


def prepend(cup, line):
    cup.path.write_text(f"{line}\n{cup.path.read_text()}")
