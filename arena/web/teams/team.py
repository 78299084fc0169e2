"""/team/LINK: one team's own page. The link alone says which team that is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from arena.storage.results_writer import is_locked
from arena.storage.teams import Team, TeamsFile, editing_teams, reading_teams
from arena.tournament.registration import check_team_url, entrant_of, file_has_name
from arena.web.context import render_replay
from arena.web.teams.desk import current_round, desk
from arena.web.teams.faults import ShownFault, own_faults
from arena.web.teams.forms import Refused, checked_fields
from arena.web.teams.join import own_address
from arena.web.teams.trial import Trial

_FAULTS_ON_THE_PAGE = 5

pages = Blueprint("team", __name__, url_prefix="/team/<link>")


@pages.get("")
def page(link: str) -> ResponseReturnValue:
    return _page(link, {})


@pages.post("")
def act(link: str) -> ResponseReturnValue:
    """Every form posts here, so the address bar always holds the link to keep."""
    _team(link)
    name = request.form.get("do", "")
    if name not in _ACTIONS:
        abort(400, "This form asks for nothing that the page can do.")
    try:
        _ACTIONS[name](link)
    except Refused as refusal:
        return _page(link, refusal.problems), refusal.status
    if name in ("test", "stop"):
        return redirect(url_for(".page", link=link, _anchor="test"), 303)
    current_round(reread=True)
    return redirect(url_for(".page", link=link, done=name), 303)


@pages.get("/test")
def test_so_far(link: str) -> ResponseReturnValue:
    """The part of the page that changes by itself."""
    return render_template("teams/test.html", link=link, **_test_values(_team(link)))


@pages.get("/practice")
def practice(link: str) -> ResponseReturnValue:
    trial = desk().bench.latest(_team(link).name)
    if trial is None or trial.practice is None:
        abort(404, "There is no practice game to show. Test your bot to play one.")
    return render_replay(
        trial.practice.game,
        trial.practice.rules,
        notice="A practice game. It does not count, and only your team can see it.",
        back=("Your team", url_for(".page", link=link, _anchor="test")),
    )


@pages.get("/faults")
def faults(link: str) -> ResponseReturnValue:
    team, (tournament, _) = _team(link), current_round()
    found = own_faults(team, tournament)
    return render_template("teams/all_faults.html", link=link, team=team, faults=found)


def _page(link: str, problems: dict[str, str]) -> str:
    team, (tournament, registration) = _team(link), current_round()
    found = own_faults(team, tournament)
    return render_template(
        "teams/team.html",
        link=link,
        done=None if problems else request.args.get("done"),
        problems=problems,
        typed_url=request.form.get("url", team.url),
        networks=registration.allow_networks,
        own_address=own_address(registration),
        faults=found[:_FAULTS_ON_THE_PAGE],
        fault_count=len(found),
        **_test_values(team),
    )


def _test_values(team: Team) -> dict[str, Any]:
    trial = desk().bench.latest(team.name)
    # Read first, or a test that ends just now could be shown as over without its last part.
    under_way = trial is not None and not trial.over.is_set()
    game = trial.practice if trial else None
    return {
        "team": team,
        "trial": trial,
        "under_way": under_way,
        "practice": game,
        "practice_faults": game and [ShownFault(each, game.rules.name) for each in game.evidence],
        "place": trial and desk().bench.place_in_queue(trial),
        "other_url": trial is not None and trial.bot.url != team.url,
        "playing": is_locked(current_round()[0].store_path),
    }


def _team(link: str) -> Team:
    with reading_teams(current_round()[1].teams_path) as register:
        return _found(register, link)


@contextmanager
def _editing(link: str) -> Iterator[tuple[TeamsFile, Team]]:
    with editing_teams(current_round()[1].teams_path) as register:
        yield register, _found(register, link)


def _found(register: TeamsFile, link: str) -> Team:
    return register.with_link(link) or abort(
        404, "This is no team's link, or is one no longer. The organiser can give you a new one."
    )


def _change_url(link: str) -> None:
    networks = current_round()[1].allow_networks
    url = checked_fields(url=lambda url: check_team_url(url, networks))["url"]
    with _editing(link) as (register, team):
        register.set_url(team, url)
    if url != team.url:
        desk().bench.stop(team.name, "You changed the URL, so the test stopped.")


def _withdraw(link: str) -> None:
    with _editing(link) as (register, team):
        register.set_state(team, "withdrawn")


def _return(link: str) -> None:
    tournament, _ = current_round(reread=True)
    with _editing(link) as (register, team):
        if not register.is_open():
            raise Refused({"": "Registration is closed. Ask the organiser to restore you."}, 403)
        if file_has_name(team.name, tournament):
            raise Refused({"": "The organiser has given your name to a bot. Ask them."}, 409)
        register.set_state(team, "entered")


def _test(link: str) -> None:
    team, (tournament, _) = _team(link), current_round()
    if is_locked(tournament.store_path):
        raise Refused({"": "The tournament is playing. Test your bot when it is over."}, 409)
    desk().bench.submit(Trial(entrant_of(team, tournament), tournament))


def _stop(link: str) -> None:
    desk().bench.stop(_team(link).name, "You stopped the test.")


_ACTIONS: dict[str, Callable[[str], None]] = {
    "url": _change_url,
    "withdraw": _withdraw,
    "return": _return,
    "test": _test,
    "stop": _stop,
}
