"""What a room can read on the projector."""

# ruff: noqa: F811
import itertools

import pytest
from playwright.sync_api import expect

from arena.formats import new_format
from arena.formats.deals import Scheduled
from arena.storage.results import read_store
from arena.tournament.planning import make_plan
from arena.web.projector import bracket_slides
from tests.support.browser import browser, page, photograph, poll_quickly  # noqa: F401
from tests.support.live_site import serving_in_process
from tests.support.pages import write_tournament
from tests.support.played import fill_store
from tests.support.raw_bot import refusing_url

SIZES = [(1920, 1080), (1280, 720), (1024, 768), (390, 800)]
BOXES = "all => all.map(each => each.getBoundingClientRect().toJSON()).filter(box => box.width)"


@pytest.mark.slow
def test_a_bracket_of_thirty_can_be_read(page, tmp_path):
    names = [f"Riverside Otters {number}" for number in range(30)]
    with serving_in_process(write_tournament(tmp_path, names, 'format = "knockout"')) as url:
        page.goto(f"{url}projector.html")
        shown = page.locator("#bracket .name")
        assert sorted(shown.all_text_contents()) == sorted(names)
        for width, height in SIZES:
            page.set_viewport_size({"width": width, "height": height})
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            photograph(page, f"bracket-of-30-{width}")
            sizes = shown.evaluate_all("all => all.map(each => getComputedStyle(each).fontSize)")
            assert min(float(size.removesuffix("px")) for size in sizes) >= max(11, width / 70)
            panel = page.locator("#bracket").bounding_box()
            for box in page.locator(".match").evaluate_all(BOXES):
                assert box["bottom"] <= panel["y"] + panel["height"] <= height
        page.close()


@pytest.mark.parametrize("count", [2, 5, 17, 33, 200])
def test_every_match_that_is_due_is_on_a_slide_of_at_most_32(tmp_path, count):

    cup = write_tournament(tmp_path, [f"bot {n}" for n in range(count)], 'format = "knockout"')
    with read_store(cup.store_path) as store:
        format = new_format(make_plan(cup, store))
    while due := list(format.due()):
        slides = [[m for _, column in each for m in column] for each in bracket_slides(format)]
        assert all(len(matches) <= 32 for matches in slides)
        assert {each.members for each in due} <= {m.members for each in slides for m in each}
        variant, members, numbers = due[-1]  # so that one half runs ahead of the other
        format.record(Scheduled(variant, members, numbers[0]), ())


@pytest.mark.slow
def test_no_labels_of_the_axis_overlap_beside_the_qr_code(page, tmp_path):
    cup = write_tournament(tmp_path, "abcdef", "games = 6\n[registration]", ("junior-1",))
    fill_store(cup)
    with serving_in_process(cup) as url:
        page.goto(f"{url}projector.html")
        expect(page.locator(".qr")).to_be_visible()
        for width, height in SIZES[:3]:
            page.set_viewport_size({"width": width, "height": height})
            photograph(page, f"axis-{width}")
            labels = page.locator(".axis text").evaluate_all(BOXES)
            assert len(labels) > 1
            assert all(a["right"] + 2 < b["left"] for a, b in itertools.pairwise(labels))
        page.close()


@pytest.mark.slow
@pytest.mark.usefixtures("skipped_pauses")
def test_it_tells_of_absent_bots_and_of_a_match_that_the_seed_decides(page, cup, steady):
    with refusing_url() as nowhere:
        bots = {"Herons": steady.url, "Gone": nowhere, "Lost": nowhere}
        cup.write(bots, format="knockout", best_of=1).run(expect=3)
        with serving_in_process(cup) as url:
            poll_quickly(page)
            page.goto(f"{url}projector.html")
            expect(page.locator(".progress")).to_contain_text("It waits for Gone, Lost")
            expect(page.locator(".progress .badge")).to_have_text("Waiting")
            cup.run("--forfeit-absent")
            expect(page.locator(".score")).to_contain_text("Herons wins")
            expect(page.locator(".match p", has_text="by seed")).to_contain_text("Gone")
            photograph(page, "by-seed")
            page.goto(url)
            expect(page.locator("main")).to_contain_text("so the better seed won it")
            page.close()


@pytest.mark.parametrize("count", [10, 20])
@pytest.mark.slow
def test_a_full_slide_of_provisional_bots_fits_the_screen(page, tmp_path, count):
    names = [f"Riverside Otters {number}" for number in range(count)]
    cup = write_tournament(tmp_path, names, 'format = "ladder"\n[registration]')
    with serving_in_process(cup) as url:
        page.set_viewport_size({"width": 1280, "height": 720})
        page.goto(f"{url}projector.html")
        expect(page.get_by_text("provisional")).to_have_count(count)
        photograph(page, f"ladder-of-{count}")
        for panel in page.locator(".slide .panel").evaluate_all(BOXES):
            assert panel["bottom"] <= page.locator(".tools").bounding_box()["y"]
        page.close()
