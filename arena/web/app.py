"""The live site as a Flask app."""

from pathlib import Path

from flask import Flask
from jinja2 import FileSystemLoader

from arena.site.rendering import ASSET_FOLDER, ASSETS, FILTERS, TEMPLATE_FOLDER
from arena.web.context import FILE_KEY, page_frame
from arena.web.current import TournamentFile
from arena.web.guards import guard
from arena.web.live import LiveSite
from arena.web.teams import add_team_pages
from arena.web.views import LIVE_KEY, views


def create_app(path: Path, *, interval_s: float = 1.0) -> Flask:
    """The site of the tournament file `path`, which looks for news every `interval_s` at most."""
    app = Flask(__name__, static_folder=ASSET_FOLDER, static_url_path=f"/{ASSETS}")
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_loader = FileSystemLoader([Path(__file__).with_name("templates"), TEMPLATE_FOLDER])
    app.jinja_env.filters.update(FILTERS)
    app.context_processor(page_frame)
    app.extensions[FILE_KEY] = file = TournamentFile(path, interval_s)
    app.extensions[LIVE_KEY] = LiveSite(file, interval_s)
    app.register_blueprint(views)
    add_team_pages(app)
    guard(app)
    return app
