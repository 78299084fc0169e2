"""Writes a season's own files, from what its rounds have published in the folder `rounds`."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from arena.config.model import Season, Tournament
from arena.files import write_atomically
from arena.markup import readable_json
from arena.publishing.folder import LEADERBOARD_FILE
from arena.site.rendering import ASSET_FOLDER, ASSETS, HOME, Site
from arena.site.season import ROUNDS, season_page
from arena.standings.model import Leaderboard
from arena.standings.season import SEASON_COPIES, SeasonBoard, board_of_season


def round_folder(folder: Path, round: Tournament) -> Path:
    return folder / ROUNDS / round.slug


def published_board(folder: Path, round: Tournament) -> Leaderboard | None:
    with suppress(OSError, ValueError):
        content = (round_folder(folder, round) / LEADERBOARD_FILE).read_bytes()
        return msgspec.json.decode(content, type=Leaderboard)
    return None


def publish_season(season: Season, folder: Path) -> SeasonBoard:
    board = board_of_season(season, partial(published_board, folder))
    for asset in ASSET_FOLDER.glob("[!.]*"):
        write_atomically(folder / ASSETS / asset.name, asset.read_bytes())
    for name, text_of in SEASON_COPIES.items():
        write_atomically(folder / name, text_of(board))
    write_atomically(folder / HOME, season_page(Site(season.name, is_season=True), board))
    write_atomically(folder / LEADERBOARD_FILE, readable_json(board))
    return board
