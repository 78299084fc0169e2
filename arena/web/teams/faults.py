"""A team's own faults, in full."""

from dataclasses import dataclass

from arena.bots.http.endpoint import resend_command
from arena.config.model import Tournament
from arena.referee.record import Evidence
from arena.storage.results import read_store
from arena.storage.teams import Team
from arena.text import printable_lines
from arena.tournament.registration import file_has_name


@dataclass(frozen=True)
class ShownFault:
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


def exhibits(request: str | None, reply: str | None, url: str) -> dict[str, str]:
    """What there is to show of one exchange, by title."""
    resend = request and resend_command(request.encode(), url, "BOT_TOKEN")
    texts = {
        "The start of your reply": reply,
        "The request": request,
        "To send it again, with BOT_TOKEN set": resend,
    }
    return {title: printable_lines(text) for title, text in texts.items() if text}
