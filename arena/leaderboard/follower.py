"""Keeps standings abreast of a growing store, reading each game only once."""

from collections.abc import Iterator

from arena.leaderboard.model import Leaderboard
from arena.leaderboard.tally import Tally
from arena.tournament.plan import Plan
from arena.tournament.played import Void
from arena.tournament.store import Store, StoredGame


def _basis_of(store: Store) -> tuple[str, int]:
    return store.setting("identity"), store.void_count()


class Follower:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tally = Tally(plan)
        self._serial = 0
        self._basis: tuple[str, int] | None = None
        self._voids: list[Void] = []

    def can_follow(self, store: Store) -> bool:
        """False once games were voided or the store was replaced: then start a new follower."""
        return self._basis in (None, _basis_of(store)) and store.last_serial() >= self._serial

    def new_games(self, store: Store) -> Iterator[StoredGame]:
        """Tallies the planned games that were stored since the last call, and yields each."""
        if self._basis is None:
            self._basis, self._voids = _basis_of(store), store.voids()
        for stored in store.games(after=self._serial):
            self._serial, game = stored.serial, stored.game
            if self.plan.includes(game.variant, game.seats, game.number):
                self.tally.add(game, stored.latency)
                yield stored

    def leaderboard(self, store: Store) -> Leaderboard:
        """The standings with every game in `store`."""
        for _ in self.new_games(store):
            pass
        overall, variants = self.tally.standings()
        plan, versions = self.plan, store.versions()
        return Leaderboard(
            name=plan.name,
            finished=0 < plan.games_planned == self.tally.games,
            games_played=self.tally.games,
            games_planned=plan.games_planned,
            seeds=store.seeds(),
            overall=overall,
            variants=variants,
            voids=self._voids,
            versions={bot: versions[bot] for bot in plan.bots if bot in versions},
        )
