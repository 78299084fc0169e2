"""The page that replays one game."""

from collections.abc import Sequence

import msgspec

from arena.leaderboard.site.addresses import game_address, root_from
from arena.leaderboard.site.frames import film_of, stock_plays
from arena.leaderboard.site.rendering import Site, render
from arena.rules import Rules
from arena.rules.describe import ENDINGS_IN_WORDS
from arena.tournament.played import PlayedGame


def replay_page(
    site: Site,
    game: PlayedGame,
    rules: Rules,
    *,
    root: str | None = None,
    link_bots: bool = False,
    notice: str | None = None,
    back: tuple[str, str] | None = None,
) -> str:
    """`link_bots` needs every seat's bot to have a page. `back` is a link's text and address."""
    film, address = film_of(game, rules), game_address(game.game)
    moves = len(film.frames)
    return render(
        "replay.html",
        site,
        address,
        root=root_from(address) if root is None else root,
        game=game,
        rules=rules,
        moves=moves,
        faults=film.faults,
        film=msgspec.json.encode(film).decode(),
        lines=[_staircase(plays, moves) for plays in stock_plays(film, rules)],
        ending=ENDINGS_IN_WORDS[game.ending],
        link_bots=link_bots,
        notice=notice,
        back=back,
    )


def _staircase(plays: Sequence[int], moves: int) -> str:
    """An SVG path with moves to the right, and stock cards played downward."""
    return "M0 0" + "".join([f"H{position}v1" for position in plays]) + f"H{moves}"
