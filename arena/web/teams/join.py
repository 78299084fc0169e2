"""Joining: the form at /join, and the address and code that the organiser hands out."""

import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path

import psutil
from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from arena.bots.http.addresses import is_loopback
from arena.config.model import Registration, Tournament
from arena.config.tournament_file import read_tournament
from arena.storage.teams import TeamsFile, editing_teams, name_taken, reading_teams
from arena.text import duration
from arena.tournament.registration import (
    check_team_name,
    check_team_url,
    has_played,
    is_same_code,
    join_code,
)
from arena.web.teams.forms import FormError, checked_fields, render_form, sentence
from arena.web.teams.state import current_registration, team_state

routes = Blueprint("join", __name__)


@routes.get("/join")
def form() -> ResponseReturnValue:
    return _page({})


@routes.post("/join")
def submit() -> ResponseReturnValue:
    visitor = request.remote_addr or ""
    try:
        # Check the code first, so that a stranger learns nothing and causes little work.
        _check_code(visitor, *current_registration())
        link = _enter(visitor, *current_registration(reread=True))
    except FormError as error:
        return _page(error.problems), error.status, error.headers
    current_registration(reread=True)
    return redirect(url_for("teams.team.page", link=link, done="joined"), 303)


def _page(problems: dict[str, str]) -> str:
    _, registration = current_registration()
    with reading_teams(registration.teams_path) as teams:
        why_closed = _why_closed(teams, registration)
    return render_form(
        "teams/join.html",
        why_closed=why_closed,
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
            return _url_host(str(address))
    return None


def _why_closed(teams: TeamsFile, registration: Registration) -> str | None:
    if not teams.is_open():
        return "Registration is closed."
    if teams.places_taken() >= registration.max_teams:
        return "Every place is taken."
    return None


def _check_code(visitor: str, tournament: Tournament, registration: Registration) -> None:
    if wait_s := team_state().wrong_codes.take(visitor):
        raise _too_many("wrong codes", wait_s)
    if not is_same_code(request.form.get("code", ""), join_code(tournament.path, registration)):
        raise FormError({"code": "That is not the join code."}, 403)
    team_state().wrong_codes.refund(visitor)


def _enter(visitor: str, tournament: Tournament, registration: Registration) -> str:
    entry = checked_fields(
        name=lambda name: check_team_name(name, tournament),
        url=lambda url: check_team_url(url, registration.allow_networks),
    )
    has_results = has_played(entry["name"], tournament.store_path)
    with editing_teams(registration.teams_path) as teams:
        if why_closed := _why_closed(teams, registration):
            raise FormError({"": why_closed}, 403)
        if has_results or teams.named(entry["name"]):
            raise FormError({"name": sentence(name_taken())})
        if wait_s := team_state().entries.take(visitor):
            raise _too_many("entries", wait_s)
        return teams.add(entry["name"], entry["url"])


def _too_many(what: str, wait_s: int) -> FormError:
    problem = f"Too many {what} have come from your address. Try again in {duration(wait_s)}."
    return FormError({"": problem}, 429, wait_s)


def announce(file: Path, host: str, port: int) -> list[str]:
    """What `arena serve` prints about joining. It saves the address for `arena teams link`."""
    registration = read_tournament(file, need_secrets=False).registration
    if registration is None:
        return []
    code, hosts = join_code(file, registration), _reachable_hosts(host, registration)
    sites = [f"http://{_url_host(each)}:{port}/" for each in hosts]
    with editing_teams(registration.teams_path) as teams:
        teams.set_site(sites[0])
        is_open = teams.is_open()
    lines = [f"Teams join at {' or '.join(f'{site}join' for site in sites)}", f"Join code: {code}"]
    if not is_open:
        lines.append("Registration is closed. `arena teams FILE open` opens it.")
    if is_loopback(hosts[0]):
        lines.append("Only this computer can reach that. With --host 0.0.0.0, its network can.")
    return lines


def _reachable_hosts(host: str, registration: Registration) -> list[str]:
    """Nobody can visit 0.0.0.0, so list this machine's addresses. Prefer allowed networks."""
    if host not in ("0.0.0.0", "::", ""):
        return [host]
    family = socket.AF_INET6 if host == "::" else socket.AF_INET
    down = {name for name, stats in psutil.net_if_stats().items() if not stats.isup}
    addresses = [
        ip_address(each.address)
        for name, found in psutil.net_if_addrs().items()
        for each in found
        if each.family == family and name not in down
    ]
    usable = [each for each in addresses if not (each.is_loopback or each.is_link_local)]
    networks = [ip_network(network) for network in registration.allow_networks]
    chosen = [each for each in usable if any(each in network for network in networks)] or usable
    return [str(each) for each in chosen] or ["localhost"]


def _url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host
