"""Checks the games' luck: its form in each, and its figures in a random sample, or in all."""

import random

from arena.analysis import VERSION
from arena.analysis.luck import luck_by_seat
from arena.formats.plan import Plan
from arena.publishing.folder import LoggedGame
from arena.publishing.verify.reading import Mismatch, in_game
from arena.standings.model import Analysis
from arena.text import counted

SAMPLE_GAMES = 200
_MOST_LUCK = 1000


class LuckCheck:
    """Checks a folder's luck. Where luck decides the ranks, all of it must be recomputed."""

    def __init__(self, plan: Plan, analysis: Analysis | None, *, every: bool) -> None:
        """With `every`, recompute each game's luck even where a sample would do."""
        decides_ranks = plan.ranking == "skill" and plan.format_name != "knockout"
        self.games = 0  # that have their luck
        self._plan, self._analysis, self._every = plan, analysis, every or decides_ranks
        self._is_ours = analysis is not None and analysis.evaluator == VERSION
        if analysis is not None and not self._is_ours and self._every:
            need = "its ranks go by skill" if decides_ranks else "--all asks for all of it"
            raise Mismatch(
                f"its luck cannot be checked, and {need}: the luck is from evaluator "
                f"{analysis.evaluator}, and this skipbo-arena has evaluator {VERSION}. "
                "Verify it with the release that published it."
            )
        self._sample: list[tuple[int, LoggedGame]] = []

    @property
    def is_slow(self) -> bool:
        """Whether it recomputes more games than a sample has."""
        return self._every and self._analysis is not None and self._analysis.games > SAMPLE_GAMES

    def add(self, line: int, game: LoggedGame) -> None:
        """Its moves must have been checked."""
        if game.luck is None:
            if self._analysis and line <= self._analysis.games:
                raise Mismatch("it lacks its luck, which the standings count")
            return
        if self._analysis is None:
            raise Mismatch("it has luck, and the standings name no evaluator")
        is_whole = len(game.luck) == len(game.seats) and max(map(abs, game.luck)) < _MOST_LUCK
        if not is_whole or abs(sum(game.luck)) > 1e-6:
            raise Mismatch("its luck is not a figure for each seat, with a sum of 0")
        self.games += 1
        if not self._is_ours:
            return
        if self._every:
            self._recompute(game)
        elif len(self._sample) < SAMPLE_GAMES:
            self._sample.append((line, game))
        # The draw has no seed, so that a forger cannot know which games it will spare.
        elif (place := random.randrange(self.games)) < SAMPLE_GAMES:
            self._sample[place] = line, game

    def check_sample(self) -> None:
        for line, game in self._sample:
            try:
                self._recompute(game)
            except Mismatch as error:
                raise in_game(line, game, error) from None

    def _recompute(self, game: LoggedGame) -> None:
        rules = self._plan.variants[game.variant].rules
        true = luck_by_seat(rules, bytes.fromhex(game.key), game.moves, game.absent)
        if game.luck != true:
            raise Mismatch(f"its luck is {list(game.luck or ())}, but its cards give {list(true)}")

    def in_words(self) -> str:
        if self._analysis is None:
            return ""
        games = counted(self.games, "game")
        if not self._is_ours:
            return (
                f"Luck is NOT checked: it is from evaluator {self._analysis.evaluator}, and this "
                f"skipbo-arena has evaluator {VERSION}. "
                "So skill is not checked, and it decides no rank."
            )
        if self._every or self.games <= SAMPLE_GAMES:
            each = f"each game that has it ({self.games:,})"
            return f"Recomputed the luck of {each}, with evaluator {VERSION}."
        return (
            f"Recomputed the luck of a random {SAMPLE_GAMES} of {games}, with evaluator {VERSION}. "
            "--all recomputes the rest too."
        )
