"""/team/LINK/upload: handing in code, from the team's page or with `arena submit`."""

import re
from collections.abc import Callable

from flask import Blueprint, Flask, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from arena.config.unpacking import MAX_UPLOAD_BYTES, TOO_LARGE
from arena.errors import ArenaError
from arena.storage.teams import Team, Upload, reading_teams
from arena.text import duration
from arena.web.live import render_page
from arena.web.teams.forms import FormError, sentence
from arena.web.teams.state import UPLOAD_WINDOW_S, UPLOADS, current_registration, team_state
from arena.web.teams.team import editing_team, find_team, team_page
from arena.web.teams.upload_panel import why_no_uploads

MAX_BODY_BYTES = MAX_UPLOAD_BYTES + 16 * 1024  # with the rest of the form
_PATH = re.compile(r"/team/([^/]+)/upload")

routes = Blueprint("uploads", __name__, url_prefix="/team/<link>/upload")


def admit_upload() -> bool:
    """Lets an upload's body be large, or refuses it unread. False for any other request."""
    if request.endpoint not in ("teams.uploads.from_form", "teams.uploads.from_program"):
        return False
    assert request.view_args is not None
    team = find_team(request.view_args["link"])
    _refuse_for_now(team, counts=False)
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise _refusal(sentence(TOO_LARGE), 413)
    request.max_content_length = MAX_BODY_BYTES
    return True


def large_body_gate(app: Flask) -> Callable[[str], bool]:
    """For a server that stores a body before the app sees it: may this path have a large one?"""

    def is_allowed(path: str) -> bool:
        if not (found := _PATH.fullmatch(path)):
            return False
        with app.app_context():
            try:
                team = find_team(found[1])
                is_offered = current_registration()[1].uploads
            except (HTTPException, ArenaError):
                return False
            return is_offered and not team_state().large_bodies.take(team.name)

    return is_allowed


@routes.get("")
def readiness(link: str) -> ResponseReturnValue:
    """Tells a program whether an upload would be taken now."""
    if not _is_program():
        return redirect(url_for("teams.team.page", link=link, _anchor="upload"), 303)
    _refuse_for_now(find_team(link), counts=False)
    return {"max_bytes": MAX_UPLOAD_BYTES}


@routes.post("")
def from_form(link: str) -> ResponseReturnValue:
    file = request.files.get("file")
    if file is None or not file.filename:
        raise _refusal("Choose a file first.", 400)
    _receive(link, file.filename, file.read())
    return redirect(url_for("teams.team.page", link=link, _anchor="upload"), 303)


@routes.put("")
def from_program(link: str) -> ResponseReturnValue:
    """It needs no form token, since a browser lets no other site send a PUT."""
    upload = _receive(link, request.args.get("name") or "bot.zip", request.get_data())
    return status(link, upload.number), 202


@routes.get("/<int:number>")
def status(link: str, number: int) -> dict[str, object]:
    team = find_team(link)
    with reading_teams(current_registration()[1].teams_path) as teams:
        upload = _numbered(team_state().uploads.uploads(teams, team), number)
        in_use = (teams.named(team.name) or team).upload
    return {
        "number": number,
        "state": upload.state,
        "verdict": upload.verdict,
        "log": upload.log,
        "in_use": upload.id == in_use,
    }


@routes.post("/<int:number>")
def use(link: str, number: int) -> ResponseReturnValue:
    if not current_registration()[1].uploads:
        raise _refusal("This tournament takes no uploads.", 403)
    with editing_team(link) as (teams, team):
        passed = [each for each in teams.uploads(team) if each.state == "passed"]
        teams.use_upload(team, _numbered(passed, number))
    team_state().uploads.prune(current_registration(reread=True)[1], team)
    return redirect(url_for("teams.team.page", link=link, _anchor=f"upload-{number}"), 303)


def _numbered(uploads: list[Upload], number: int) -> Upload:
    for upload in uploads:
        if upload.number == number:
            return upload
    raise _refusal(f"Upload {number} is not one of those that are kept.", 404)


def _receive(link: str, filename: str, content: bytes) -> Upload:
    team = find_team(link)
    if len(content) > MAX_UPLOAD_BYTES:
        raise _refusal(sentence(TOO_LARGE), 413)
    _refuse_for_now(team, counts=True)
    return team_state().uploads.receive(team, current_registration()[0], filename, content)


def _refuse_for_now(team: Team, *, counts: bool) -> None:
    if reason := why_no_uploads(current_registration()[0]):
        # The page shows the reason itself, and only for as long as it holds.
        raise _refusal(f"Nothing was uploaded. {reason if _is_program() else ''}".strip(), 409)
    if wait_s := team_state().upload_rate.take(team.name, counts=counts):
        limit = f"A team may upload {UPLOADS} times in {duration(UPLOAD_WINDOW_S)}."
        raise FormError({"upload": f"{limit} Try again in {duration(wait_s)}."}, 429, wait_s)


def _refusal(problem: str, code: int) -> FormError:
    return FormError({"upload": problem}, code)


def _is_program() -> bool:
    return request.method == "PUT" or request.accept_mimetypes.best == "application/json"


@routes.errorhandler(FormError)
def _refused(error: FormError) -> ResponseReturnValue:
    if _is_program():
        return {"error": error.problems["upload"]}, error.status, error.headers
    assert request.view_args is not None
    return team_page(request.view_args["link"], error.problems), error.status, error.headers


@routes.errorhandler(404)
def _dead_link(error: HTTPException) -> ResponseReturnValue:
    if _is_program():
        return {"error": error.description}, 404
    return render_page("live/error.html", error=error), 404
