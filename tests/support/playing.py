"""A person at the card table, in a browser."""

import re
import subprocess
from contextlib import contextmanager

from tests.support.live_site import ARENA

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
# Where to press next: a lit pile, else a lit card, else a card to discard, else "End turn".
_NEXT = """(after) => {
  const game = document.getElementById("game");
  const position = Number(game.dataset.position);
  if (game.ariaBusy !== "false" || position <= after) return false;
  const piles = [...game.querySelectorAll(".legal")];
  const node = piles.find((pile) => pile.matches(".building"))
    ?? piles[position % piles.length]
    ?? game.querySelector(".playable")
    ?? game.querySelector("#table .offered, #pass:not([hidden])");
  if (!node) return { over: true };
  node.scrollIntoView({ block: "nearest" });
  const box = node.getBoundingClientRect();
  const at = [box.x + box.width / 2, box.y + box.height / 2];
  return { at, position, ends: node.matches("#pass") };
}"""


@contextmanager
def arena_play(*arguments, **popen):
    command = [*ARENA, "play", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.terminate()


def next_press(page, after=-1):
    return page.wait_for_function(_NEXT, arg=after, polling=5).json_value()


def play_on(page, way, moves=10_000):
    """Makes moves by "mouse" (a click or a drag, in turn), "touch" or "keyboard"."""
    position = -1
    if way == "keyboard":
        next_press(page)
        page.keyboard.press("Escape")  # from now on the focus follows the game
    for number in range(moves):
        if "over" in (card := next_press(page, position)):
            return
        position = card["position"]
        if way == "keyboard":
            for _ in range(1 if card["ends"] else 2):
                page.keyboard.press("Enter")
        elif way == "mouse" and number % 4 == 3 and not card["ends"]:
            page.mouse.move(*card["at"])
            page.mouse.down()
            page.mouse.move(card["at"][0], card["at"][1] - 20)
            page.mouse.move(*next_press(page)["at"])
            page.mouse.up()
        else:
            press = page.touchscreen.tap if way == "touch" else page.mouse.click
            press(*card["at"])
            if not card["ends"]:
                press(*next_press(page)["at"])
    next_press(page, position)
