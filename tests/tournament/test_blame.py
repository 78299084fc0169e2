"""Trouble that is not a bot's doing costs it nothing, and a bot's own silence never pays."""

import json
import shutil
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from arena.referee.pacing import MOST_WAITS
from arena.storage.teams import editing_teams
from tests.support.cup import TINY, Cup, arena, wait_until
from tests.support.raw_bot import HangUp, http, refusing_url

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version-1"


@pytest.mark.parametrize("seed", [{}, {"seed": "fixed"}], ids=["secret", "seed"])
@pytest.mark.usefixtures("skipped_pauses")
def test_a_bot_that_goes_silent_amid_a_paired_deal_keeps_its_forfeit(cup, steady, serve_bot, seed):
    silent = []

    def sulk(request):
        if request.is_scored and not back:
            silent.append(request.json["game"])
        if silent and not back:
            raise HangUp
        return http()

    back, sulker = False, serve_bot(sulk, on_other=sulk)
    three = '[variant.tiny]\nbase = "short"\nstock = 2\nplayers = 3\n'
    bots = {"a": steady.url, "b": steady.url, "sulker": sulker.url}
    limits = {"startup_s": 30, "strikes": 1}  # so short a game can end before a third strike
    cup.write(bots, tables=three, games=3, deals="paired", limits=limits, **seed)
    cup.run(expect=3)
    # Under a seed that will deal again, half a deal would show the cards of its other half.
    assert {game["game"] for game in cup.games} == (set() if seed else set(silent))
    cup.assert_verifies()
    back = True
    cup.run()
    assert {game["game"] for game in cup.games if game["forfeits"]} == set(silent)
    assert (cup.board["finished"], cup.board["voids"]) == (True, [])
    cup.assert_verifies()


def limited(most, headers=b"Retry-After: 1\r\n"):
    """A host that takes `most` scored requests, and then none until it was left alone for 0.9 s."""
    count, refused_at = 0, 0.0

    def host(request):
        nonlocal count, refused_at
        if count >= most and refused_at and time.monotonic() - refused_at > 0.9:
            count = -1_000_000
        if count >= most:
            refused_at = refused_at or time.monotonic()
            return http(b"", "429 Too Many Requests", headers)
        count += 1
        return http()

    return host


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.slow
def test_a_hosts_rate_limit_costs_a_published_wait_and_no_fault(cup, steady, serve_bot, workers):
    bot = serve_bot(limited(8), hello={"concurrency": 4})
    result = cup.write({"free": bot.url, "b": steady.url}, games=8).run("--workers", workers)
    assert sum(cup.row("free")["faults"].values()) == 0
    assert list(cup.board["waits"]) == ["free"]
    assert "free has hit a rate limit" in result.stderr
    assert "free" in (cup.out / "fair-play.html").read_text().partition("rate limit")[2]
    cup.assert_verifies()


@pytest.mark.slow
def test_waits_are_few_in_a_run_though_the_bot_is_woken_again(cup, steady, serve_bot, monkeypatch):
    monkeypatch.setattr("arena.referee.pacing._FIRST_GUESS", 1_000_000)
    monkeypatch.setattr("arena.referee.pacing._BACKOFF", 1)
    bot = serve_bot(lambda _: http(b"", "429 No", b"Retry-After: 0\r\n"))
    cup.write({"stalls": bot.url, "b": steady.url}, games=8, seed="long games").run()
    assert cup.board["waits"] == {"stalls": MOST_WAITS}
    assert cup.row("stalls")["faults"]["http_status"] > 8


def test_a_stated_rate_is_in_the_forecast_and_has_a_floor(cup, steady, serve_bot):
    bots = {"slow": serve_bot(hello={"requests_per_minute": 1}).url, "b": steady.url}
    output = cup.write(bots, variants=["classic"]).run("--dry-run").stdout
    *_, requests, minutes, unit = next(
        line for line in output.splitlines() if line.startswith("slow")
    ).split()
    assert (unit, int(minutes)) == ("min", round(int(requests.replace(",", "")) / 60))
    bots["b"] = {"url": steady.url, "requests_per_minute": 59}
    assert "requests_per_minute must be at least 60" in cup.write(bots).run(expect=2).stderr


@pytest.mark.parametrize(("deals", "status"), [("independent", "502 Down"), ("paired", "404 Gone")])
@pytest.mark.usefixtures("skipped_pauses")
@pytest.mark.slow
def test_a_game_with_every_seat_out_of_reach_is_dealt_again(cup, serve_bot, deals, status):
    moves, hellos = [], []

    def host(request):
        moves.extend([request] * request.is_scored)
        if len(moves) > 4 and len(hellos) < 4:
            hellos.extend([request] * (request.method == "GET"))
            return http(b"", status)
        return http()

    bots = {name: serve_bot(host, on_other=host).url for name in "ab"}
    cup.write(bots, variants=["short"], games=4, deals=deals).run()
    assert [game["forfeits"] for game in cup.games] == [[]] * 4
    assert cup.board["voids"]
    assert all("out of reach at once" in void["reason"] for void in cup.board["voids"])
    assert "later deal" not in cup.assert_verifies()


def test_bots_that_are_never_in_reach_in_a_game_still_finish(cup, serve_bot):
    def host(request):
        # It passes only the practice request that follows a hello on the same connection.
        is_waking = request.method == "GET" or request.socket in greeted
        greeted.update([request.socket] * (request.method == "GET"))
        return http() if is_waking else http(b"", "502 Bad Gateway")

    greeted = set()
    bots = {name: serve_bot(host, on_other=host).url for name in "ab"}
    cup.write(bots, variants=["short"], games=2).run()
    assert max(Counter(void["number"] for void in cup.board["voids"]).values()) == 3
    assert [game["ending"] for game in cup.games] == ["forfeit"] * 2


def flip_winners(database):
    ((serial, result),) = database.execute("SELECT serial, result FROM games LIMIT 1")
    winners = [1 - json.loads(result)["winners"][0]]
    changed = json.dumps(json.loads(result) | {"winners": winners})
    database.execute("UPDATE games SET result = ? WHERE serial = ?", (changed, serial))


DAMAGE = {
    "winners": flip_winners,
    "points": "UPDATE games SET result = json_set(result, '$.points', 999) WHERE serial = 1",
    "seats": """UPDATE games SET seats = json_array(json_extract(seats, '$[1]'),
        json_extract(seats, '$[0]')) WHERE serial = 1""",
    "key": "UPDATE games SET key = zeroblob(32) WHERE serial = 1",
    "moves": "UPDATE games SET moves = (SELECT moves FROM games WHERE serial = 2) WHERE serial = 1",
    "secret": "UPDATE seeds SET secret = 'another'",
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("store", ["new", "released", "migrated"])
@pytest.mark.slow
def test_a_damaged_record_is_refused(tmp_path, steady, store, damage):
    if store == "new":
        cup = Cup(tmp_path).write({"a": steady.url, "b": steady.url})
    else:
        cup = Cup(shutil.copytree(VERSION_1, tmp_path / "cup"))
    if store != "released":
        cup.run()
    with closing(sqlite3.connect(cup.store)) as database, database:
        change = DAMAGE[damage]
        database.execute(change) if isinstance(change, str) else change(database)
    assert "is damaged" in cup.run(expect=2).stderr
    if store != "released" or damage == "winners":
        assert "is damaged" in arena("leaderboard", cup.path).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it limits open files in the POSIX way")
@pytest.mark.slow
def test_few_open_files_are_enough(cup, serve_bot):
    import resource

    def unhurried(_):
        time.sleep(0.002)
        return http()

    url = serve_bot(unhurried, hello={"concurrency": 16}).url
    cup.write({f"bot {number}": url for number in range(12)}, games=6)
    with cup.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))) as run:
        errors = run.communicate()[1]
    assert run.returncode == 0, errors
    assert cup.board["finished"]
    assert not any(game["faults"] for game in cup.games)


@pytest.mark.slow
def test_a_team_that_withdraws_plays_no_more_and_one_that_returns_plays_on(cup, serve_bot):
    go_on = threading.Event()

    def held(_):
        go_on.wait()
        return http()

    def set_state(name, state):
        with editing_teams(cup.folder / "cup.teams.db") as file:
            file.set_state(file.named(name), state)

    house, leaver = serve_bot(held), serve_bot(held)
    registration = '[registration]\nallow_networks = ["127.0.0.1"]\n'
    tiny = '[variant.tiny]\nbase = "short"\nstock = 2\n'
    cup.write({"a": house.url, "b": house.url}, tables=tiny + registration, games=10)
    with editing_teams(cup.folder / "cup.teams.db") as file:
        file.add("Leaver", leaver.url)
        file.add("Returner", house.url)
    set_state("Returner", "withdrawn")
    with cup.start() as run:
        try:
            wait_until(lambda: house.moves or leaver.moves)
            set_state("Leaver", "withdrawn")
            set_state("Returner", "entered")
            wait_until(lambda: len(cup.board["overall"]) == 4 and "withdrawn" in cup.row("Leaver"))
            go_on.set()
            errors = run.communicate()[1]
        finally:
            go_on.set()
            run.kill()
    assert run.returncode == 0, errors
    assert len({move["game"] for move in leaver.moves}) <= 2
    assert cup.board == json.loads(arena("leaderboard", cup.path, "--format", "json").stdout)
    played = cup.board["games_played"] - cup.row("Leaver")["games"]
    assert (cup.board["finished"], played) == (True, 30)
    cup.assert_verifies()


@pytest.mark.slow
def test_games_in_play_as_a_team_withdraws_count_and_no_more_begin(cup, serve_bot):
    def leave(_):
        with editing_teams(cup.folder / "cup.teams.db") as file:
            file.set_state(file.named("Leaver"), "withdrawn")
        wait_until(lambda: "withdrawn" in cup.row("Leaver"))
        return http()

    bot = serve_bot(leave, hello={"concurrency": 1})
    cup.write({"a": bot.url}, tables=TINY + '[registration]\nallow_networks = ["127.0.0.1"]\n')
    with editing_teams(cup.folder / "cup.teams.db") as file:
        file.add("Leaver", bot.url)
    cup.run()
    assert {game["game"] for game in cup.games} == {move["game"] for move in bot.moves}
    assert 0 < cup.board["games_played"] < 4 and cup.row("Leaver")["rank"] == 2
    cup.assert_verifies()


def test_a_run_that_is_left_with_too_few_bots_says_so(cup, steady):
    cup.write({"a": steady.url}, tables=TINY + "[registration]")
    with editing_teams(cup.folder / "cup.teams.db") as file:
        file.add("No bot yet", "")
    assert "too few bots are left" in cup.run(expect=3).stderr


@pytest.mark.usefixtures("skipped_pauses")
def test_a_win_over_an_absent_rival_alone_proves_little(cup, steady):
    with refusing_url() as url:
        cup.write({"a": steady.url, "gone": url}, limits={"startup_s": 30}).run("--forfeit-absent")
    assert cup.row("a")["rating"] - cup.row("a")["rating_low"] > 100
