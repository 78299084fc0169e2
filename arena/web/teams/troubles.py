"""How a team's bot has fared in the tournament, and whether its last test still says anything."""

from pathlib import Path
from typing import NamedTuple

from arena.bots.entrant import Launched
from arena.config.model import Tournament
from arena.referee.record import Absence, Evidence
from arena.site.pages import Pages
from arena.storage.results import read_store
from arena.storage.teams import Team
from arena.text import counted
from arena.tournament.registration import file_has_name
from arena.web.live import live_site
from arena.web.teams.bot_tests import BotTest


class ShownFault(NamedTuple):
    evidence: Evidence
    variant: str
    game: str | None = None  # its id, if the site can replay it


class Troubles(NamedTuple):
    """Only the team may see these."""

    faults: list[ShownFault]  # newest first
    absence: Absence | None

    @property
    def last_fault(self) -> Evidence | None:
        return self.faults[0].evidence if self.faults else None


def own_troubles(team: Team, tournament: Tournament) -> Troubles:
    # The organiser may have given a withdrawn team's name to another bot.
    if file_has_name(team.name, tournament):
        return Troubles([], None)
    with read_store(tournament.store_path) as store:
        stored, absence = list(store.faults(team.name)), store.absences().get(team.name)
    faults = [ShownFault(each.evidence, each.variant, each.game) for each in reversed(stored)]
    return Troubles(faults, absence)


def record_of(team: Team) -> str:
    """The team's games in a sentence, from the standings that all visitors share."""

    def sentence(pages: Pages) -> str:
        row = next((row for row in pages.board.overall if row.bot == team.name), None)
        if row is None or not row.games:
            is_closing = pages.board.entries and not pages.board.is_open_ladder
            return f"Your bot has no {'closing ' if is_closing else ''}games yet."
        forfeits = f", and forfeited {row.forfeits:,}" if row.forfeits else ""
        player = "your latest version" if pages.board.is_open_ladder else "your bot"
        record = f"Of {counted(row.games, 'game')}, {player} won {row.wins:,}{forfeits}."
        return f"{record} {pages.verdict_on(team.name)}".strip()

    if team.state != "entered":
        return ""
    return live_site().cached(("record", team.name), sentence).body.decode()


def why_outdated(
    test: BotTest, team: Team, tournament: Tournament, troubles: Troubles
) -> str | None:
    uploaded = Path(test.bot.cwd).name if isinstance(test.bot, Launched) else None
    if uploaded != team.upload:
        return "The last test was of your earlier bot."
    if test.url != team.url:
        return "The last test was of your earlier URL."
    if test.bot.token != team.token:
        return "The last test used your earlier token."
    if test.is_of_earlier_bot:
        return "You have connected a bot since the last test."
    then = test.tournament
    if (then.variants, then.limits) != (tournament.variants, tournament.limits):
        return "The organiser has changed the variants or the limits since the last test."
    if test.failed:
        return None
    if troubles.absence and troubles.absence.at > test.started:
        return "Since the last test, your bot has been absent from the tournament."
    if troubles.last_fault not in (None, test.last_fault):
        return "Since the last test, your bot has made faults in the tournament."
    return None
