"""A second browser engine. Playwright cannot drive a system's Firefox, so Selenium does."""

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.live_site import serving
from tests.support.pages import stored_games, write_tournament
from tests.support.played import fill_store
from tests.support.tools import require

_PATIENCE_S = 60
_REGISTRATION = '[registration]\njoin_code = "otter-pond-42"\nallow_networks = ["127.0.0.1"]'


@pytest.fixture
def firefox():
    options = FirefoxOptions()
    options.binary_location = require("firefox-esr", "firefox")
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)  # so it makes no traffic of its own
    options.set_preference("network.proxy.type", 0)
    # Given the driver's path, Selenium downloads nothing.
    with Firefox(options, FirefoxService(require("geckodriver"))) as driver:
        yield driver


@pytest.mark.slow
def test_the_standings_a_replay_and_joining(firefox, tmp_path, steady):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def wait_for(selector, words):
        wait = WebDriverWait(firefox, _PATIENCE_S, 0.1, [StaleElementReferenceException])
        wait.until(lambda _: words in find(selector).text, f"{selector} never said {words}")

    cup = write_tournament(tmp_path, ["Otters", "W" * 64], f"games = 2\n{_REGISTRATION}")
    fill_store(cup, limit=1)
    with serving(cup) as url:
        firefox.get(url)
        wait_for(".standings", "Otters")
        fill_store(cup, start=1)
        wait_for(".progress", "Final")

        firefox.find_element(By.LINK_TEXT, "Replays").click()
        find(".gallery a").click()
        find("#forward").click()
        wait_for("#link", "Before step 1")
        ActionChains(firefox).send_keys(Keys.SPACE).perform()
        assert find("#play").get_attribute("aria-label") == "Pause"
        ActionChains(firefox).send_keys(Keys.END).perform()
        game = stored_games(cup)[-1]
        wait_for(".seat.winner", game.seats[game.winners[0]])
        left = [each.text for each in firefox.find_elements(By.CLASS_NAME, "left")]
        assert left == list(map(str, game.stock_sizes))

        firefox.get(f"{url}join")
        for name, text in {"code": "otter-pond-42", "name": "Newts", "url": steady.url}.items():
            find(f"input[name={name}]").send_keys(text)
        find("input[name=url]").send_keys(Keys.ENTER)
        wait_for("h1", "Newts")
        assert "/team/" in firefox.current_url
        firefox.get(url)
        wait_for(".standings", "Newts")
