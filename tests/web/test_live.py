import pytest

from arena.site.rendering import bot_address, game_address
from arena.storage.results import Store
from arena.storage.results_writer import write_store
from arena.system.errors import ArenaError
from arena.web import live
from tests.support.live_site import board, visitor
from tests.support.pages import Html, stored_games, write_tournament
from tests.support.played import fill_store, tournament_of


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


def test_a_search_that_fits_several_bots_offers_each(tmp_path):
    fill_store(cup := write_tournament(tmp_path, ["Sea <Otters>", "River Otters", "Owls"]))
    client = visitor(cup)
    page = client.get("/find?game=otters")
    links = [link for link in Html(page.text).links if "?bot=" in link]
    assert page.status_code == 200 and len(links) == 2
    assert "bot: Sea <Otters>" in Html(client.get(links[1]).text).text
    assert client.get("/find?game=river").location.endswith("?bot=River+Otters")
    assert client.get("/find?game=stoats").status_code == 404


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
    starts, games = [], Store.public_games
    monkeypatch.setattr(
        Store, "public_games", lambda s, after: starts.append(after) or games(s, after)
    )
    assert board(client)["games_played"] == 8
    assert min(starts) == 6
