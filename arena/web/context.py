"""What any view of the live site may ask for.

Templates given to `flask.render_template` can extend "base.html", and have the site's filters.
"""

from flask import current_app, request

from arena.config.model import Tournament
from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.site.rendering import Site
from arena.site.replay import replay_page
from arena.web.current import TournamentFile

FILE_KEY = "arena.file"


def current_tournament(*, reread: bool = False) -> Tournament:
    """The file and its teams as of a moment ago. Pass `reread` after changing the teams."""
    file: TournamentFile = current_app.extensions[FILE_KEY]
    return file.current(reread=reread)


def site_of(tournament: Tournament) -> Site:
    return Site(tournament.name, live=True, registration=tournament.registration is not None)


def page_frame() -> dict[str, object]:
    """The values that base.html needs."""
    return {"site": site_of(current_tournament()), "root": f"{request.script_root}/"}


def render_replay(
    game: PlayedGame,
    rules: Rules,
    *,
    notice: str | None = None,
    back: tuple[str, str] | None = None,
) -> str:
    """The replay page of any game, at any address. `back` is a link's text and address."""
    site, root = site_of(current_tournament()), f"{request.script_root}/"
    return replay_page(site, game, rules, root=root, notice=notice, back=back)
