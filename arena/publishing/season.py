"""Writes a season's own files. Its rounds publish theirs in the folder `rounds`."""

from pathlib import Path

from arena.publishing.publication import LEADERBOARD_FILE
from arena.site.pages import season_page
from arena.site.rendering import ASSET_FOLDER, ASSETS, HOME, Site
from arena.standings.season import SEASON_COPIES, SeasonBoard
from arena.system.files import write_atomically
from arena.system.text import readable_json


def publish_season(board: SeasonBoard, folder: Path) -> tuple[str, ...]:
    """Write the files, and return their paths relative to `folder`."""
    assets = ASSET_FOLDER.glob("[!.]*")
    contents: dict[str, str | bytes] = {
        **{f"{ASSETS}/{asset.name}": asset.read_bytes() for asset in assets},
        **{name: text_of(board) for name, text_of in SEASON_COPIES.items()},
        HOME: season_page(Site(board.name, is_season=True), board),
        LEADERBOARD_FILE: readable_json(board),
    }
    for name, content in contents.items():
        write_atomically(folder / name, content)
    return tuple(contents)
