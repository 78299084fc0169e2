"""A real Chromium. Import both fixtures: `from tests.support.browser import browser, page`."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.tools import require

_PATIENCE_MS = 60_000
_NO_BACKGROUND_TRAFFIC = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_DISABLED_FEATURES = [
    # Each window would load parts of its toolbar as web pages, which doubles the cost of a tab.
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
    # Playwright disables these too, but Chromium heeds only the last list that it is given.
    "AimEnabled",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
    "ThirdPartyStoragePartitioning",
    "Translate",
]
_FLAGS = [*_NO_BACKGROUND_TRAFFIC, f"--disable-features={','.join(_DISABLED_FEATURES)}"]


# Playwright keeps an event loop running in the thread, which must not outlive the module.
@pytest.fixture(scope="module")
def browser():
    chosen = os.environ.get("CHROMIUM")
    path = require(chosen) if chosen else require("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A tab. Any console error fails the test, unless the test takes it out of `page.errors`."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(_PATIENCE_MS)
    tab = context.new_page()
    tab.errors = errors = []
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(str(error)))
    yield tab
    seen = list(errors)
    context.close()
    assert seen == [], seen


def poll_quickly(page):
    """Have live pages ask for news five times a second, so that a test need not wait for it."""
    page.context.add_init_script(
        """const real = setTimeout;
        window.setTimeout = (call, ms) => real(call, call.name === "poll" ? 200 : ms);"""
    )


def photograph(page, name):
    """Save a screenshot for a person to look at, if `ARENA_SCREENSHOTS` names a folder."""
    if folder := os.environ.get("ARENA_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True, animations="disabled")
