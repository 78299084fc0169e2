"""The live pages say what is so, also after something has changed or failed."""

# ruff: noqa: F401, F811
import re
from contextlib import ExitStack

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from arena.referee.record import FinishedGame
from arena.site.rendering import bot_address, game_address, variant_address
from arena.storage.results_writer import write_store
from tests.support import played
from tests.support.browser import browser, page, poll_quickly
from tests.support.live_site import serving_in_process
from tests.support.pages import stored_games, write_tournament
from tests.support.played import fill_store
from tests.support.raw_bot import refusing_url


@pytest.fixture
def visit(page):
    """Opens a page of a tournament's live site. The tab closes before the server does."""
    poll_quickly(page)
    with ExitStack() as stack:

        def start(cup, address=""):
            url = stack.enter_context(serving_in_process(cup))
            stack.callback(page.close)
            page.goto(url + address)
            return url

        yield start


def with_winners(monkeypatch, choose):
    """Makes `fill_store` record the winning seats that `choose` gives for a game."""
    play = played._play

    def rigged(*arguments):
        game = play(*arguments).game
        return FinishedGame(replace(game, winners=choose(game)))

    monkeypatch.setattr(played, "_play", rigged)


@pytest.mark.parametrize("address", ["", "projector.html"])
@pytest.mark.slow
def test_a_stopped_run_does_not_look_like_a_playing_one(page, visit, tmp_path, address):
    cup = write_tournament(tmp_path, "ab", "games = 4")
    fill_store(cup, limit=2)
    with write_store(cup.store_path):
        visit(cup, address)
        expect(page.locator(".progress .badge")).to_have_text("Playing")
    expect(page.locator(".progress .badge")).to_have_text("Stopped")
    expect(page.locator(".progress")).to_contain_text("2 of 4 games played, and no run is playing")


@pytest.mark.parametrize("address", ["", "projector.html"])
@pytest.mark.slow
def test_a_damaged_store_is_noticed_and_so_is_its_repair(page, visit, tmp_path, address):
    cup = write_tournament(tmp_path, "ab")
    fill_store(cup)
    whole = cup.store_path.read_bytes()
    visit(cup, address)
    cup.store_path.write_bytes(b"rubbish" * 1000)
    expect(page.locator("main")).to_contain_text("The results cannot be read just now")
    expect(page.locator(".progress .badge")).to_have_text("Out of date")
    cup.store_path.write_bytes(whole)
    expect(page.locator(".progress .badge")).to_have_text("Final")
    expect(page.locator("main .notice")).to_have_count(0)


@pytest.mark.slow
def test_a_search_that_fits_two_bots_leads_to_the_games_of_either(page, visit, tmp_path):
    fill_store(cup := write_tournament(tmp_path, ["Sea Otters", "River Otters"]))
    visit(cup, "replays.html")
    page.get_by_label("A bot's name").fill("otters")
    page.keyboard.press("Enter")
    expect(page.locator("main li")).to_have_text(["River Otters", "Sea Otters"])
    page.get_by_role("link", name="Sea Otters").click()
    expect(page.locator("#found")).to_contain_text("bot: Sea Otters")


def test_an_open_replay_learns_of_its_void_and_keeps_its_place(page, visit, tmp_path):
    cup = write_tournament(tmp_path, "ab")
    fill_store(cup)
    game = stored_games(cup)[0].game
    visit(cup, f"{game_address(game)}#move=7")
    with write_store(cup.store_path) as store:
        store.void([game], "the Wi-Fi")
    expect(page.get_by_text("does not count. Reason: the Wi-Fi")).to_be_in_viewport()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#link")).to_have_text("Before step 8")


@pytest.mark.slow
def test_a_variants_page_has_its_own_count_and_outlives_the_other_variant(page, visit, tmp_path):
    cup = write_tournament(tmp_path, "abc", variants=("junior-1", "junior-2"))
    fill_store(cup, limit=8)
    visit(cup, variant_address("junior-2"))
    expect(page.locator(".progress")).to_contain_text("2 of 6 games played")
    write_tournament(tmp_path, "abc", variants=("junior-2",))
    expect(page.locator(".tabs")).to_have_count(0)
    assert page.reload().ok
    expect(page.locator(".progress")).to_contain_text("2 of 6 games played")


@pytest.mark.slow
def test_a_bots_page_leads_to_its_own_faults_only(page, visit, tmp_path):
    cup = write_tournament(tmp_path, ["clumsy", "clean"], "games = 6")
    fill_store(cup, faulty=["clumsy"])
    games = stored_games(cup)
    page.set_viewport_size({"width": 360, "height": 740})
    url = visit(cup, bot_address("clean"))
    expect(page.locator("main")).not_to_contain_text(re.compile("⚠|absent"))
    page.goto(url + bot_address("clumsy"))
    rows = page.locator(".panel").first.locator("li")
    expect(rows).to_have_count(sum(len(game.faults) for game in games))
    expect(rows.first.locator(".badge")).to_be_in_viewport(ratio=1)
    for row in range(3):
        rows.nth(row).get_by_role("link").click()
        expect(page.locator("#caption")).to_contain_text(re.compile("⚠ timeout.*clumsy"))
        page.go_back()


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ((), 3, "absent when the referee last tried"),
        (("--forfeit-absent",), 0, "absent from 2 of its 2 games"),
    ],
)
@pytest.mark.slow
def test_an_absent_bots_page_says_so(page, visit, cup, options, status, words):
    with refusing_url() as gone:
        bots = {"gone": gone, "gone too": gone}
        cup.write(bots, games=2, limits={"startup_s": 0.2}).run(*options, expect=status)
    url = visit(cup)
    for root in (url, f"{cup.out.as_uri()}/"):
        page.goto(root + bot_address("gone"))
        expect(page.locator("main")).to_contain_text(words)


@pytest.mark.slow
def test_the_podium_holds_a_tie_for_third(page, visit, tmp_path, monkeypatch):
    cup = write_tournament(tmp_path, "abcd")

    def winners(game):
        return (0, 1) if game.members == ("c", "d") else (game.seats.index(min(game.seats)),)

    with_winners(monkeypatch, winners)
    fill_store(cup)
    visit(cup)
    expect(page.locator(".podium .name")).to_have_text(list("abcd"))
    expect(page.locator(".podium li").last).to_contain_text("tied")


@pytest.mark.slow
def test_fair_play_tells_a_voided_draw_and_how_to_install(page, visit, tmp_path, monkeypatch):
    cup = write_tournament(tmp_path, "ab")
    with_winners(monkeypatch, lambda game: (0, 1))
    fill_store(cup)
    with write_store(cup.store_path) as store:
        store.void([stored_games(cup)[0].game], "a test")
    visit(cup, "fair-play.html")
    assert page.inner_text("main").count("(had drawn)") == 2
    expect(page.locator("main")).not_to_contain_text("had won")
    expect(page.locator("main")).to_contain_text("pip install")


@pytest.mark.slow
def test_the_protocol_and_the_rules_have_contents(page, visit, tmp_path):
    visit(write_tournament(tmp_path, "ab"))
    for name, section in [("Write a bot", "Server traps"), ("Rules", "The end of a game")]:
        page.get_by_role("navigation", name="Site").get_by_role("link", name=name).click()
        page.get_by_role("navigation", name="Contents").get_by_role("link", name=section).click()
        expect(page.get_by_role("heading", name=section)).to_be_in_viewport()


def test_space_pauses_the_projector_after_a_click(page, visit, tmp_path):
    visit(write_tournament(tmp_path, "ab"), "projector.html")
    page.get_by_role("button", name="light and dark").click()
    page.keyboard.press("Space")
    expect(page.locator("#hold")).to_have_text("Resume")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


@pytest.mark.slow
def test_replays_are_paged_filtered_and_found_after_a_redo(page, visit, tmp_path):
    def assert_lists(games):
        expect(page.locator("#found b")).to_have_text(re.compile(f"^{len(games)} game"))
        links = page.locator(".gallery a").evaluate_all("all => all.map(a => a.dataset.key)")
        assert links == [game.game for game in games[::-1][:48]]

    names = ["Otters & co", "Herons", "Voles"]
    cup = write_tournament(tmp_path, names, "games = 30", ("junior-1", "junior-2"))
    fill_store(cup, faulty=["Herons"])
    with write_store(cup.store_path) as store:
        store.void([game.game for game in stored_games(cup)[-60:]], "a test")
    games = stored_games(cup)
    visit(cup, "replays.html")
    assert_lists(games)
    for link, number, count in [("Older", 2, 48), ("Oldest", 3, 24), ("Newer", 2, 48)]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.get_by_role("navigation", name="Pages")).to_contain_text(f"Page {number} of 3")
        expect(page.locator(".gallery a")).to_have_count(count)

    page.get_by_label("A bot's name").fill("otters & CO")
    page.keyboard.press("Enter")
    assert_lists([game for game in games if names[0] in game.seats])
    page.get_by_label("Fault", exact=True).select_option("timeout")
    page.get_by_role("button", name="Filter").click()
    assert_lists([])
    choices = {"Bot": "Herons", "Opponent": "Voles", "Variant": "junior-1", "Result": "lost"}
    for label, choice in choices.items():
        page.get_by_label(label, exact=True).select_option(choice)
    page.get_by_role("button", name="Filter").click()
    wanted = [
        game
        for game in games
        if game.scheduled[:2] == ("junior-1", ("Herons", "Voles"))
        and game.faults
        and game.seats.index("Herons") not in game.winners
    ]
    assert wanted
    assert_lists(wanted)


@pytest.mark.slow
def test_a_page_is_out_of_date_while_requests_hang_and_after_a_sleep(page, tmp_path):
    cup, held = write_tournament(tmp_path, "ab"), []
    notice = page.locator("#out-of-date")
    with serving_in_process(cup) as url:
        page.clock.install()
        page.goto(url)
        page.route(url, lambda route: held.append(route))
        page.clock.run_for(9000)
        expect(notice).to_contain_text("may be out of date")
        fill_store(cup)
        page.unroute(url)
        expect(page.locator(".progress")).to_contain_text("Final")
        expect(notice).to_be_hidden()

        page.route(url, lambda route: held.append(route))
        with page.expect_request(url):
            page.clock.fast_forward("08:00:00")
        expect(notice).to_contain_text("may be out of date")
        page.unroute(url)
        expect(notice).to_be_hidden()
        page.close()
