"""/join: a name, a URL and the join code make an entry."""

from contextlib import suppress
from ipaddress import ip_address, ip_network

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from arena.config.model import Registration, Tournament
from arena.storage.teams import TeamsFile, editing_teams, name_taken, reading_teams
from arena.text import duration
from arena.tournament.registration import (
    check_team_name,
    check_team_url,
    has_played,
    is_same_code,
    join_code,
)
from arena.web.teams.desk import current_round, desk
from arena.web.teams.forms import Refused, checked_fields, sentence

pages = Blueprint("join", __name__)


@pages.get("/join")
def form() -> ResponseReturnValue:
    return _page({})


@pages.post("/join")
def submit() -> ResponseReturnValue:
    visitor = request.remote_addr or ""
    try:
        # The code comes first: without it, a visitor learns nothing and costs next to nothing.
        _check_code(visitor, *current_round())
        link = _enter(visitor, *current_round(reread=True))
    except Refused as refusal:
        return _page(refusal.problems), refusal.status, refusal.headers
    current_round(reread=True)
    return redirect(url_for("teams.team.page", link=link, done="joined"), 303)


def _page(problems: dict[str, str]) -> str:
    _, registration = current_round()
    with reading_teams(registration.teams_path) as register:
        shut = _why_shut(register, registration)
    return render_template(
        "teams/join.html",
        shut=shut,
        problems=problems,
        typed=request.form,
        networks=registration.allow_networks,
        own_address=own_address(registration),
    )


def own_address(registration: Registration) -> str | None:
    """The visitor's address as a URL's host, if a bot may be there. Few people know their own."""
    with suppress(ValueError):
        address = ip_address(request.remote_addr or "")
        if any(address in ip_network(network) for network in registration.allow_networks):
            return f"[{address}]" if address.version == 6 else str(address)
    return None


def _why_shut(register: TeamsFile, registration: Registration) -> str | None:
    if not register.is_open():
        return "Registration is closed."
    if register.places_taken() >= registration.max_teams:
        return "Every place is taken."
    return None


def _check_code(visitor: str, tournament: Tournament, registration: Registration) -> None:
    if wait_s := desk().wrong_codes.take(visitor):
        raise _too_many("wrong codes", wait_s)
    if not is_same_code(request.form.get("code", ""), join_code(tournament.path, registration)):
        raise Refused({"code": "That is not the join code."}, 403)
    desk().wrong_codes.give_back(visitor)


def _enter(visitor: str, tournament: Tournament, registration: Registration) -> str:
    entry = checked_fields(
        name=lambda name: check_team_name(name, tournament),
        url=lambda url: check_team_url(url, registration.allow_networks),
    )
    has_results = has_played(entry["name"], tournament.store_path)
    with editing_teams(registration.teams_path) as register:
        if shut := _why_shut(register, registration):
            raise Refused({"": shut}, 403)
        if has_results or register.named(entry["name"]):
            raise Refused({"name": sentence(name_taken())})
        if wait_s := desk().entries.take(visitor):
            raise _too_many("entries", wait_s)
        return register.add(entry["name"], entry["url"])


def _too_many(what: str, wait_s: int) -> Refused:
    problem = f"Too many {what} have come from your address. Try again in {duration(wait_s)}."
    return Refused({"": problem}, 429, wait_s)
