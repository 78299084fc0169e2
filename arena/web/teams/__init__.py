"""The pages on which teams join, and manage their entries."""

from flask import Blueprint, Flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import ServiceUnavailable

from arena.errors import ArenaError
from arena.web.live import LIVE_KEY, render_page
from arena.web.teams import connect, forms, join, team, uploads
from arena.web.teams.state import STATE_KEY, TeamState, team_state


def add_team_pages(app: Flask, organiser: Blueprint) -> None:
    """The pages exist whenever the file has a [registration] section, even one added later.

    The organiser's page gets the same guards.
    """
    routes = Blueprint("teams", __name__, static_folder="assets", static_url_path="/team-assets")
    routes.before_request(forms.check_csrf_token)
    routes.after_request(forms.set_csrf_cookie)
    routes.register_error_handler(ArenaError, _unavailable_page)
    routes.register_blueprint(connect.routes)
    routes.register_blueprint(join.routes)
    routes.register_blueprint(team.routes)
    routes.register_blueprint(uploads.routes)
    routes.register_blueprint(organiser)
    app.extensions[STATE_KEY] = TeamState(app.extensions[LIVE_KEY])
    app.register_blueprint(routes)


def _unavailable_page(error: ArenaError) -> ResponseReturnValue:
    """The error may name the organiser's files. A team's own mistakes are shown in its form."""
    team_state().errors.log(error)
    page = ServiceUnavailable("Nothing was changed. Tell the organiser, whose terminal says why.")
    return render_page("live/error.html", error=page), 503
