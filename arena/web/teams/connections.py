"""The site's side of connected bots: who is connected, and what each is told of its games."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from arena.bots.entrant import Hosted
from arena.bots.relay import wire
from arena.bots.relay.process import Notify, RelayProcess
from arena.config.model import Tournament
from arena.referee.record import PlayedGame
from arena.storage.results import Store, read_store
from arena.storage.teams import Team, TeamsFile, reading_teams
from arena.tournament.registration import access_file, entrant_of, file_has_name
from arena.web.live import LogOnce

_FOLLOW_S = 1.0
DEAD_LINK = wire.End(
    "dead_link",
    "this is no team's link, or is one no longer. The organiser can give you a new one, or "
    "restore your team if it was removed. Then connect again.",
)
_OTHER_BOT = wire.End(
    "other_bot", "Your team has chosen another bot on its page, so this one ends."
)


@dataclass(frozen=True)
class Caller:
    """A team's latest client."""

    team: Team
    link: str = field(repr=False)
    client: str
    address: str
    since: datetime = field(default_factory=lambda: datetime.now(UTC))


def plays_connected(team: Team, tournament: Tournament) -> bool:
    entrant = entrant_of(team, tournament)
    return isinstance(entrant, Hosted) and entrant.relayed is not None


class Connections:
    """The relay starts with the first client. Hold `lock` from choosing a client to `adopt`."""

    def __init__(self, is_playing: Callable[[Tournament], bool]) -> None:
        self.lock, self._is_playing = threading.Lock(), is_playing
        self._relay: RelayProcess | None = None
        self._callers: dict[int, Caller] = {}
        self._told_up_to: dict[Path, int] = {}  # the serial of a game, by store

    def why_ended(
        self, teams: TeamsFile, tournament: Tournament, link: str, client: str
    ) -> wire.End | None:
        """A client may go on only while it is the one that its team chose last."""
        if (team := teams.with_link(link)) is None:
            return DEAD_LINK
        # Games that are in play keep the bots that they began with.
        if not plays_connected(team, tournament) and not self._is_playing(tournament):
            return _OTHER_BOT
        return None if teams.client(team) == client else wire.REPLACED

    def connected(self, team: Team) -> Caller | None:
        is_connected = self._relay is not None and team.number in self._relay.connected
        return self._callers.get(team.number) if is_connected else None

    def start(self, current: Callable[[], Tournament]) -> None:
        """Makes sure that a relay runs, and for the teams file that is now in use."""
        is_first, tournament = self._relay is None, current()
        if self._relay is not None:
            if self._relay.is_running and self._relay.access_file == access_file(tournament):
                return
            self._relay.close()
        else:
            with read_store(tournament.store_path) as store:
                self._told_up_to[store.path] = store.last_serial()
        self._relay = RelayProcess(access_file(tournament))
        if is_first:
            threading.Thread(target=self._follow, args=[current], daemon=True).start()

    def adopt(self, caller: Caller, sock: socket.socket, acceptance: bytes) -> None:
        assert self._relay is not None
        self._callers[caller.team.number] = caller
        self._relay.adopt(caller.team.number, caller.client, sock, acceptance)

    def _follow(self, current: Callable[[], Tournament]) -> None:
        errors = LogOnce("Connected teams play on, but hear nothing of their games.")
        while True:
            time.sleep(_FOLLOW_S)
            with errors.catching():
                tournament = current()
                self._end_outdated(tournament)
                with read_store(tournament.store_path) as store:
                    self._tell_news(store, tournament)

    def _end_outdated(self, tournament: Tournament) -> None:
        path = tournament.registration.teams_path if tournament.registration else None
        with self.lock, reading_teams(path) as teams:
            for caller in list(self._callers.values()):
                if end := self.why_ended(teams, tournament, caller.link, caller.client):
                    self._tell(caller, end)
                    del self._callers[caller.team.number]

    def _tell_news(self, store: Store, tournament: Tournament) -> None:
        after = self._told_up_to.get(store.path, 0)
        self._told_up_to[store.path] = store.last_serial()
        if after > store.last_serial():  # `arena run --fresh` began another store
            after = 0
        games = [stored.game for stored in store.games(after)] if self._callers else []
        for caller in list(self._callers.values()):
            # The organiser may have given a withdrawn team's name to another bot.
            if not file_has_name(caller.team.name, tournament):
                since = caller.since.replace(microsecond=0)
                recent = [each for each in games if each.finished_at and each.finished_at >= since]
                for news in _news(caller.team.name, recent, store):
                    with self.lock:
                        self._tell(caller, news)

    def _tell(self, caller: Caller, message: wire.ToClient) -> None:
        assert self._relay is not None
        is_last = isinstance(message, wire.End)
        self._relay.send(Notify(caller.team.number, caller.client, wire.packed(message), is_last))


def _news(name: str, games: list[PlayedGame], store: Store) -> Iterator[wire.ToClient]:
    own = [game for game in games if name in game.seats]
    made_faults = any(game.seats[fault.seat] == name for game in own for fault in game.faults)
    faults = list(store.faults(name)) if made_faults else []
    for game in own:
        rivals = [each for each in game.seats if each != name]
        yield wire.GameReport(
            game.game, game.variant, _result(game, game.seats.index(name)), rivals
        )
        for evidence in (fault.evidence for fault in faults if fault.game == game.game):
            yield wire.FaultReport(game.game, evidence.step, evidence.kind, evidence.detail)


def _result(game: PlayedGame, seat: int) -> str:
    if seat in game.forfeits:
        return "forfeited"
    return "lost" if seat not in game.winners else "won" if len(game.winners) == 1 else "drew"
