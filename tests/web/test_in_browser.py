# ruff: noqa: F401, F811
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page, poll_quickly
from tests.support.live_site import ARENA, serving, serving_in_process
from tests.support.pages import AWKWARD_NAMES, write_tournament
from tests.support.played import fill_store

pytestmark = pytest.mark.slow

FORTY = [*AWKWARD_NAMES, *(f"Otters {number}" for number in range(34))]


def test_the_page_follows_a_real_run_and_says_when_the_server_is_gone(page, tmp_path):
    cup = write_tournament(tmp_path, ["Otters", "night-owl"], variants=("junior-1",))
    poll_quickly(page)
    with serving(cup) as url:
        page.goto(url)
        expect(page.locator(".progress")).to_contain_text("0 of 2 games played")
        subprocess.run([*ARENA, "run", cup.path], check=True, capture_output=True)
        expect(page.locator(".progress")).to_contain_text("Final")
        expect(page.locator(".heat")).to_be_visible()
        page.get_by_role("link", name="Replays").click()
        page.locator(".gallery a").first.click()
        page.get_by_role("button", name="End").click()
        expect(page.locator(".seat.winner").first).to_be_visible()
        page.goto(url)
        assert page.errors == []
    expect(page.get_by_role("status")).to_contain_text("Not connected")
    page.close()
    page.errors.clear()


def test_an_update_keeps_scroll_and_focus(page, tmp_path):
    cup = write_tournament(tmp_path, FORTY, variants=("junior-1",))
    fill_store(cup, limit=2)
    poll_quickly(page)
    with serving_in_process(cup) as url:
        page.goto(url)
        link = page.locator(".standings a", has_text="Otters 12")
        link.focus()
        page.evaluate("scrollTo(0, 700)")
        fill_store(cup, start=2, limit=40)
        expect(page.locator(".progress")).to_contain_text("40 of 1,560")
        expect(link).to_be_focused()
        assert page.evaluate("scrollY") == 700
        patched = page.inner_text("main")
        page.reload()
        assert page.inner_text("main") == patched
        page.close()


def test_the_projector_pages_through_forty_bots_without_scrolling(page, tmp_path):
    cup = write_tournament(tmp_path, FORTY, variants=("junior-1",), title="Ｗ" * 64)
    fill_store(cup, limit=10)
    with serving_in_process(cup) as url:
        page.clock.install()
        page.goto(f"{url}projector.html")
        page.keyboard.press("Space")
        shown = page.locator(".standings tbody th").all_text_contents()
        page.keyboard.press("ArrowRight")
        expect(page.locator("h2")).to_contain_text("places 21 to 40")
        shown += page.locator(".standings tbody th").all_text_contents()
        assert sorted(shown) == sorted(FORTY)
        for width, height in [(1920, 1080), (1024, 768), (390, 800)]:
            page.set_viewport_size({"width": width, "height": height})
            size = page.evaluate("(e => [e.scrollWidth, e.scrollHeight])(document.documentElement)")
            assert size == [width, height]
            expect(page.locator(".standings tr").last).to_be_in_viewport(ratio=1)
        page.get_by_role("button", name="Resume").click()
        page.clock.fast_forward(12_000)
        expect(page.locator("h2")).to_contain_text("places 1 to 20")
        page.close()


def test_a_bad_file_or_a_taken_port_gets_one_message(tmp_path):
    cup = write_tournament(tmp_path, "ab")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for path, words in [(cup.path, "is taken"), (tmp_path / "none.toml", "none.toml")]:
            command = [*ARENA, "serve", path, "--port", port]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 2
            assert words in done.stderr and "Traceback" not in done.stderr
