"""The player in this process, with real bots and stores."""

import dataclasses
import itertools
import logging
import re
import threading
from contextlib import ExitStack, asynccontextmanager

import pytest
import trio

from arena.bots.entrant import Launched
from arena.player import player as player_module
from arena.player import roll_call
from arena.player.loans import Loans
from arena.player.messages import CORES, Status, Wishes
from arena.player.player import Player
from arena.storage.organiser import Action, editing_organiser, reading_organiser
from arena.storage.results_writer import write_store
from arena.tournament.loading import load_tournament
from arena.tournament.options import Progress, RunOptions
from arena.tournament.round import open_round
from tests.support.club import PATIENCE_S
from tests.support.cup import TINY
from tests.support.organiser import is_at_rest
from tests.support.played import SEED, fill_store
from tests.support.raw_bot import http
from tests.support.sandboxed import write_bot
from tests.support.season import write_round, write_season

PAST, FUTURE = "2020-01-01T18:00:00", "2999-01-01T18:00:00"


@pytest.fixture(autouse=True)
def _in_a_hurry(monkeypatch):
    monkeypatch.setattr(roll_call, "HELLO_S", 0.2)
    monkeypatch.setattr(player_module, "_TICK_S", 0.1)


async def until(condition):
    with trio.fail_after(PATIENCE_S):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.05)


async def publishes(round, condition=lambda board: board["finished"]):
    await until(lambda: (round.out / "leaderboard.json").exists() and condition(round.board))


class Desk:
    def __init__(self, file):
        self.file, self.status = file, Status()
        self.player = Player(file, RunOptions(), lambda status: setattr(self, "status", status))

    async def reaches(self, state, round="cup"):
        await until(
            lambda: round in self.status.rounds and self.status.rounds[round].state == state
        )

    async def do(self, kind, round="cup", **fields):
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
    desk = Desk(cup.path)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(desk.player.run)
        yield desk
        nursery.cancel_scope.cancel()


async def verifies(cup):
    return await trio.to_thread.run_sync(cup.assert_verifies)


def prepend(cup, line):
    cup.path.write_text(f"{line}\n{cup.path.read_text()}")


def count(bot, method):
    return sum(request.method == method for request in bot.requests)


@pytest.mark.slow
async def test_an_idle_ladder_only_greets_and_notices_what_changes(cup, steady, serve_bot):
    hello, is_up = {"version": "1"}, threading.Event()
    mended = serve_bot(hello=hello)
    late = serve_bot(on_other=lambda _: http() if is_up.is_set() else http(status="503 Asleep"))
    bots = {"a": steady.url, "mended": mended.url, "late": late.url}
    cup.write(bots, format="ladder", games=2, limits={"startup_s": 3})
    async with playing(cup) as desk:
        await publishes(cup, lambda board: board["games_played"] and board["seeds"][-1]["seed"])
        await desk.reaches("idle")
        assert "503" in desk.status.rounds["cup"].absent["late"]
        posts, hellos, seeds = count(mended, "POST"), count(mended, "GET"), cup.board["seeds"]
        await until(lambda: count(mended, "GET") > hellos + 3)
        assert (count(mended, "POST"), cup.board["seeds"]) == (posts, seeds)

        is_up.set()
        await publishes(cup, is_at_rest)
        hello["version"] = "2"
        await publishes(cup, lambda b: cup.row("mended")["version"] == "2" and is_at_rest(b))
        assert "An open ladder" in await verifies(cup)

        played = cup.board["games_played"]
        assert (await desk.do("void", bot="late", reason="Wi-Fi")).endswith("Reason: Wi-Fi")
        await publishes(cup, lambda board: board["voids"] and board["games_played"] == played)
        prepend(cup, f"ends_at = {PAST}")
        await publishes(cup)
    await verifies(cup)


async def test_a_bot_that_greets_but_stays_absent_is_called_ever_more_seldom(
    monkeypatch, autojump_clock
):
    class Absent:
        is_open_ladder, format, calls = False, None, []
        attendance = property(lambda self: self)

        def is_awaited(self, _):
            return True

        def call(self, _):
            self.calls.append(trio.current_time())

    monkeypatch.setattr(roll_call, "HELLO_S", 15)
    calling = roll_call.RollCall(Absent())
    while trio.current_time() < 3 * 3600:
        await calling.greet(Launched(name="a", command=("x",), of_team=True))
        await trio.sleep(15)
    waits = [later - at for at, later in itertools.pairwise(Absent.calls)]
    assert waits == [60, 240, 960, 3600, 3600]


@pytest.mark.slow
async def test_a_ladder_reveals_in_turns_and_gives_way_to_a_round(tmp_path, serve_bot, monkeypatch):
    monkeypatch.setattr(player_module, "LADDER_TURN_S", 0.5)
    served = [serve_bot() for _ in "ab"]
    bots = {
        name: {"url": bot.url, "concurrency": 1} for name, bot in zip("ab", served, strict=True)
    }
    ladder = write_round(tmp_path, "ladder", bots, format="ladder", games=10_000, tables=TINY)
    week = write_round(tmp_path, "week", bots, tables=TINY)
    prepend(ladder, f"starts_at = {PAST}")
    prepend(week, f"starts_at = {FUTURE}")
    season = write_season(tmp_path, [ladder, week])
    async with playing(season) as desk:
        await publishes(ladder, lambda b: len({game["seed_sha256"] for game in ladder.games}) > 1)
        assert ladder.board["seeds"][0]["seed"] and not week.store.exists()
        week.path.write_text(week.path.read_text().replace(FUTURE, PAST))
        await publishes(week)
        await desk.do("pause", "ladder")
        await desk.reaches("paused", "ladder")
    assert [bot.peak["requests"] for bot in served] == [1, 1]
    await verifies(season)
    played = ladder.count()
    async with playing(season) as desk:
        await desk.reaches("paused", "ladder")
    assert ladder.count() == played


async def test_a_bot_is_lent_only_between_its_games_and_the_rest_play_on(cup, steady, serve_bot):
    may_answer = threading.Event()
    lent = serve_bot(lambda _: may_answer.wait() and http())
    cup.write({"a": steady.url, "b": steady.url, "lent": lent.url}, games=10)
    async with playing(cup) as desk:
        await until(lambda: lent.moves)
        desk.player.hear(Wishes({7: "lent"}, []))
        await trio.sleep(0.5)
        assert desk.status.lent == []
        may_answer.set()
        await until(lambda: desk.status.lent == [7])
        requests = len(lent.requests)
        await until(lambda: sum(game.members == ("a", "b") for game in cup.stored()) == 10)
        assert len(lent.requests) == requests and cup.count() < 30
        desk.player.hear(Wishes({}, []))
        await publishes(cup)
    assert len(cup.board["seeds"]) == 1


@pytest.mark.slow
async def test_no_launched_bot_plays_while_the_cores_are_lent(cup, steady):
    cup.write({"a": steady.url, "b": steady.url, "launched": {"sample": "random"}}, games=2)
    async with playing(cup) as desk:
        desk.player.hear(Wishes({1: CORES}, []))
        await until(lambda: cup.count() >= 2 and desk.status.rounds["cup"].present)
        assert (desk.status.lent, desk.status.rounds["cup"].present) == ([1], ["a", "b"])
        assert (desk.status.rounds["cup"].waking, cup.count()) == ([], 2)
        desk.player.hear(Wishes({}, []))
        await publishes(cup)


@pytest.mark.parametrize("clock", ["a turn", "a run", "an upload's test"])
@pytest.mark.slow
async def test_a_finished_rounds_analysis_waits_while_clocks_run(
    tmp_path, steady, serve_bot, caplog, clock
):
    caplog.set_level(logging.INFO, "arena")
    may_answer, run = threading.Event(), ExitStack()
    slow = serve_bot(lambda _: may_answer.wait() and http())
    bots, keys = dict.fromkeys("ab", steady.url), {"tables": TINY, "seed": SEED}
    first = write_round(tmp_path, "first", bots, ranking="skill", **keys)
    second = write_round(tmp_path, "second", bots | {"b": slow.url}, **keys)
    fill_store(load_tournament(first.path), limit=2)
    prepend(first, f"starts_at = {FUTURE}")
    if clock == "a run":
        run.enter_context(write_store(second.store))
    async with playing(write_season(tmp_path, [first, second])) as desk:
        await desk.reaches("waiting", "first")
        if clock == "a turn":
            await desk.do("start", "second")
            await until(lambda: slow.moves)
        elif clock == "an upload's test":
            desk.player.hear(Wishes({1: CORES}, []))
        await desk.do("close", "first")
        await desk.reaches("finished", "first")
        assert first.board["finished"] and not re.search("Analysing|Reviewing", caplog.text)
        may_answer.set()
        run.close()
        desk.player.hear(Wishes({}, []))
        await until(lambda: "Reviewing" in caplog.text)
        await publishes(first, lambda board: board["analysis"]["games"] == 2)


def test_loans_and_games_take_turns():
    loans = Loans()

    def admitted(now, *wanted):
        loans.follow(dict.fromkeys(wanted, "a"), now, is_playing=True)
        return list(loans.admitted)

    assert admitted(0, 1) == [1] and admitted(10, 1, 2) == [1, 2]
    assert admitted(35, 2, 3) == [2]
    assert admitted(40, 3) == admitted(79, 3) == []
    assert admitted(80, 3) == [3]


@pytest.mark.slow
async def test_it_outlasts_a_folder_that_cannot_be_written_and_a_broken_file(cup, steady):
    bots = dict.fromkeys("ab", steady.url)
    cup.write(bots).out.parent.write_text("in the way")
    async with playing(cup) as desk:
        await desk.reaches("trouble")
        assert "cannot write" in desk.status.rounds["cup"].trouble
        cup.path.write_text("games = [")
        await until(lambda: "cup.toml" in (desk.status.trouble or ""))
        cup.out.parent.unlink()
        cup.write(bots)
        await publishes(cup)
        cup.write(bots, games=6)
        await publishes(cup, lambda board: board["finished"] and board["games_played"] == 6)
        await desk.reaches("finished")
        assert desk.status.trouble is desk.status.rounds["cup"].trouble is None
    await verifies(cup)


async def test_a_newer_upload_waits_until_the_last_one_is_placed(cup, steady):
    cup.write({"a": steady.url}, format="ladder", games=2, tables=f"{TINY}[registration]")
    as_written = load_tournament(cup.path, need_secrets=False)

    def with_upload(name):
        folder = str(write_bot(cup.folder / name, f"# {name}"))
        keys = {"cwd": folder, "of_team": True, "version_is_content": True}
        upload = Launched(name="team", command=("$PYTHON", "bot.py"), **keys)
        return dataclasses.replace(as_written, bots=(*as_written.bots, upload))

    first, second, may_answer = with_upload("first"), with_upload("second"), threading.Event()
    steady.on_move = lambda _: may_answer.wait() and http()
    with write_store(cup.store) as store:
        async with open_round(first, store, cup.out, Progress()) as round:
            round.attendance.call(round.attendance.newcomers)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(round.play, RunOptions())
                await until(lambda: steady.moves)
                await round.update(second)
                may_answer.set()
            assert round.tournament == first and not round.can_play
            await round.update(second)
            assert round.can_play
            await round.play(RunOptions())
    versions = [game.versions[game.seats.index("team")] for game in cup.stored()]
    assert [len(list(same)) for _, same in itertools.groupby(versions)] == [2, 2]
