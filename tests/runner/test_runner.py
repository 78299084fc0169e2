"""The runner by itself, with real bots."""

import psutil
import pytest
from msgspec.structs import replace

from arena.bots.entrant import Hosted, Launched
from arena.bots.supervisor import supervising
from arena.formats import new_format
from arena.formats.plan import Plan, VariantPlan
from arena.referee.record import FinishedGame
from arena.runner import RunnerSettings
from arena.runner.runner import running
from tests.support.refereed import BRIEF, PATIENT
from tests.support.sandboxed import write_bot

PLAN = Plan(
    name="",
    deals="independent",
    bots=("a", "b"),
    variants={"brief": VariantPlan(rules=BRIEF, games=4, tables=None)},
)


async def next_games(runner, count):
    games = []
    async for event in runner:
        games += [event.game] if isinstance(event, FinishedGame) else []
        if len(games) == count:
            break
    return games


async def test_it_goes_on_after_idling_once_a_newcomer_enters(steady):
    format, (a, b, c) = new_format(PLAN), (Hosted(name=name, url=steady.url) for name in "abc")
    settings = RunnerSettings(limits=PATIENT, seed="s")
    async with (
        supervising() as supervisors,
        running(format, [a, b], supervisors, settings) as runner,
    ):
        assert len(await next_games(runner, 4)) == 4
        assert await next_games(runner, 1) == [] and runner.is_idle
        format.change_plan(replace(PLAN, bots=("a", "b", "c")))
        runner.enter([c])
        games = await next_games(runner, 8)
    assert all("c" in game.seats for game in games)
    assert format.is_finished


async def test_a_newcomer_in_mid_play_doubles_no_game(steady):
    format, bots = new_format(PLAN), [Hosted(name=name, url=steady.url) for name in "abc"]
    settings = RunnerSettings(limits=PATIENT, seed="s")
    async with (
        supervising() as supervisors,
        running(format, bots[:2], supervisors, settings) as runner,
    ):
        games = await next_games(runner, 1)
        format.change_plan(replace(PLAN, bots=("a", "b", "c")))
        runner.enter(bots)
        games += await next_games(runner, 99)
    assert len(games) == len({game.scheduled for game in games}) == 12


@pytest.mark.slow
async def test_launched_bots_that_do_not_fit_into_memory_play_in_waves(tmp_path, steady):
    keys = {"command": ("$PYTHON", "bot.py"), "cwd": str(write_bot(tmp_path))}
    bots = [*(Launched(name=name, **keys) for name in "abcd"), Hosted(name="e", url=steady.url)]
    format, at_once = new_format(replace(PLAN, bots=tuple("abcde"))), []
    settings = RunnerSettings(limits=PATIENT, seed="s", memory_mb=3 * 512)
    async with (
        supervising() as supervisors,
        running(format, bots, supervisors, settings) as runner,
    ):
        before = set(psutil.Process().children())
        while await next_games(runner, 1):
            at_once.append(len(set(psutil.Process().children()) - before))
    assert format.is_finished and max(at_once) == 3


@pytest.mark.slow
async def test_a_build_and_the_games_of_launched_bots_take_turns(tmp_path, steady):
    log = tmp_path / "log"
    note = f"open({str(log)!r}, 'a', buffering=1).write"
    playing = write_bot(tmp_path / "a", f"def on_move(): {note}('move\\n')")
    build = "$PYTHON", "-c", f"import time; {note}('start\\n'); time.sleep(1); {note}('end\\n')"
    bots = [
        Launched(name="a", command=("$PYTHON", "bot.py"), cwd=str(playing)),
        Hosted(name="b", url=steady.url),
    ]
    built = replace(bots[0], name="c", cwd=str(write_bot(tmp_path / "c")), build=build)
    variants = {"brief": VariantPlan(rules=BRIEF, games=12, tables=None)}
    format = new_format(replace(PLAN, bots=tuple("abc"), variants=variants))
    async with (
        supervising() as supervisors,
        running(format, bots, supervisors, RunnerSettings(limits=PATIENT, seed="s")) as runner,
    ):
        await next_games(runner, 1)
        runner.enter([built])
        await next_games(runner, 99)
    assert format.is_finished and "move\nstart\nend\nmove\n" in log.read_text()
