# ruff: noqa: F401, F811
import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page
from tests.support.playing import PHONE, arena_play, next_press, play_on

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site():
    with arena_play("sample:champion", "--seed", "308") as url:  # its games are short
        yield url


def deal(page, site, variant):
    page.emulate_media(reduced_motion="reduce")
    page.goto(f"{site}play")
    page.select_option("#variant", variant)
    page.get_by_role("button", name="Deal").click()
    page.wait_for_selector("#game[data-position]")  # until then, the script would miss a new pace
    page.select_option("#pace", "0")
    page.locator("#pace").blur()


@pytest.mark.parametrize(
    ("variant", "way"), [("classic", "mouse"), ("junior-1", "keyboard"), ("junior-2", "touch")]
)
def test_a_whole_game_ends_in_its_replay(browser, site, variant, way):
    with browser.new_context(**PHONE if way == "touch" else {}) as context:
        context.set_default_timeout(60_000)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        deal(page, site, variant)
        next_press(page)
        hand, console = (page.locator(each).bounding_box() for each in (".near", ".console"))
        assert hand["y"] + hand["height"] <= console["y"]
        play_on(page, way)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        result, stocks = page.inner_text("#prompt"), page.locator(".left").all_inner_texts()
        assert re.fullmatch(r"(You win|champion wins): the last stock card was played\.", result)
        assert "0" in stocks
        if way == "keyboard":
            page.keyboard.press("Enter")
        else:
            page.click("#to-replay")
        expect(page.locator("#result")).to_contain_text(result.split()[0].replace("You", "Player"))
        expect(page.locator(".mistakes li").first).to_be_visible()
        expect(page.locator("#caption")).to_contain_text(page.inner_text(".mistakes a"))
        for part in ("#caption", ".near .better"):
            expect(page.locator(part).first).to_be_in_viewport(ratio=1)
        assert "champion" not in page.inner_text(".mistakes")
        page.keyboard.press("End")
        assert page.locator(".left").all_inner_texts() == stocks  # you keep the near side
        page.go_back()
        expect(page.locator("#caption")).to_have_text("The game is over.")
        assert errors == []


def test_a_refusal_says_why_and_a_reload_resumes(page, site):
    deal(page, site, "short")
    play_on(page, "keyboard", moves=3)
    page.locator(".near .stock").click()
    page.locator(".side:not(.near) .discards").first.click()
    expect(page.locator("#prompt")).to_have_text("That card can go only on a building pile.")
    before = page.inner_text("#table")
    page.reload()
    expect(page.locator("#prompt")).to_contain_text("Your move")
    assert page.inner_text("#table") == before
    assert page.input_value("#pace") == "0"
    page.goto(site)
    assert page.inner_text("#table") == before
    play_on(page, "mouse", moves=1)
    assert page.inner_text("#table") != before


def test_a_move_whose_reply_was_lost_is_not_denied(page, site):
    def lose_reply(route):
        route.fetch()
        route.abort()

    page.clock.install()
    deal(page, site, "short")
    next_press(page)
    page.route("**/move", lose_reply, times=1)
    page.locator(".near .hand .card").last.click()
    page.locator(".near .discards").first.click()
    expect(page.locator("#prompt")).to_contain_text("Not connected")
    page.clock.run_for(2000)
    next_press(page, after=0)
    expect(page.locator("#prompt")).to_contain_text("Your move")
    expect(page.locator(".near .discards .card")).to_have_count(1)
    assert "ERR_FAILED" in page.errors.pop()


def test_tapping_a_playable_discard_picks_it_up_and_another_visitor_is_kept_out(page, site):
    deal(page, site, "classic")
    next_press(page)
    pile = page.locator(".near .discards").first
    page.locator(".near .hand .card.wild").first.click()  # it can be played in the next turn too
    expect(page.locator("#prompt")).to_contain_text("A discard ends your turn.")
    pile.click()
    position = next_press(page, after=0)["position"]
    page.locator(".near .hand .card").last.click()
    pile.click()
    expect(pile.locator(".held")).to_have_count(1)
    assert next_press(page)["position"] == position
    page.get_by_role("button", name="there instead").click()
    expect(pile.locator(".card")).to_have_count(2)
    with page.context.browser.new_context() as other:
        (visitor := other.new_page()).goto(page.url)
        expect(visitor.get_by_role("alert")).to_contain_text("belongs to the browser that opened")
        expect(visitor.locator(".card")).to_have_count(0)


def test_a_double_click_counts_once(page, site):
    deal(page, site, "junior-2")
    next_press(page)
    page.locator(".near .hand .card").first.dblclick()
    expect(page.locator(".held")).to_have_count(1)


def test_the_rules_lead_to_the_protocol(page, site):
    page.goto(f"{site}rules.html")
    page.get_by_role("link", name="The protocol").click()
    expect(page.get_by_role("link", name="Markdown")).to_be_visible()


def test_a_hint_marks_a_legal_move(page, site):
    deal(page, site, "junior-2")
    page.keyboard.press("h")
    expect(page.locator("#prompt")).to_contain_text("Hint: ")
    hint = page.inner_text("#prompt").removeprefix("Hint: ")
    target = page.locator(".pile.better").element_handle()
    page.keyboard.press("Enter")
    target.click()
    expect(page.locator("#caption")).to_contain_text(hint.split(" from ")[-1].removesuffix("."))


def test_the_bots_moves_are_shown_one_by_one(page, site):
    page.clock.install()
    deal(page, site, "short")
    page.select_option("#pace", "1600")
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    page.locator(".near .hand .card").last.click()
    page.locator(".near .discards").first.click()
    expect(page.locator("#caption")).to_contain_text("You discard")
    captions = []
    while page.get_attribute("#game", "aria-busy") == "true":
        page.clock.run_for(1000)
        if (caption := page.inner_text("#caption")).startswith("champion"):
            captions += [caption][: caption not in captions[-1:]]
    assert len(captions) == int(page.get_attribute("#game", "data-position")) - 1 > 1
    assert "discards" in captions[-1]


def test_no_response_holds_a_hidden_card(page, site):
    responses = []
    page.on("response", lambda each: "assets/" in each.url or responses.append(each))
    deal(page, site, "junior-2")
    states, table = [json.loads(page.get_attribute("#game", "data-state"))], page.url
    responses.clear()
    play_on(page, "keyboard", moves=8)
    assert {re.sub(r"\?.*", "", each.url) for each in responses} == {
        f"{table}/move",
        f"{table}/state",
    }
    states += [each.json() for each in responses]
    stocks, their_hand = (0, 5), 6
    seen = [each for state in states for each in enumerate(state["places"])]
    frames = [frame for state in states for frame in state["frames"]]
    seen += [(place, cards) for frame in frames for place, _, *cards in frame[3:]]
    assert any(place == their_hand and cards for place, cards in seen)
    for place, cards in seen:
        hidden = cards[:-1] if place in stocks else cards if place == their_hand else []
        assert set(hidden) <= {None}
    assert all(len(state["places"][-1]) == 2 for state in states)  # the draw pile is only a count
    page.goto(f"{table}/replay")
    assert page.url == table


def test_a_finger_can_fan_out_a_deep_discard_pile(browser, site):
    with browser.new_context(**PHONE) as context:
        deal(page := context.new_page(), site, "junior-2")
        pile, unfold = page.locator(".near .discards").first, page.locator(".near .unfold")
        expect(unfold).to_be_hidden()
        for _ in range(6):
            next_press(page)
            page.locator(".near .hand .card").last.tap()
            pile.tap()
        next_press(page)
        expect(pile.locator(".card:visible")).to_have_count(4)
        unfold.tap()
        expect(pile.locator(".card:visible")).to_have_count(6)
