"""The folder of `arena review --out`: a bot's habits, and the reviewed replays of its examples."""

from collections.abc import Mapping
from pathlib import Path

from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.site.habits import Habits
from arena.site.rendering import HOME, Site, game_address, render
from arena.site.replay import replay_page
from arena.site.review import review_of
from arena.site.static import SiteFolder
from arena.system.errors import ArenaError

_REVISION = "made-by-arena-review"


def check_examples_folder(path: Path) -> None:
    """Writing there replaces pages and removes replays, so it must hold no other site."""
    if any(path.glob("[!.]*")) and not SiteFolder(path).page_with_revision(HOME, _REVISION):
        raise ArenaError(f"{path} holds other files than a review. Give --out another folder.")


def write_examples(
    path: Path, bot: str, habits: Habits, games: Mapping[str, tuple[PlayedGame, Rules]]
) -> None:
    """`games` are by their ids, and include those of the examples."""
    site, folder = Site(f"Review of {bot}", only_review=True), SiteFolder(path)
    index = render("examples.html", site, HOME, bot=bot, habits=habits, revision=_REVISION)
    folder.put(HOME, index.encode())
    folder.put_assets()
    for game_id in {each.game for habit in habits.habits for each in habit.examples}:
        mistakes = [each for each in habits.mistakes if each.game == game_id]
        page = replay_page(site, *games[game_id], review=review_of(*games[game_id], [mistakes]))
        folder.put(game_address(game_id), page.encode())
    folder.remove_stale_pages()
