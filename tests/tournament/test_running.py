"""`arena run`, from the file to the published folder, and running it again."""

import hashlib
import itertools
import json
import time
from collections import Counter

import pytest

from tests.support.cup import TINY, arena, wait_until
from tests.support.raw_bot import http, refusing_url

FOUR = TINY + '[variant.four]\nbase = "short"\nstock = 2\nplayers = 4\n'


@pytest.fixture
def bots(steady):
    return lambda names: dict.fromkeys(names, steady.url)


def ids(cup):
    return {game["game"] for game in cup.games}


def test_a_round_robin_over_variants(cup, bots):
    result = cup.write(bots("abcde"), variants=["tiny", "four"], tables=FOUR, games=3).run()
    board = cup.board
    assert (board["format"], board["finished"], board["games_played"]) == (2, True, 10 * 4 + 5 * 4)
    for variant, seats, each in (("tiny", 2, 8), ("four", 4, 4)):
        games = [game for game in cup.games if game["variant"] == variant]
        met = {tuple(sorted(game["seats"])) for game in games}
        assert met == set(itertools.combinations("abcde", seats))
        chairs = Counter(chair for game in games for chair in enumerate(game["seats"]))
        assert (len(chairs), set(chairs.values())) == (5 * seats, {each})
    (seed,) = board["seeds"]
    assert hashlib.sha256(seed["seed"].encode()).hexdigest() == seed["sha256"]
    assert f"{seed['sha256']}\nPlaying 60 games" in result.stderr
    assert str(cup.out / "index.html") in result.stdout
    assert json.loads(arena("leaderboard", cup.path, "--format", "json").stdout) == board
    assert not [path for path in cup.out.rglob("*") if path.name.startswith(".arena")]
    cup.assert_verifies()


def test_running_again_plays_only_what_is_missing(cup, bots, steady):
    cup.write(bots("ab")).run()
    first, asked = ids(cup), len(steady.requests)
    cup.write({"a": steady.url + "moved", "b": steady.url}, limits={"strikes": 9})
    assert "Nothing to play" in cup.run().stderr
    assert (ids(cup), len(steady.requests), len(cup.board["seeds"])) == (first, asked, 1)

    assert (
        "Playing 32 games"
        in cup.write(bots("abc"), games=6, variants=["tiny", "junior-1"]).run().stderr
    )
    grown = ids(cup)
    assert first < grown
    assert {game["seed_sha256"] for game in cup.games if game["game"] not in first} == {
        cup.board["seeds"][1]["sha256"]
    }

    cup.write(bots("ac"), games=6).run()
    assert (cup.board["games_played"], list(cup.board["variants"])) == (6, ["tiny"])
    assert {row["bot"] for row in cup.board["overall"]} == {"a", "c"}
    cup.assert_verifies()
    cup.write(bots("abc"), games=6, variants=["tiny", "junior-1"]).run()
    assert ids(cup) == grown


@pytest.mark.slow
def test_adding_a_bot_keeps_the_selected_tables(cup, bots):
    settings = {"variants": ["four"], "tables": FOUR, "max_tables": 3}
    cup.write(bots("abcdef"), **settings).run()
    before = ids(cup)
    assert {row["games"] for row in cup.board["overall"]} == {8}
    cup.write(bots("abcdefg"), **settings).run()
    assert before < ids(cup)
    assert cup.row("g")["games"] == 8
    assert "Nothing to play" in cup.run().stderr
    cup.assert_verifies()


def test_too_few_tables_for_the_bots_is_said(cup, bots):
    result = cup.write(bots("abcde"), variants=["four"], tables=FOUR, max_tables=1).run()
    assert "too few pairings to seat 1 bot. Raise max_tables to at least 2" in result.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"tables": TINY.replace("2", "3")}, "stock from 2 to 3"),
        ({"deals": "paired"}, 'deals has changed from "independent" to "paired"'),
        ({"seed": "other"}, "seed has changed"),
    ],
)
def test_changed_terms_are_refused_until_fresh(cup, bots, change, named):
    cup.write(bots("ab"), seed="one").run()
    old = cup.stored()
    refusal = cup.write(bots("ab"), **{"seed": "one"} | change).run(expect=2).stderr
    assert named in refusal
    assert "--fresh" in refusal
    assert "4 games" in arena("leaderboard", cup.path).stdout
    cup.run("--fresh")
    cup.assert_verifies()
    (cup.store,) = cup.folder.glob("cup.arena.db.*-1")
    assert cup.stored() == old


@pytest.mark.parametrize(("deals", "voided"), [("independent", 1), ("paired", 2)])
@pytest.mark.slow
def test_redo_voids_a_deal_and_plays_it_with_new_cards(cup, bots, deals, voided):
    cup.write(bots("abc"), seed=7, deals=deals).run()
    before = cup.games
    result = arena(
        "redo", cup.path, "--game", before[0]["game"][:8], "--reason", "a cable fell out"
    )
    assert f"Voided {voided} game" in result.stdout
    assert not json.loads(arena("leaderboard", cup.path, "--format", "json").stdout)["finished"]
    cup.run()
    new = [game for game in cup.games if game not in before]
    assert len(new) == voided
    assert not {game["key"] for game in new} & {game["key"] for game in before}
    assert [void["reason"] for void in cup.board["voids"]] == ["a cable fell out"] * voided
    assert "a cable fell out" in (cup.out / "leaderboard.md").read_text()
    assert "void: a cable fell out" in arena("replay", cup.path, before[0]["game"]).stdout
    assert "Voided 8 games" in arena("redo", cup.path, "--bot", "A", "--reason", "again").stdout
    cup.run()
    cup.assert_verifies()


@pytest.mark.slow
def test_an_absent_bot_leaves_the_others_to_play(cup, bots):
    with refusing_url() as nowhere:
        cup.write(bots("ab") | {"gone": nowhere}, seed="s", limits={"startup_s": 2})
        errors = cup.run(expect=3).stderr
        assert "gone is absent" in errors
        assert "connection was refused" in errors
        board = cup.board
        assert (board["finished"], board["games_played"], board["games_planned"]) == (False, 4, 12)
        assert board["seeds"][0]["seed"] is None
        assert [cup.row("gone")[key] for key in ("rank", "games", "score", "rating")] == [
            3,
            0,
            None,
            None,
        ]
        assert "still secret" in cup.assert_verifies()
        cup.run("--forfeit-absent")
    assert [cup.row("gone")[key] for key in ("games", "losses", "forfeits")] == [8, 8, 8]
    assert cup.board["seeds"][0]["seed"] == "s"
    cup.assert_verifies()
    cup.write(bots(["a", "b", "gone"]), seed="s", games=6).run()
    assert (
        "Voided 8 " in arena("redo", cup.path, "--bot=gone", "--only-forfeits", "--reason=x").stdout
    )


def test_an_outage_costs_only_the_games_in_progress(cup, steady, serve_bot):
    hellos = []

    def host(request):
        if request.method == "GET":
            hellos.append(request)
        down = len(sleeper.requests) >= 20 and len(hellos) < 4
        version = "before" if len(sleeper.requests) < 20 else "after"
        reply = {"concurrency": 2, "version": version} if request.method == "GET" else {"move": 0}
        return http(b"", "503 Asleep") if down else http(reply)

    sleeper = serve_bot(host, on_other=host)
    result = cup.write({"a": steady.url, "b": steady.url, "sleeper": sleeper.url}, games=20).run()
    assert 1 <= cup.row("sleeper")["forfeits"] <= 4
    assert 'changed its version from "before" to "after"' in result.stderr
    assert cup.board["versions"] == {"sleeper": ["before", "after"]}


def test_the_files_concurrency_overrides_the_hello(cup, serve_bot):
    def unhurried(_):
        time.sleep(0.002)
        return http()

    one, other = (serve_bot(unhurried, hello={"concurrency": 50}) for _ in range(2))
    cup.write({"a": {"url": one.url, "concurrency": 2}, "b": other.url}, games=20).run()
    assert one.peak["requests"] <= one.peak["connections"] == 2


@pytest.mark.slow
def test_nothing_private_reaches_bots_or_the_folder_in_mid_run(cup, serve_bot):
    def stops_later(request):
        if request.json["game"] not in allowed and len(allowed) >= 6:
            request.hang()
        allowed.add(request.json["game"])
        return http(b"PRIVATE-OUTPUT") if request.json["step"] == 0 else http()

    allowed = set()
    one, other = serve_bot(stops_later), serve_bot()
    tokens = {"a": "token-of-team-a", "b": "token-of-team-b"}
    urls = {"a": one.url + "PRIVATE-PATH", "b": other.url}
    cup.write(
        {name: {"url": urls[name], "token": tokens[name], "concurrency": 2} for name in "ab"},
        games=40,
    )
    with cup.start() as run:
        try:
            wait_until(
                lambda: (cup.out / "leaderboard.json").exists() and cup.board["games_played"]
            )
            assert "still secret" in cup.assert_verifies()
            assert "already running" in cup.run(expect=2).stderr
            published = json.dumps(cup.games).encode()
            published += b"".join(
                path.read_bytes() for path in cup.out.rglob("*") if path.is_file()
            )
        finally:
            run.kill()
    cup.write(urls, games=2).run()
    secret = cup.board["seeds"][0]["seed"]  # the next run reveals what the crashed one could not
    private = [
        secret,
        *tokens.values(),
        f"0.1:{one.port}",
        f"0.1:{other.port}",
        "PRIVATE",
        "not JSON",
    ]
    assert [each for each in private if each.encode() in published] == []
    received = str([(each.target, each.headers, each.body) for each in other.requests])
    hidden = [secret, tokens["a"], urls["a"], "PRIVATE", *(game.key for game in cup.stored())]
    assert [each for each in hidden if each in received] == []


def test_the_hash_is_published_before_the_first_game(cup, serve_bot):
    seen = []
    bot = serve_bot(lambda _: seen.append(cup.board["seeds"]) or http())
    cup.write({"a": bot.url, "b": bot.url}).run()
    assert seen[0] == [{"sha256": cup.board["seeds"][0]["sha256"], "seed": None}]


@pytest.mark.slow
def test_a_dry_run_plays_and_stores_nothing(cup, steady, serve_bot):
    def slowly(request):
        time.sleep(0.25 if request.method == "POST" else 0)
        return http(b"{'move': 0}")

    slow = serve_bot(on_other=slowly)
    bots = {"quick": steady.url, "snail": slow.url, "swift": steady.url}
    output = cup.write(bots, variants=["classic"], games=20).run("--dry-run").output
    assert "snail made a fault in practice. bad_reply: the body is not JSON" in output
    assert "quick and swift have the same URL" in output
    assert "[variant.tiny] is not played" in output
    assert "3 bots, 60 games, 60 still to play" in output
    assert "limited by the bot snail" in output
    assert not steady.moves and not slow.moves
    assert [path.name for path in cup.folder.iterdir()] == ["cup.toml"]


@pytest.mark.slow
def test_out_may_be_any_folder_and_its_other_files_stay(cup, bots, tmp_path):
    cup.out = tmp_path / "web" / "root"
    cup.out.mkdir(parents=True)
    (cup.out / "notes.txt").write_text("mine")
    cup.write(bots("ab")).run("--out", cup.out)
    assert (cup.board["finished"], (cup.out / "notes.txt").read_text()) == (True, "mine")
