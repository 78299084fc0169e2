"""Lends a bot, or the launched bots' cores, to work that would disturb a game. Pure.

What is lent starts no new game, and the borrower waits for those in play. So no test or build
ever runs on a clock that it could harm. Games and loans take turns, and neither starves the other.
"""

from collections.abc import Mapping

_TURN_S = 30.0  # for so long, more borrowers may join the first


class Loans:
    def __init__(self) -> None:
        self.admitted: dict[int, str] = {}  # what each loan is of, by its number
        self._since: dict[str, float] = {}
        self._games_until: dict[str, float] = {}

    def follow(self, wanted: Mapping[int, str], now: float, *, is_playing: bool) -> list[str]:
        """Takes the loans that are held or waited for. Returns what has come back."""
        self.admitted = {loan: what for loan, what in self.admitted.items() if loan in wanted}
        back = [what for what in self._since if what not in self.admitted.values()]
        for what in back:
            self._games_until[what] = now + min(now - self._since.pop(what), 2 * _TURN_S)
        if not is_playing:
            self._since, self._games_until = dict.fromkeys(self._since, now), {}
        for loan, what in wanted.items():
            is_free = now >= self._games_until.get(what, now)
            if is_free and now < self._since.setdefault(what, now) + _TURN_S:
                self.admitted[loan] = what
        return back
