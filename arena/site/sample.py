"""The sample of a published folder's replays that show a review, and the habits found in it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING

from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.site.totals import GameSummary
from arena.storage.analysis import ReviewFile
from arena.storage.results import Store
from arena.system.errors import ArenaError

# The analysis is slow to import and often not needed, so each function imports what it uses.
if TYPE_CHECKING:
    from arena.site.habits import Habits
    from arena.site.review import Reviewer

_PAGE_SIZE = "page size"  # the part in the review file that marks a game as in the sample


class ReviewedSample:
    """The games whose published replays show a review.

    The sample is recorded in the store's review file, and either that file or the folder is enough
    to restore it. Games that only the live site has reviewed are not in it, so visitors cannot
    fill the folder.
    """

    def __init__(self, store: Store, in_folder: Mapping[str, int]) -> None:
        """`in_folder` has the size of each replay in the folder that shows a review, by game."""
        self.page_sizes: dict[str, int] = {}  # by game
        self._games: dict[str, tuple[PlayedGame, Rules]] = {}
        self._file = ReviewFile(store.path)
        for game_id in dict.fromkeys([*self._file.games_with(_PAGE_SIZE), *in_folder]):
            with suppress(ArenaError):  # the store has no such game
                self._restore(store, store.game(game_id).game, in_folder.get(game_id))
        self._is_drawn = bool(self._games)

    def _restore(self, store: Store, game: PlayedGame, size_in_folder: int | None) -> None:
        if (rules := store.played_rules(game.variant)) is None:
            return
        recorded = self._file.get(game, rules, _PAGE_SIZE, int)
        if size := size_in_folder or recorded:
            self._games[game.game], self.page_sizes[game.game] = (game, rules), size
            if size != recorded:
                self._file.add(game, rules, _PAGE_SIZE, size)

    def __contains__(self, game_id: object) -> bool:
        return game_id in self._games

    @cached_property
    def reviewer(self) -> "Reviewer":
        from arena.site.review import Reviewer

        return Reviewer(self._file)

    def draw(
        self,
        store: Store,
        replays: Mapping[str, Sequence[GameSummary]],
        moves: int,
        rewrite: Callable[[PlayedGame], int | None],
    ) -> None:
        """Draw games of up to `moves` moves from the bots' `replays`, and add the new ones.

        `rewrite` writes a game's replay with its review. It returns the page's size, or None if
        there is no room, which ends the draw.
        """
        self._is_drawn = True
        for game, rules in _draw(store, replays, moves):
            if game.game in self._games:
                continue
            self._games[game.game] = game, rules
            if (size := rewrite(game)) is None:
                del self._games[game.game]
                break
            self.page_sizes[game.game] = size
            self._file.add(game, rules, _PAGE_SIZE, size)

    def habits(self, bot: str, replays: Sequence[GameSummary]) -> "Habits | None":
        """Return the bot's habits in the sample's share of `replays`, or None before any draw."""
        if not self._is_drawn:
            return None
        from arena.site.habits import habits_of

        games = {each.game: self._games[each.game] for each in replays if each.game in self}
        return habits_of(
            [
                self.reviewer.mistakes(game, rules, seat)
                for game, rules in games.values()
                for seat, name in enumerate(game.seats)
                if name == bot and seat not in game.absent
            ]
        )


def _draw(
    store: Store, replays: Mapping[str, Sequence[GameSummary]], moves_left: int
) -> Iterator[tuple[PlayedGame, Rules]]:
    """Yield a game of each bot in turn. Ids are hashes, so their order is fair and repeatable."""
    from arena.engine.evaluator import unsupported_reason

    queues = [sorted(game.game for game in replays[bot]) for bot in sorted(replays)]
    for game_id in dict.fromkeys(each for row in zip_longest(*queues) for each in row if each):
        game = store.game(game_id).game
        rules, moves = store.played_rules(game.variant), len(game.moves.split())
        if rules and not unsupported_reason(rules) and 0 < moves <= moves_left:
            moves_left -= moves
            yield game, rules
