"""The join form and a team's page as they are really used: with slips, Back and a bad network."""

import re
import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from arena.web.teams import bot_tests
from tests.support.browser import browser, page, poll_quickly  # noqa: F401
from tests.support.club import CODE, PATIENCE_S, first_move, team_bot
from tests.support.cup import arena
from tests.support.raw_bot import RawBot, http

pytestmark = pytest.mark.slow

NOWHERE = "http://127.0.0.1:9/"


@pytest.fixture
def site(club):
    """`spoil` is called once, between the next POST's taking effect and its reply."""

    def app(environ, start_response):
        reply = club.app(environ, start_response)
        if environ["REQUEST_METHOD"] == "POST" and (spoil := server.spoil):
            server.spoil = None
            spoil(environ["werkzeug.socket"])
        return reply

    server = make_server("127.0.0.1", 0, app, threaded=True)
    server.url, server.spoil = f"http://127.0.0.1:{server.port}", None
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def phone(page, site):  # noqa: F811
    page.set_viewport_size({"width": 360, "height": 640})
    poll_quickly(page)
    yield page
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    page.goto("about:blank")
    page.errors[:] = [each for each in page.errors if "status of 4" not in each]  # refusals


def fill(phone, code=CODE, name="Otters", url=NOWHERE):
    for label, text in (("Join code", code), ("Team name", name), ("Bot URL", url)):
        phone.get_by_label(label).fill(text)


def press(phone, name):
    with phone.expect_navigation():
        phone.get_by_role("button", name=name).click()


def open_team(phone, site, visitor, url):
    phone.goto(site.url + visitor.join("Otters", url))


def pass_a_test(phone):
    press(phone, "Test my bot")
    expect(phone.locator("#verdict")).to_contain_text("Your bot passed")


def test_three_mistakes_take_one_try_and_back_keeps_the_form(phone, site, visitor):
    visitor.join("Otters")
    phone.goto(f"{site.url}/join/")
    fill(phone, "wrong", "otters", "http://10.0.0.1/")
    press(phone, "Enter the team")
    expect(phone.locator(".problem")).to_have_count(3)
    fill(phone, CODE, "Voles", "http://10.0.0.2/")
    press(phone, "Enter the team")
    expect(phone.locator(".problem")).to_have_count(1)
    phone.go_back()
    expect(phone.get_by_label("Team name")).to_have_value("Voles")
    phone.go_back()
    expect(phone.get_by_label("Bot URL")).to_have_value("http://10.0.0.1/")
    fill(phone, name="Voles")
    press(phone, "Enter the team")
    expect(phone.get_by_role("heading", level=1)).to_have_text("Voles")


def test_after_stop_the_form_can_be_sent_again_at_once(phone, site, club):
    entered, released = threading.Event(), threading.Event()
    site.spoil = lambda _: entered.set() or released.wait(PATIENCE_S)
    phone.goto(f"{site.url}/join")
    fill(phone)
    controls = phone.context.new_cdp_session(phone)
    phone.get_by_role("button", name="Enter the team").click(no_wait_after=True)
    assert entered.wait(PATIENCE_S)
    controls.send("Page.stopLoading")
    released.set()
    press(phone, "Enter the team")
    token = phone.get_by_label("Bot token", exact=True)
    expect(token).to_have_value(club.teams()["Otters"].token)


def test_a_lost_reply_does_not_cost_the_last_place(phone, site, club):
    club.write(max_teams=1)
    phone.goto(f"{site.url}/join")
    site.spoil = lambda connection: connection.sendall(http(b"Lost", "408 Lost"))
    fill(phone)
    press(phone, "Enter the team")
    phone.goto(f"{site.url}/join")
    expect(phone.locator("main")).to_contain_text("Every place is taken")
    phone.get_by_text("got no reply?").click()
    fill(phone)
    press(phone, "Get the link")
    expect(phone.get_by_role("heading", level=1)).to_have_text("Otters")


def test_many_teams_share_an_address(phone, site, club):
    for number in range(20):
        club.visitor().join(f"Team {number}")
    phone.goto(f"{site.url}/join")
    fill(phone)
    phone.get_by_role("button", name="Enter the team").dblclick()
    expect(phone.get_by_role("heading", level=1)).to_have_text("Otters")


def test_a_removed_team_is_told_the_way_back(phone, site, club, visitor):
    link = site.url + visitor.join("Otters")
    phone.goto(f"{link}/")
    expect(phone.get_by_label("Private link", exact=True)).to_have_value(link)
    arena("teams", club.file, "remove", "Otters")
    expect(phone.locator("main")).to_contain_text("ask them to restore it")
    arena("teams", club.file, "restore", "Otters")
    expect(phone.get_by_label("Private link", exact=True)).to_have_value(link)
    arena("teams", club.file, "remove", "Otters")
    phone.goto(f"{site.url}/join")
    fill(phone)
    press(phone, "Enter the team")
    expect(phone.locator(".problem")).to_contain_text("ask them to restore it")


def test_a_typed_url_is_tested_and_later_results_are_on_screen(phone, site, club, visitor, bot):
    open_team(phone, site, visitor, NOWHERE)
    phone.get_by_label("Bot URL").fill(bot.url)
    pass_a_test(phone)
    assert club.teams()["Otters"].url == bot.url
    phone.get_by_label("Bot URL").fill("http://10.0.0.1/")
    press(phone, "Test my bot")
    expect(phone.locator(".problem")).to_be_in_viewport()
    phone.get_by_label("Bot URL").fill(bot.url)
    pass_a_test(phone)
    phone.get_by_label("Bot URL").fill(NOWHERE)
    with phone.expect_navigation():
        phone.keyboard.press("Enter")
    expect(phone.get_by_text("The URL is saved")).to_be_in_viewport()
    expect(phone.locator("#verdict")).to_have_text(
        "Test again. The last test was of your earlier URL."
    )
    phone.goto(f"{phone.url}#test")
    phone.get_by_text("Withdraw", exact=True).click()
    press(phone, "Withdraw the team")
    expect(phone.get_by_text("Your team has withdrawn")).to_be_in_viewport()
    press(phone, "Enter again")
    arena("teams", club.file, "close")
    phone.get_by_text("Withdraw", exact=True).click()
    expect(phone.locator("#withdraw")).to_contain_text("Registration is closed, so you cannot come")
    press(phone, "Withdraw the team")
    expect(phone.get_by_text("only the organiser can bring it back")).to_be_in_viewport()
    expect(phone.get_by_role("button", name="Enter again")).to_have_count(0)


def test_a_second_click_or_enter_leaves_the_test_running(phone, site, club, visitor, bot):
    go_on = threading.Event()
    bot.answer = lambda request: go_on.wait(PATIENCE_S) and first_move(request)
    open_team(phone, site, visitor, bot.url)
    first = phone.get_by_role("button", name="Test my bot").bounding_box()
    press(phone, "Test my bot")
    stop = phone.get_by_role("button", name="Stop the test").bounding_box()
    assert stop["x"] >= first["x"] + first["width"]
    phone.locator("#test-button").dblclick(force=True)
    phone.keyboard.press("Enter")
    go_on.set()
    expect(phone.locator("#verdict")).to_contain_text("Your bot passed")


def test_a_slow_bot_passes_in_plain_sight(phone, site, visitor, bot, monkeypatch):
    for limit in ("STEPS_TARGET_S", "PRACTICE_TARGET_S"):
        monkeypatch.setattr(bot_tests, limit, 0)
    go_on = threading.Event()
    bot.answer = lambda request: go_on.wait(PATIENCE_S) and first_move(request)
    open_team(phone, site, visitor, bot.url)
    press(phone, "Test my bot")
    go_on.set()
    expect(phone.locator("#verdict")).to_contain_text("Your bot passed")
    expect(phone.locator("#test")).to_contain_text("greedy finished the game for it")
    expect(phone.locator("#verdict")).to_be_in_viewport(ratio=1)


def test_a_pass_ends_with_its_token(phone, site, club, visitor, bot):
    open_team(phone, site, visitor, bot.url)
    pass_a_test(phone)
    link = arena("teams", club.file, "link", "Otters", "--new-token").stdout.strip()
    phone.goto(site.url + link)
    expect(phone.locator("#verdict")).to_contain_text("earlier token")


@pytest.mark.usefixtures("skipped_pauses")
def test_an_absence_shows_with_its_cause_and_ends_a_pass(phone, site, club, visitor):
    with RawBot() as bot, team_bot() as rival:
        visitor.join("Voles", rival.url)
        open_team(phone, site, visitor, bot.url)
        pass_a_test(phone)
        awake, bot.on_other = bot.on_other, lambda _: http(b"error code: 1033", "530 Tunnel")
        phone.get_by_label("Bot URL").fill("half a URL")
        assert arena("run", club.file, "--forfeit-absent").exit_code == 0
        for part in ("Of 2 games, your bot won 0, and forfeited 2", "the host is in the way"):
            expect(phone.locator("#faults")).to_contain_text(part)
        expect(phone.locator("#verdict")).to_contain_text("has been absent")
        expect(phone.locator("#state")).to_contain_text("Your bot was absent")
        expect(phone.locator("main")).not_to_contain_text("No faults so far")
        expect(phone.get_by_label("Bot URL")).to_have_value("half a URL")
        bot.on_other = awake
        phone.get_by_label("Bot URL").fill(bot.url)
        pass_a_test(phone)


def test_faults_show_without_a_reload(phone, site, club, visitor, bot):
    with team_bot() as rival:
        visitor.join("Voles", rival.url)
        open_team(phone, site, visitor, bot.url)
        pass_a_test(phone)
        bot.answer = lambda _: b'{"move": "0"}'
        arena("run", club.file)
    expect(phone.locator("#faults")).to_contain_text("an index is an integer")
    expect(phone.locator("#verdict")).to_contain_text("has made faults")


def test_no_update_or_action_loses_what_was_entered(phone, site, club, visitor, bot):
    def assert_all_is_kept():
        expect(url).to_have_value("http://corrected.example/")
        assert file.evaluate("field => field.files[0].name") == "bot.py"
        expect(phone.get_by_role("button", name="Withdraw the team")).to_be_visible()

    club.file.write_text(club.file.read_text() + "uploads = true\n")
    go_on = threading.Event()
    bot.answer = lambda request: go_on.wait(PATIENCE_S) and first_move(request)
    open_team(phone, site, visitor, bot.url)
    url, file = phone.get_by_label("Bot URL"), phone.locator("#file")
    file.set_input_files({"name": "bot.py", "mimeType": "text/plain", "buffer": b"pass"})
    phone.get_by_text("Withdraw", exact=True).click()
    press(phone, "Test my bot")
    url.fill("http://corrected.example/")
    press(phone, "Stop the test")
    go_on.set()
    expect(phone.locator("#verdict")).to_contain_text("You stopped the test")
    assert_all_is_kept()

    url.focus()
    url.evaluate("field => field.setSelectionRange(7, 16)")
    place = url.bounding_box()
    club.write(top="starts_at = 2999-01-01T18:00:00Z")
    club.file.write_text(club.file.read_text() + "uploads = true\n")
    expect(phone.locator("#deadline")).to_contain_text("Uploads for it are due by then")
    assert_all_is_kept()
    expect(url).to_be_focused()
    assert url.evaluate("field => [field.selectionStart, field.selectionEnd]") == [7, 16]
    assert url.bounding_box() == pytest.approx(place, abs=1)

    phone.route("**/upload", lambda route: route.abort(), times=1)
    phone.get_by_role("button", name="Upload", exact=True).click()
    expect(phone.get_by_role("alert")).to_contain_text("The site did not answer")
    phone.errors.remove("Failed to load resource: net::ERR_FAILED")
    assert_all_is_kept()

    file.set_input_files({"name": "bot.zip", "mimeType": "application/zip", "buffer": b"PK"})
    press(phone, "Upload")
    expect(phone.locator("#upload-1")).to_contain_text("bot.zip")
    expect(url).to_have_value("http://corrected.example/")
    expect(file).to_have_value("")

    url.fill("http://10.0.0.1/")
    press(phone, "Save the URL")
    arena("teams", club.file, "close")
    expect(phone.locator("#withdraw")).to_contain_text("Registration is closed")
    expect(phone.locator(".problem")).to_contain_text("not public")
    expect(url).to_have_value("http://10.0.0.1/")


def test_a_form_that_has_lost_its_cookie_can_be_sent_again(phone, site, club):
    phone.goto(f"{site.url}/join")
    fill(phone)
    phone.context.clear_cookies()
    press(phone, "Enter the team")
    expect(phone.get_by_role("alert")).to_contain_text("Send the form again")
    press(phone, "Enter the team")
    expect(phone.get_by_role("heading", level=1)).to_have_text("Otters")

    phone.evaluate("Object.defineProperty(document, 'hidden', {value: true})")  # no more updates
    phone.get_by_label("Bot URL").fill("https://otters.example/")
    with phone.expect_response(lambda reply: reply.request.method == "POST") as refusal:
        phone.locator("#bot-form [name=form_token]").evaluate(
            "field => { field.value = ''; field.form.querySelector('button').click() }"
        )
    assert refusal.value.status == 403
    expect(phone.get_by_role("alert")).to_be_in_viewport()
    press(phone, "Save the URL")
    assert club.teams()["Otters"].url == "https://otters.example/"


def test_advice_calls_a_step_what_the_page_calls_it(phone, site, visitor, bot):
    bot.answer = lambda request: first_move(request) if request["step"] < 2 else b'{"move": 999}'
    open_team(phone, site, visitor, bot.url)
    press(phone, "Test my bot")
    expect(phone.locator("#verdict")).to_contain_text("failed the test")
    named = re.search(r'Mend "(.+?)" first', phone.inner_text("#test"))[1]
    expect(phone.locator("#test .step b").first).to_have_text(named)
