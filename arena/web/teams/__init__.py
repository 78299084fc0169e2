"""The pages on which teams enter themselves, and look after their entries."""

from flask import Blueprint, Flask, render_template
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import ServiceUnavailable

from arena.errors import ArenaError
from arena.web.teams import faults, forms, join, team
from arena.web.teams.desk import DESK_KEY, Desk, desk


def add_team_pages(app: Flask) -> None:
    """The pages exist whenever the file has a [registration] table, even one added later."""
    pages = Blueprint(
        "teams",
        __name__,
        template_folder="templates",
        static_folder="assets",
        static_url_path="/team-assets",
    )
    pages.before_request(forms.refuse_forgeries)
    pages.after_request(forms.keep_token)
    pages.context_processor(lambda: {"form_token": forms.form_token, "exhibits": faults.exhibits})
    pages.register_error_handler(ArenaError, _organisers_trouble)
    pages.register_blueprint(join.pages)
    pages.register_blueprint(team.pages)
    app.extensions[DESK_KEY] = Desk()
    app.register_blueprint(pages)


def _organisers_trouble(error: ArenaError) -> ResponseReturnValue:
    """A team's own mistakes are shown in its form. What gets here names the organiser's files."""
    desk().trouble.report(error)
    page = ServiceUnavailable("Nothing was changed. Tell the organiser, whose terminal says why.")
    return render_template("error.html", error=page), 503
