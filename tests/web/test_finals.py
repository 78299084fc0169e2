"""A final that the organiser steps through, on the projector."""

import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401
from tests.support.connecting import eventually
from tests.support.organiser import Organiser, published

LINGERING_BRIEFLY = """
from arena.cli import main
from arena.web import finals
finals._LINGER_S = 2  # the page still polls the last position
main()
"""


@pytest.mark.slow
def test_a_game_is_played_when_stepped_to_and_told_of_when_shown(cup, steady, page):  # noqa: F811
    tables = '[variant.tiny]\nbase = "short"\nstock = 8\n'
    cup.write(dict.fromkeys("abc", steady.url), format="knockout", best_of=1, tables=tables)
    cup.path.write_text(f'starts_at = 2999-01-01T18:00:00\nseed = "cards"\n{cup.path.read_text()}')
    with Organiser(cup.path, arena=[sys.executable, "-c", LINGERING_BRIEFLY]) as organiser:

        def get(address):
            return organiser.browser.get(f"{organiser.url}/{address}")

        page.goto(f"{organiser.url}/projector")
        expect(page.locator(".score")).to_contain_text("Semi-final")
        assert steady.moves == [] and get("projector.json").json() is None

        organiser.do("step", pace="slow")
        expect(page.locator("#caption")).to_contain_text(" onto ")
        shown = get("projector.json").json()
        assert shown["result"] is None and sorted(shown["names"]) == ["b", "c"]
        assert get(f"games/{shown['game']}.html").status_code == 404
        for board in (get("leaderboard.json").json(), cup.board):
            assert board["games_played"] == 0 and board["bracket"][0]["wins"] == [0, 0]
        assert cup.games == []
        organiser.do("step", pace="slow")
        organiser.sees("a game is under way")

        organiser.do("skip")
        winner = published(cup, lambda board: board["games_played"])["bracket"][0]["winner"]
        assert len(shown["frames"]) < len(cup.games[0]["moves"].split())
        expect(page.locator("#bracket .match.now")).to_contain_text(winner, use_inner_text=False)
        expect(page.locator("#stage")).to_be_hidden()
        assert {move["game"] for move in steady.moves} == {shown["game"]}

        organiser.do("step", pace="slow")
        second = eventually(lambda: get("projector.json").json())["game"]
        page.goto("about:blank")
        organiser.kill_and_serve_again()
        organiser.sees("Paused")
        assert cup.count() == 1 and get(f"games/{second}.html").status_code == 404

        organiser.do("start")
        champion = published(cup)["overall"][0]["bot"]
        page.goto(f"{organiser.url}/projector")
        expect(page.locator(".score")).to_contain_text(f"{champion} wins")
    cup.assert_verifies()
