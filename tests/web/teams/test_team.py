"""A team's page: what it may change, and what nobody else may see."""

import html
import logging
import re

import pytest

from arena.api import read_leaderboard, run_tournament
from arena.site.rendering import bot_address
from arena.storage.results import read_store
from arena.web.teams import team as team_views
from tests.support.club import CODE, Club, first_move, team_bot

MARKUP = "<img src=x onerror=\"alert('x')\">{{7*7}}</title>"


def faulty(word):
    """A bot that now and then answers with `word` and no move."""
    return lambda request: first_move(request) if request["step"] % 3 else word.encode()


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Two teams that have tested their bots, played, and made faults."""
    club, pages = Club(tmp_path_factory.mktemp("played")), {}
    with team_bot(faulty("otter-reply")) as otters, team_bot(faulty(MARKUP)) as markup:
        for name, url in (("Otters", f"{otters.url}otter-path"), (MARKUP, f"{markup.url}<i>")):
            pages[name] = club.visitor().join(name, url)
            club.visitor().post(pages[name], do="test")
            club.finished_test(name)
        run_tournament(club.file, workers=1)
    return club, pages


def everything_under(visitor, page):
    return "".join(visitor.read(page + part) for part in ("", "/test", "/faults", "/practice"))


def test_a_team_reads_its_own_faults_in_full(played):
    club, pages = played
    text = html.unescape(club.visitor().read(f"{pages['Otters']}/faults"))
    with read_store(club.file.with_name("cup.arena.db")) as store:
        faults = list(store.faults("Otters"))
    assert text.count("<details") == len(faults) > 0
    for fault in faults:
        for part in (fault.evidence.detail, fault.evidence.request.decode(), "otter-reply"):
            assert part in text
        assert f"/games/{fault.game}.html" in text
    assert "curl " in text
    for_powershell = re.search(r'Bearer \$env:BOT_TOKEN"} -Body \'(.*)\' -Uri', text)[1]
    assert for_powershell.encode() in [fault.evidence.request for fault in faults]


def test_nothing_of_a_team_is_shown_to_another_or_in_public(played):
    club, pages = played
    visitor = club.visitor()
    private = ["otter-reply", "otter-path", club.teams()["Otters"].token, pages["Otters"]]
    own = everything_under(visitor, pages["Otters"])
    public = ["/", "/join", "/leaderboard.json", "/replays.html", f"/{bot_address('Otters')}"]
    others = everything_under(visitor, pages[MARKUP]) + "".join(map(visitor.read, public))
    assert [each for each in private if each in own] == private
    assert [each for each in [*private, CODE] if each in others] == []


def test_markup_in_a_name_a_url_or_a_reply_stays_text(played):
    club, pages = played
    visitor = club.visitor()
    refused = visitor.try_joining(MARKUP, MARKUP, code=MARKUP).text
    for text in (everything_under(visitor, pages[MARKUP]), refused, visitor.read("/")):
        assert MARKUP in html.unescape(text)
        assert "<img src=x" not in text
        assert "/<i>" not in text


def test_one_team_cannot_change_another(club, visitor):
    otters, badgers = visitor.join("Otters"), visitor.join("Badgers")
    before = club.teams()["Otters"]
    aimed = {"name": "Otters", "number": "1", "team": "Otters", "link": otters.split("/")[-1]}
    visitor.post(badgers, do="url", url="https://badgers.example/", **aimed)
    visitor.post(badgers, do="withdraw", **aimed)
    after = club.teams()
    assert after["Otters"] == before
    assert (after["Badgers"].url, after["Badgers"].state) == (
        "https://badgers.example/",
        "withdrawn",
    )


def test_only_the_link_opens_the_page(club, visitor):
    page = visitor.join("Otters")
    before, token = club.teams(), visitor.form_token(page)
    for wrong in (page[:-1], "/team/1", "/team/Otters", f"/team/{before['Otters'].token}"):
        for part in ("", "/test", "/faults", "/practice"):
            assert visitor.client.get(wrong + part).status_code == 404
        posted = visitor.client.post(wrong, data={"form_token": token, "do": "withdraw"})
        assert posted.status_code == 404
    assert club.teams() == before


def test_a_team_changes_its_url_but_not_to_a_forbidden_one(club, visitor):
    page = visitor.join("Otters")
    visitor.post(page, do="url", url="https://otters.example/v2")
    refused = visitor.post(page, do="url", url="http://10.0.0.1/")
    assert (refused.status_code, "not public" in refused.text) == (400, True)
    assert club.teams()["Otters"].url == "https://otters.example/v2"


def test_a_team_withdraws_and_comes_back(club, visitor):
    page = visitor.join("Otters")
    visitor.post(page, do="withdraw")
    assert read_leaderboard(club.file).overall == []
    visitor.post(page, do="return")
    assert [row.bot for row in read_leaderboard(club.file).overall] == ["Otters"]


def test_a_withdrawn_team_gets_nothing_of_a_bot_that_was_given_its_name(club, visitor, bot):
    page = visitor.join("Otters")
    visitor.post(page, do="withdraw")
    visitor.join("Badgers", bot.url)
    with team_bot(faulty("not-yours")) as other:
        club.write(top=f'bots = [{{name = "Otters", url = "{other.url}"}}]')
        board = run_tournament(club.file, workers=1)
    assert any(row.faults["bad_reply"] for row in board.overall)
    assert "not-yours" not in visitor.read(page) + visitor.read(f"{page}/faults")
    assert visitor.post(page, do="return").status_code == 409


def test_the_link_stays_out_of_referrers_caches_and_logs(visitor, monkeypatch, caplog):
    page = visitor.join("Otters")
    headers = visitor.client.get(page).headers
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]

    monkeypatch.setattr(team_views, "own_rounds", lambda *_: 1 / 0)
    assert visitor.client.get(page).status_code == 500
    logging.getLogger("waitress").warning("Client disconnected while serving %s", page)
    assert "ZeroDivisionError" in caplog.text
    assert page.split("/")[-1] not in caplog.text
