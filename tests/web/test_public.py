import json
import re
from urllib.parse import urljoin

import pytest

from arena.site.rendering import game_address
from tests.support.live_site import board, visitor
from tests.support.pages import AWKWARD_NAMES, Html, publish, stored_games, write_tournament
from tests.support.played import SEED, fill_store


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


@pytest.mark.slow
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
    unfiltered = re.compile(r"/replays\.html(\?before=\d+)?").fullmatch
    lists = [reply.text for address, reply in replies.items() if unfiltered(address)]
    listed = [link for text in lists for link in Html(text).links if link.startswith("games/")]
    assert sorted(listed) == sorted(game_address(game.game) for game in stored_games(cup))
    assert {"/schema.json", "/protocol.html", "/rules.html", "/projector.html"} <= set(replies)
    assert "/join" not in replies
    assert board(client) == json.loads((publish(cup) / "leaderboard.json").read_text())


@pytest.mark.parametrize("names", ["", "a", "ab"])
@pytest.mark.slow
def test_it_works_before_the_first_game_and_makes_no_store(tmp_path, names):
    cup = write_tournament(tmp_path, names, '[registration]\njoin_code = "otter-pond-42"')
    replies = crawl(visitor(cup))
    assert replies.pop("/join")
    assert {reply.status_code for reply in replies.values()} == {200}
    assert not any("otter-pond-42" in reply.text for reply in replies.values())
    assert not list(tmp_path.glob("cup.arena*"))
