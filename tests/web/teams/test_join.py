"""The form at /join, and its limits."""

import socket
from types import SimpleNamespace

import psutil
import pytest

from arena.storage.results_writer import write_store
from arena.tournament.loading import load_tournament
from arena.web.teams.join import announce
from tests.support.club import CODE
from tests.support.cup import arena
from tests.support.played import fill_store, tournament_of


def organiser(club, *words):
    result = arena("teams", club.file, *words)
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


def test_a_team_gets_a_private_page_with_its_token_and_is_in_the_next_run(club, visitor):
    page = visitor.join(" Otters ", "https://otters.example/bot/?v=2")
    (bot,) = load_tournament(club.file, need_secrets=False).bots
    assert (bot.name, bot.url) == ("Otters", "https://otters.example/bot/?v=2")
    assert bot.token in visitor.read(page)
    assert "Otters" in club.visitor().read("/")


def test_the_web_accepts_no_command_and_no_setting(club, visitor):
    assert visitor.try_joining("Otters", "node bot.js").status_code == 400
    extras = dict.fromkeys(("command", "sample", "cwd", "token", "token_env", "concurrency"), "1")
    visitor.join("Otters", allow_networks="10.0.0.0/8", **extras)
    (bot,) = load_tournament(club.file, need_secrets=False).bots
    assert [name for name in extras if getattr(bot, name, None) is not None] == ["token"]
    assert (bot.token != "1", bot.allow_networks) == (True, ("127.0.0.1/32",))


def test_the_code_may_be_typed_as_a_phone_types_it(visitor):
    assert visitor.try_joining("Otters", code="River bank ").status_code == 303


@pytest.mark.parametrize("code", ["", "-", "river", f"{CODE}s", "ривер"])
def test_a_wrong_code_enters_nobody_and_tells_nothing_private(club, visitor, code):
    visitor.post(visitor.join("Otters"), do="withdraw")  # so the site no longer shows the name
    before = club.teams()
    response = visitor.try_joining("Otters", code=code)
    assert response.status_code == 403
    assert response.text.count('class="problem"') == 1
    assert CODE not in response.text.replace(f'value="{code}"', "")
    assert club.teams() == before


def test_a_drawn_code_works_until_it_is_replaced(club, visitor):
    club.file.write_text(club.file.read_text().replace("join_code", "# join_code"))
    assert visitor.try_joining("Otters", code="").status_code == 403
    code = organiser(club, "code")
    visitor.join("Otters", code=code)
    organiser(club, "code", "--new")
    assert visitor.try_joining("Badgers", code=code).status_code == 403


def test_every_problem_is_shown_with_what_was_typed(club, visitor):
    response = visitor.try_joining("x" * 65, "http://192.168.1.20:8000")
    assert response.status_code == 400
    for text in ("limit is 64", "not public", 'value="http://192.168.1.20:8000"'):
        assert text in response.text
    assert club.teams() == {}


@pytest.mark.parametrize(
    "name", ["HOUSE", "Champion", "ｏｔｔｅｒｓ", "Otters\u200b", "a\x1bb", " "]
)
def test_a_name_must_be_visible_and_nobody_else_s(club, visitor, name):
    club.write(top='bots = [{name = "House", sample = "greedy"}]')
    visitor.join("Otters")
    assert 'id="name-problem"' in visitor.try_joining(name).text
    assert list(club.teams()) == ["Otters"]


def test_nobody_inherits_the_name_of_a_team_that_left(club, visitor):
    visitor.post(visitor.join("Otters"), do="withdraw")
    visitor.join("Badgers")
    organiser(club, "remove", "Badgers")
    for name in ("otters", "Badgers"):
        assert "name is taken" in club.visitor().try_joining(name).text


@pytest.mark.parametrize("voided", [False, True])
def test_nobody_inherits_the_games_of_a_bot_that_left_the_file(club, visitor, tmp_path, voided):
    earlier = tournament_of(tmp_path, ["Herons", "Voles"])  # in a variant that is gone, too
    fill_store(earlier)
    if voided:
        with write_store(earlier.store_path) as store:
            store.void([each.game.game for each in store.games()], "a rehearsal")
    assert "name is taken" in visitor.try_joining("herons").text
    visitor.join("Otters")


def test_closing_keeps_new_teams_out_and_leaves_the_others_their_pages(club, visitor):
    page = visitor.join("Otters")
    organiser(club, "close")
    assert "Registration is closed" in visitor.read("/join")
    assert visitor.try_joining("Badgers").status_code == 403
    assert visitor.post(page, do="url", url="https://otters.example/").status_code == 303
    visitor.post(page, do="withdraw")
    assert visitor.post(page, do="return").status_code == 403
    organiser(club, "open")
    visitor.post(page, do="return")
    visitor.join("Badgers")
    assert [team.state for team in club.teams().values()] == ["entered", "entered"]


def test_only_removal_frees_a_place(club, visitor):
    club.write(max_teams=1)
    visitor.post(visitor.join("Otters"), do="withdraw")
    assert "Every place is taken" in visitor.try_joining("Badgers").text
    organiser(club, "remove", "Otters")
    visitor.join("Badgers")


def test_guessing_locks_out_the_guesser_alone(club):
    def guess(code):
        return club.visitor("10.0.0.1").try_joining("Otters", code=code)  # with new cookies

    assert [guess("no").status_code for _ in range(11)] == [403] * 10 + [429]
    right = guess(CODE)
    assert (right.status_code, int(right.headers["Retry-After"]) > 0) == (429, True)
    club.visitor("10.0.0.2").join("Badgers")


@pytest.mark.slow
def test_a_whole_room_enters_from_one_address_with_its_slips(club):
    for number in range(25):
        laptop = club.visitor("10.0.0.1")
        assert laptop.try_joining(f"Team {number}", code="river bonk").status_code == 403
        laptop.join(f"Team {number}")


def test_only_the_same_form_from_the_same_browser_gets_the_link_again(club, visitor):
    page = visitor.join("Otters")
    assert visitor.join("Otters") == page
    assert visitor.try_joining("Otters", code="no").status_code == 403
    assert visitor.try_joining("Otters", "http://127.0.0.1:9/other").status_code == 400
    assert club.visitor().try_joining("Otters").status_code == 400
    organiser(club, "link", "Otters")
    assert visitor.try_joining("Otters").status_code == 400
    assert list(club.teams()) == ["Otters"]


def test_a_taken_name_is_told_together_with_a_bad_url(visitor):
    visitor.join("Otters")
    response = visitor.try_joining("Otters", "http://10.0.0.1/")
    assert (response.status_code, response.text.count('class="problem"')) == (400, 2)


def test_a_large_request_is_refused(club, visitor):
    assert visitor.try_joining("Otters", padding="x" * 20_000).status_code == 413
    assert club.teams() == {}


def test_without_registration_there_is_no_form_and_no_team_page(club, visitor):
    page = visitor.join("Otters")
    club.file.write_text(
        'bots = [{name = "A", sample = "greedy"}, {name = "B", sample = "random"}]'
    )
    assert [visitor.client.get(path).status_code for path in ("/join", page)] == [404, 404]
    assert announce(club.file, "127.0.0.1", 8080) == []


def test_a_damaged_teams_file_is_explained_to_the_organiser_alone(club, visitor, caplog):
    page = visitor.join("Otters")
    club.file.with_name("cup.teams.db").write_text("oops")
    for path in ("/join", page):
        response = visitor.client.get(path)
        assert (response.status_code, "cup.teams.db" in response.text) == (503, False)
    assert "cup.teams.db is damaged" in caplog.text


def test_the_organiser_is_told_the_address_on_the_club_s_network(club, visitor, monkeypatch):
    cards = {"lo": "127.0.0.1", "bridge": "172.17.0.1", "wifi": "192.168.1.5"}
    found = {k: [SimpleNamespace(family=socket.AF_INET, address=v)] for k, v in cards.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: found)
    club.write(networks=["192.168.1.0/24"])
    lines = announce(club.file, "0.0.0.0", 8080)
    assert lines == ["Teams join at http://192.168.1.5:8080/join", f"Join code: {CODE}"]
    old = visitor.join("Otters", "http://192.168.1.20/")
    new = organiser(club, "link", "Otters").removeprefix("http://192.168.1.5:8080")
    assert [visitor.client.get(path).status_code for path in (old, new)] == [404, 200]
