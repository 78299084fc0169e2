"""A projector and a team's page, left open from a season's ladder to the end of its final."""

import re
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, photograph, poll_quickly  # noqa: F401
from tests.support.connecting import eventually
from tests.support.live_site import ARENA
from tests.support.organiser import Organiser, has_ended, is_at_rest, published
from tests.support.raw_bot import http
from tests.support.season import TEAMS, write_round, write_season

LINGERING_BRIEFLY = """
from arena.cli import main
from arena.web import projector
projector._LINGER_S = 0.5
main()
"""
EIGHT_CARDS = '[variant.tiny]\nbase = "short"\nstock = 8\n'  # so that no game ends in one turn


class Room:
    """The tabs, which are never loaded again, and the errors of their scripts."""

    def __init__(self, browser):  # noqa: F811
        self._browser, self.tabs, self.errors = browser, {}, []

    def open(self, name, address, width, height):
        size = {"width": width, "height": height}
        context = self._browser.new_context(viewport=size, timezone_id="Asia/Tokyo", locale="en-GB")
        self.tabs[name] = tab = context.new_page()
        tab.on("pageerror", lambda error: self.errors.append(str(error)))
        tab.on("console", self._note_violation)
        poll_quickly(tab)
        tab.goto(address)
        tab.evaluate("window.isFirstLoad = true")
        return tab

    def _note_violation(self, message):
        if message.type == "error" and "net::ERR_" not in message.text:  # the server is killed once
            self.errors.append(message.text)

    def check(self, stage):
        for name, tab in self.tabs.items():
            assert tab.evaluate("isFirstLoad && document.documentElement.scrollWidth <= innerWidth")
            photograph(tab, f"{stage}-{name}")
        assert self.errors == []

    def close(self):
        for tab in self.tabs.values():
            tab.context.close()


def shows(tab, part, text):
    expect(tab.locator(part)).to_contain_text(text, use_inner_text=True)


@pytest.mark.slow
def test_both_show_the_truth_at_each_stage(tmp_path, browser, steady, serve_bot):  # noqa: F811
    hello, room = {"version": "v1"}, Room(browser)
    otters = serve_bot(
        lambda _: http({"move": 0 if hello["version"] == "v2" else 999}), hello=hello
    )
    house = dict.fromkeys(["Herons", "Newts"], steady.url)
    keys = {"games": 2, "tables": EIGHT_CARDS + TEAMS, "limits": {"strikes": 1}}
    ladder = write_round(tmp_path, "ladder", house, name="Ladder", format="ladder", **keys)
    bots = house | {"Voles": {"command": "no-such-program"}}
    week = write_round(tmp_path, "week", bots, name="Week 1", **keys)
    week.path.write_text(f"starts_at = 2999-01-01T18:00:00Z\n{week.path.read_text()}")
    keys = {"best_of": 1, "take": 3, "seed": "cards", "tables": EIGHT_CARDS}
    final = write_round(tmp_path, "final", {}, name="Cup", format="knockout", **keys)
    season = write_season(tmp_path, [ladder, week], final="final.toml")

    with Organiser(season.path, arena=[sys.executable, "-c", LINGERING_BRIEFLY]) as organiser:
        organiser.callback(room.close)
        link = organiser.join("Otters")
        projector = room.open("projector", f"{organiser.url}/projector.html", 1280, 720)
        projector.keyboard.press("Space")  # the test turns the slides
        team = room.open("team", link, 390, 800)
        team.get_by_label("Bot URL").fill("https://half a URL")
        client = organiser.start(*ARENA, "connect", link, otters.url)
        shows(team, "#connection", "Connected from")
        for tab in (projector, team):
            shows(tab, "#deadline", re.compile(r"Week 1 starts .*2 Jan 2999.*3:00.*in \d+ days"))
        room.check("1-before")

        follow_the_ladder(organiser, room, ladder, hello)
        follow_the_week(organiser, room, ladder, hello)
        follow_the_final(organiser, room, final)

        organiser.post(link, do="test")
        shows(team, "#verdict", "It is ready to play")
        client.stop()
        shows(team, "#connection", "Not connected")
        shows(team, "#verdict", "it cannot play until you run arena connect again")
        expect(team.get_by_label("Bot URL")).to_have_value("https://half a URL")
    season.assert_verifies()


def follow_the_ladder(organiser, room, ladder, hello):
    projector, team = room.tabs.values()
    organiser.do("start", "ladder")
    published(ladder, is_at_rest)
    shows(projector, ".hero", re.compile(r"Ladder\s+Open ladder"))
    shows(team, "#round-ladder", re.compile(r'version "v1" won 0, and forfeited'))
    hello["version"] = "v2"
    organiser.do("call", "ladder")
    published(ladder, lambda board: ladder.row("Otters")["version"] == "v2" and is_at_rest(board))
    shows(
        team, "#round-ladder > p >> nth=0", re.compile(r'Of 2 games, version "v2" won \d\. (?!It)')
    )
    fault = re.compile(r"illegal.*\d:\d\d · version v1 · not your latest version", re.S)
    shows(team, "#round-ladder summary >> nth=0", fault)
    room.check("2-ladder")


def follow_the_week(organiser, room, ladder, hello):
    projector, team = room.tabs.values()
    hello["version"] = "v1"  # the ladder has its record already, so only the week plays it
    organiser.do("start", "week")
    shows(
        projector, ".hero", re.compile(r"Week 1\s+Waiting\s+6 of 12 games played. It waits for Vol")
    )
    shows(team, "#round-week", "Of 4 games, your bot won 0, and forfeited 4")
    expect(team.locator("#deadline")).to_have_count(0)
    room.check("3-week-waiting")
    organiser.do("pause", "week")
    expect(projector.locator(".hero .badge")).to_have_text("Paused")
    room.check("4-week-paused")
    organiser.do("forfeit", "week")
    organiser.do("start", "week")
    shows(projector, ".hero", re.compile(r"Week 1\s+Final"))

    hello["version"] = "v2"
    organiser.do("close", "ladder")
    published(ladder)
    shows(team, "#round-ladder", "closing games, your bot won")
    shows(team, "#round-week", re.compile("Of 6 games, your bot won 2, and forfeited 4.*v1", re.S))
    assert team.request.get(organiser.url + team.get_attribute("#round-week li a", "href")).ok


def follow_the_final(organiser, room, final):
    def get(address):
        return organiser.browser.get(f"{organiser.url}/{address}")

    projector, team = room.tabs.values()
    shows(projector, "h2.score", "Semi-final")
    expect(projector.locator(".match.now p").first).to_have_css(
        "padding-top", "0px"
    )  # projector.css
    assert get("projector.json").json() is None
    room.check("5-final-drawn")
    projector.keyboard.press("ArrowRight")
    shows(projector, "h2", "The season's standings")
    table = [row["bot"] for row in get("leaderboard.json").json()["overall"]]
    expect(projector.locator("tbody th")).to_have_text(table)
    room.check("6-season")

    organiser.do("step", "final", pace="slow")
    shows(projector, "#caption", " onto ")
    room.check("7-first-game")
    shown = get("projector.json").json()
    assert shown["result"] is None and sorted(shown["names"]) == sorted(table[1:3])
    assert get(f"rounds/final/games/{shown['game']}.html").status_code == 404
    for board in (get("rounds/final/leaderboard.json").json(), final.board):
        assert board["games_played"] == 0 and board["bracket"][0]["wins"] == [0, 0]
    assert final.games == []
    organiser.do("step", "final", pace="slow")
    organiser.sees("a game is under way", "final")
    organiser.do("skip", "final")
    winner = published(final, lambda board: board["games_played"])["bracket"][0]["winner"]
    assert len(shown["frames"]) < len(final.games[0]["moves"].split())
    shows(projector, "#bracket .match.now", winner)
    expect(projector.locator("#playback")).to_be_hidden()

    organiser.do("step", "final", pace="slow")
    expect(projector.locator("#playback")).to_be_visible()
    lost, scheduler = get("projector.json").json()["game"], organiser.scheduler()
    organiser.server.process.kill()
    for tab in (projector, team):
        shows(tab, "#out-of-date", "may be out of date")
    assert "Connected" not in team.inner_text("main")
    room.check("8-server-down")
    eventually(lambda: has_ended(scheduler))
    organiser.serve()
    expect(projector.locator(".hero .badge")).to_have_text("Paused")
    expect(projector.locator("#playback")).to_be_hidden()
    assert final.count() == 1 and get(f"rounds/final/games/{lost}.html").status_code == 404
    shows(team, "#bot", "Connected from")
    for tab in (projector, team):
        expect(tab.locator("#out-of-date")).to_be_hidden()

    desk = room.open("organiser", f"{organiser.link}/final", 390, 800)
    expect(desk.get_by_role("button", name="Start play")).to_have_count(0)
    desk.get_by_text("Start play").click()
    shows(desk, "#start", "This cannot be undone")
    room.check("9-restarted")
    desk.get_by_role("button", name="Play all the games now").click()
    champion = published(final)["overall"][0]["bot"]
    shows(projector, "h2", f"{champion} won the final")
    projector.keyboard.press("ArrowRight")
    shows(projector, "h2.score", f"{champion} wins")
    shows(team, "#round-final", re.compile(r"Cup.*Of \d game", re.S))
    room.check("10-over")
