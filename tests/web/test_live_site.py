import json
import logging
from urllib.parse import urljoin

import pytest

from arena.errors import ArenaError
from arena.site.rendering import bot_address, game_address
from arena.storage.results import Store
from arena.storage.results_writer import write_store
from arena.web import live, manual
from arena.web.app import create_app
from tests.support.pages import AWKWARD_NAMES, Html, publish, stored_games, write_tournament
from tests.support.played import SEED, fill_store, tournament_of


def visitor(cup, interval_s=0):
    return create_app(cup.path, interval_s=interval_s).test_client()


def board(client):
    return client.get("/leaderboard.json").json


def crawl(client):
    """Every address that links lead to, with its reply."""
    replies, waiting = {}, ["/"]
    while waiting:
        if (address := waiting.pop()) in replies or not address.startswith("/"):
            continue
        replies[address] = reply = client.get(address, buffered=True)
        if reply.mimetype == "text/html":
            waiting += [urljoin(address, link).split("#")[0] for link in Html(reply.text).links]
    return replies


def test_every_link_works_and_every_game_can_be_reached(tmp_path):
    cup = write_tournament(tmp_path, AWKWARD_NAMES, variants=("junior-1", "junior-2"))
    fill_store(cup, limit=55)
    client = visitor(cup)
    replies = crawl(client)
    for address, reply in replies.items():
        assert reply.status_code == 200, address
        assert SEED not in reply.text and str(tmp_path) not in reply.text
        if reply.mimetype == "text/html":
            Html(reply.text).assert_inert()
    lists = [reply.text for address, reply in replies.items() if address.startswith("/replays")]
    listed = [link for text in lists for link in Html(text).links if link.startswith("games/")]
    assert sorted(listed) == sorted(game_address(game.game) for game in stored_games(cup))
    assert {"/schema.json", "/protocol.html", "/projector.html"} <= set(replies)
    assert "/join" not in replies
    assert board(client) == json.loads((publish(cup) / "leaderboard.json").read_text())


@pytest.mark.parametrize("names", ["", "a", "ab"])
def test_it_works_before_the_first_game_and_makes_no_store(tmp_path, names):
    cup = write_tournament(tmp_path, names, '[registration]\njoin_code = "otter-pond-42"')
    replies = crawl(visitor(cup))
    assert replies.pop("/join")
    assert {reply.status_code for reply in replies.values()} == {200}
    assert not any("otter-pond-42" in reply.text for reply in replies.values())
    assert not list(tmp_path.glob("cup.arena*"))


def test_it_follows_games_and_voids_while_a_run_holds_the_store(tmp_path):
    cup = write_tournament(tmp_path, "ab", "games = 4")
    client = visitor(cup)
    assert board(client)["games_played"] == 0
    fill_store(cup, limit=3)
    assert board(client)["games_played"] == 3
    fill_store(cup, start=3)
    assert board(client)["finished"]
    voided = stored_games(cup)[0].game
    with write_store(cup.store_path) as store:
        store.void([voided], "<b>the Wi-Fi</b>")
        assert board(client)["games_played"] == 3
    page = client.get(f"/find?game={voided[:8]}", follow_redirects=True)
    assert "does not count. Reason: <b>the Wi-Fi</b>" in Html(page.text).text


def test_a_seeded_tournament_that_starts_over_is_counted_anew(tmp_path):
    cup = write_tournament(tmp_path, "ab", "games = 6")
    fill_store(cup)
    client = visitor(cup)
    before = board(client)
    with write_store(cup.store_path, fresh=True):
        pass
    fill_store(tournament_of(tmp_path, "ba", games=6))  # the same ids, and the other bot is better
    assert board(client) == board(visitor(cup)) != before


def test_edits_show_and_a_broken_file_is_kept_from_visitors(tmp_path, caplog):
    cup = write_tournament(tmp_path, "abc")
    fill_store(cup)
    client = visitor(cup)
    write_tournament(tmp_path, "ab", title="Renamed")
    assert (board(client)["name"], board(client)["games_played"]) == ("Renamed", 2)
    assert client.get(f"/{bot_address('c')}").status_code == 404
    left = client.get(f"/{game_address(stored_games(cup)[-1].game)}").text
    assert "no longer part of the tournament" in left and bot_address("c") not in left

    good = client.get("/").text
    cup.path.write_text("misspelt_key = 1")
    assert client.get("/").text == client.get("/").text == good
    assert caplog.text.count("misspelt_key") == 1
    write_tournament(tmp_path, "abc")
    assert board(client)["games_played"] == 6


def test_a_damaged_store_is_refused_at_the_start_and_outlived_later(tmp_path):
    cup = write_tournament(tmp_path, "ab")
    fill_store(cup)
    client = visitor(cup)
    cup.store_path.write_bytes(b"rubbish" * 1000)
    assert board(client)["games_played"] == 2
    reply = client.get("/replays.html")
    assert reply.status_code == 503 and "cup.arena" not in reply.text
    with pytest.raises(ArenaError, match="damaged"):
        visitor(cup)


def test_polling_visitors_share_one_look_at_the_store(tmp_path, monkeypatch):
    cup = write_tournament(tmp_path, "ab")
    fill_store(cup)
    client = visitor(cup, interval_s=3600)
    etag = client.get("/").headers["ETag"]
    monkeypatch.delattr(live, "read_store")
    reply = client.get("/", headers={"If-None-Match": etag})
    assert (reply.status_code, reply.data) == (304, b"")


def test_a_refresh_does_not_read_old_games_again(tmp_path, monkeypatch):
    cup = write_tournament(tmp_path, "ab", "games = 8")
    fill_store(cup, limit=6)
    client = visitor(cup)
    board(client)
    fill_store(cup, start=6)
    starts, games = [], Store.games
    monkeypatch.setattr(Store, "games", lambda s, after=0: starts.append(after) or games(s, after))
    assert board(client)["games_played"] == 8
    assert min(starts) == 6


@pytest.mark.parametrize(
    ("method", "address", "size", "status"),
    [
        ("GET", "/", 0, 200),
        ("GET", "/arena-assets/base.css", 0, 200),
        ("GET", "/games/0123.html", 0, 404),
        ("GET", "/variants/none.html", 0, 404),
        ("GET", "/find?game=%00", 0, 404),
        ("GET", "/team/private-link/none", 0, 404),
        ("GET", f"/replays.html?before={10**30}", 0, 200),
        ("GET", "/projector.html?slide=-7", 0, 200),
        ("POST", "/", 0, 405),
        ("POST", "/", 20_000, 413),
    ],
)
def test_every_reply_is_guarded(tmp_path, method, address, size, status):
    client = visitor(write_tournament(tmp_path, "ab"))
    reply = client.open(address, method=method, data=b"x" * size, buffered=True)
    assert reply.status_code == status
    policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert "private-link" not in reply.text and str(tmp_path) not in reply.text


def test_no_crash_or_log_line_holds_a_private_link(tmp_path, caplog):
    def crash(link):
        raise RuntimeError(f"while at /team/{link}")

    app = create_app(write_tournament(tmp_path, "ab").path)
    app.add_url_rule("/team/<link>/x/crash", view_func=crash)
    reply = app.test_client().get("/team/private-link/x/crash")
    logging.getLogger("waitress").error("Exception while serving %s", "/team/private-link")
    assert reply.status_code == 500
    assert "RuntimeError" in caplog.text and "RuntimeError" not in reply.text
    assert "private-link" not in caplog.text + reply.text


def test_the_manual_has_anchors_and_only_links_that_work(tmp_path, monkeypatch):
    source = tmp_path / "protocol.md"
    source.write_text(
        "## Game over!\n[a](#game-over) [b](docs/rules.md) [c](arena/protocol/schema.json)\n\n"
        "| x |\n|--:|\n| <img> |\n"
    )
    monkeypatch.setattr(manual, "manual_file", lambda: source)
    page = Html(str(manual.manual_html.__wrapped__()))
    page.assert_inert()
    assert page.tags[0] == ("h2", {"id": "game-over"})
    assert page.links == ["#game-over", "schema.json"]
    assert page.rows == [["x"], ["<img>"]]
