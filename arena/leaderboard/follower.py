"""Keeps standings abreast of a growing store, reading each game only once."""

from collections.abc import Iterator

from arena.leaderboard.model import Leaderboard
from arena.leaderboard.tally import Tally
from arena.tournament.plan import Plan
from arena.tournament.store import Store, StoredGame


class Follower:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tally = Tally(plan)
        self._serial = 0
        self._last_game: str | None = None
        self._voids = 0

    def can_follow(self, store: Store) -> bool:
        """False once games were voided or the store was replaced: then start a new follower."""
        if self._last_game is None:
            return True
        last = next(store.games(after=self._serial - 1), None)
        return bool(last and last.game.game == self._last_game) and (
            store.void_count() == self._voids
        )

    def new_games(self, store: Store) -> Iterator[StoredGame]:
        """Tallies the planned games that were stored since the last call, and yields each."""
        self._voids = store.void_count()
        for stored in store.games(after=self._serial):
            game = stored.game
            self._serial, self._last_game = stored.serial, game.game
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
            voids=store.voids(),
            versions={bot: versions[bot] for bot in plan.bots if bot in versions},
        )
