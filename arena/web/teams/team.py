"""/team/LINK: one team's own page, its actions and its faults. The link is the team's password."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from arena.bots.http.endpoint import resend_command
from arena.config.model import Tournament
from arena.referee.record import Evidence
from arena.site.replay import replay_page
from arena.storage.results import read_store
from arena.storage.results_writer import is_locked
from arena.storage.teams import Team, TeamsFile, editing_teams, reading_teams
from arena.text import printable_lines
from arena.tournament.registration import check_team_url, entrant_of, file_has_name
from arena.web.live import site_of
from arena.web.teams.bot_tests import BotTest
from arena.web.teams.forms import FormError, checked_fields, render_form
from arena.web.teams.join import own_address
from arena.web.teams.state import current_registration, team_state

_FAULTS_ON_THE_PAGE = 5

routes = Blueprint("team", __name__, url_prefix="/team/<link>")


@routes.get("")
def page(link: str) -> ResponseReturnValue:
    return _page(link, {})


@routes.post("")
def act(link: str) -> ResponseReturnValue:
    """Every form posts here, so the address bar always holds the link to keep."""
    _team(link)
    name = request.form.get("do", "")
    if name not in _ACTIONS:
        abort(400, "This form asks for nothing that the page can do.")
    try:
        _ACTIONS[name](link)
    except FormError as error:
        return _page(link, error.problems), error.status
    if name in ("test", "stop"):
        return redirect(url_for(".page", link=link, _anchor="test"), 303)
    current_registration(reread=True)
    return redirect(url_for(".page", link=link, done=name), 303)


@routes.get("/test")
def test_progress(link: str) -> ResponseReturnValue:
    """The part of the page that teams.js polls for."""
    return _render("teams/test.html", link=link, **_test_values(_team(link)))


@routes.get("/practice")
def practice(link: str) -> ResponseReturnValue:
    test = team_state().checks.latest(_team(link).name)
    if test is None or test.practice is None:
        abort(404, "There is no practice game to show. Test your bot to play one.")
    return replay_page(
        site_of(current_registration()[0]),
        test.practice.game,
        test.practice.rules,
        root=f"{request.script_root}/",
        notice="A practice game. It does not count, and only your team can see it.",
        back=("Your team", url_for(".page", link=link, _anchor="test")),
    )


@routes.get("/faults")
def faults(link: str) -> ResponseReturnValue:
    team, (tournament, _) = _team(link), current_registration()
    found = own_faults(team, tournament)
    return _render("teams/all_faults.html", link=link, team=team, faults=found)


def _render(template: str, /, **values: object) -> str:
    return render_form(template, exchange_texts=_exchange_texts, **values)


def _page(link: str, problems: dict[str, str]) -> str:
    team, (tournament, registration) = _team(link), current_registration()
    found = own_faults(team, tournament)
    return _render(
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
    test = team_state().checks.latest(team.name)
    # Read first, or a test that ends just now could show as finished without its last result.
    running = test is not None and not test.finished.is_set()
    game = test.practice if test else None
    return {
        "team": team,
        "test": test,
        "running": running,
        "practice": game,
        "practice_faults": game and [ShownFault(each, game.rules.name) for each in game.evidence],
        "place": test and team_state().checks.place_in_queue(test),
        "other_url": test is not None and test.bot.url != team.url,
        "playing": is_locked(current_registration()[0].store_path),
    }


def _team(link: str) -> Team:
    with reading_teams(current_registration()[1].teams_path) as teams:
        return _team_with_link(teams, link)


@contextmanager
def _editing(link: str) -> Iterator[tuple[TeamsFile, Team]]:
    with editing_teams(current_registration()[1].teams_path) as teams:
        yield teams, _team_with_link(teams, link)


def _team_with_link(teams: TeamsFile, link: str) -> Team:
    return teams.with_link(link) or abort(
        404, "This is no team's link, or is one no longer. The organiser can give you a new one."
    )


def _change_url(link: str) -> None:
    networks = current_registration()[1].allow_networks
    url = checked_fields(url=lambda url: check_team_url(url, networks))["url"]
    with _editing(link) as (teams, team):
        teams.set_url(team, url)
    if url != team.url:
        team_state().checks.stop(team.name, "You changed the URL, so the test stopped.")


def _withdraw(link: str) -> None:
    with _editing(link) as (teams, team):
        teams.set_state(team, "withdrawn")


def _return(link: str) -> None:
    tournament, _ = current_registration(reread=True)
    with _editing(link) as (teams, team):
        if not teams.is_open():
            raise FormError({"": "Registration is closed. Ask the organiser to restore you."}, 403)
        if file_has_name(team.name, tournament):
            raise FormError({"": "The organiser has given your name to a bot. Ask them."}, 409)
        teams.set_state(team, "entered")


def _test(link: str) -> None:
    team, (tournament, _) = _team(link), current_registration()
    if is_locked(tournament.store_path):
        raise FormError({"": "The tournament is playing. Test your bot when it is over."}, 409)
    team_state().checks.submit(BotTest(entrant_of(team, tournament), tournament))


def _stop(link: str) -> None:
    team_state().checks.stop(_team(link).name, "You stopped the test.")


_ACTIONS: dict[str, Callable[[str], None]] = {
    "url": _change_url,
    "withdraw": _withdraw,
    "return": _return,
    "test": _test,
    "stop": _stop,
}


@dataclass(frozen=True)
class ShownFault:
    """A fault with its request and reply, which only the team may see."""

    evidence: Evidence
    variant: str
    game: str | None = None  # its id, if the site can replay it

    @property
    def request(self) -> str:
        return self.evidence.request.decode()

    @property
    def reply(self) -> str:
        return self.evidence.reply.decode(errors="replace")


def own_faults(team: Team, tournament: Tournament) -> list[ShownFault]:
    """Newest first."""
    # The organiser may have given a withdrawn team's name to another bot.
    if file_has_name(team.name, tournament):
        return []
    with read_store(tournament.store_path) as store:
        stored = list(store.faults(team.name))
    return [ShownFault(each.evidence, each.variant, each.game) for each in reversed(stored)]


def _exchange_texts(request: str | None, reply: str | None, url: str) -> dict[str, str]:
    """The texts to show of one request and its reply, by title."""
    resend = request and resend_command(request.encode(), url, "BOT_TOKEN")
    texts = {
        "The start of your reply": reply,
        "The request": request,
        "To send it again, with BOT_TOKEN set": resend,
    }
    return {title: printable_lines(text) for title, text in texts.items() if text}
