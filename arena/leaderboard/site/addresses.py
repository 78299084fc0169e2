"""Where each page is, from the site's root. The static site and the live one agree on it."""

from functools import lru_cache

from arena.text import file_stem

HOME, REPLAYS, FAIR_PLAY = "index.html", "replays.html", "fair-play.html"
ASSETS = "arena-assets"
PAGE_FOLDERS = ("bots", "games", "variants")


@lru_cache(maxsize=4096)
def bot_address(bot: str) -> str:
    return f"bots/{file_stem(bot)}.html"


def variant_address(variant: str) -> str:
    return f"variants/{file_stem(variant)}.html"


def game_address(game_id: str) -> str:
    return f"games/{game_id}.html"


def root_from(address: str) -> str:
    """Links are relative, so the site works from disk and under any path."""
    return "../" * address.count("/")
