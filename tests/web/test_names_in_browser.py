"""Names that differ look different on every page, from a phone to a projector."""

# ruff: noqa: F401, F811
import pytest

from arena.site.rendering import bot_address, game_address, variant_address
from tests.support.browser import browser, page
from tests.support.live_site import serving_in_process
from tests.support.pages import stored_games, write_tournament
from tests.support.played import fill_store

ALIKE = [
    letter * at + digit + letter * (63 - at)
    for letter in "W水ص"
    for at in (63, 31, 0)
    for digit in "12"
]
NAMES = [*ALIKE, *(f"Team Rocket {number}" for number in range(22))]
VARIANTS = ["W" * 63 + digit for digit in "12"]

# The names of which some part is cut off, or spills out of the box that holds it.
CUT_NAMES = """() => [...document.querySelectorAll("main bdi")].filter((name) => {
  const range = document.createRange();
  range.selectNodeContents(name);
  const text = range.getBoundingClientRect();
  for (let node = name; node; node = node.parentElement) {
    const [style, box] = [getComputedStyle(node), node.getBoundingClientRect()];
    if (!text.width || style.overflowX === "auto") return false;
    if (["inline", "contents"].includes(style.display)) continue;
    if (text.left < box.left - 1 || text.right > box.right + 1) return true;
    if (text.top < box.top - 6 || text.bottom > box.bottom + 6) return true;
  }
}).map((name) => name.textContent)"""


@pytest.fixture(scope="module", params=[3, 40])
def site(request, tmp_path_factory):
    tables = [f'[variant.{name}]\nbase = "junior-1"\nstock = 1' for name in VARIANTS]
    settings = "\n".join(["games = 2", *tables])
    folder = tmp_path_factory.mktemp("cup")
    cup = write_tournament(folder, NAMES[: request.param], settings, VARIANTS)
    fill_store(cup, faulty=NAMES[:1], limit=100)
    with serving_in_process(cup) as url:
        yield cup, url


@pytest.mark.parametrize(("width", "height"), [(360, 740), (1920, 1080)])
@pytest.mark.slow
def test_every_name_is_shown_whole(page, site, width, height):
    cup, url = site
    page.set_viewport_size({"width": width, "height": height})
    game = game_address(stored_games(cup)[0].game)
    slides = ["projector.html", "projector.html?slide=1"]
    others = ["", variant_address(VARIANTS[0]), bot_address(NAMES[0]), "replays.html", game]
    for address in others + slides:
        page.goto(url + address)
        assert set(page.locator("main bdi").all_text_contents()) & set(NAMES), address
        assert page.evaluate(CUT_NAMES) == [], address
        assert page.evaluate("document.documentElement.scrollWidth") == width, address
        if address in slides:
            last = page.locator(".slide .panel").last.bounding_box()
            assert last["y"] + last["height"] <= page.locator(".tools").bounding_box()["y"]
