"""This module chooses which games get a replay in the published folder, and which a review.

The replays must fit into a fixed number of bytes. A review adds the chances to win and the mistakes
to a replay, and is slow to work out, so only a sample of the replays gets one. The *review file*,
which lies beside the round's store, caches reviews in named parts.
"""

import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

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

_PAGE_BYTES, _BYTES_PER_CHARACTER = 4000, 3  # to estimate a replay's size from its moves' notation
_LEAST_PAGE_BYTES = 2500  # no replay is smaller than this plus its moves' notation
_GAMES_WITH_FAULTS = 10  # how many such games per bot still get a replay when room is short
# The share of the byte budget that must stay free for a game to get a replay. The three values are
# for any game, for a bot's first win, first loss and so on in a variant, and for a game with a
# fault.
_FREE_FOR_ANY, _FREE_FOR_FIRST_OF_A_KIND, _FREE_FOR_FAULT = 0.2, 0.12, 0.04
# On a ladder, how many of a version's first games are kept as candidates: for a bot's current
# version, and for an earlier one, which the team may go back to.
_GAMES_OF_CURRENT_VERSION, _GAMES_OF_EARLIER_VERSION = 10, 2
_PAGE_SIZE = "page size"  # the part in the review file that marks a game as in the sample

# A function that writes a game's replay and returns its size, or None if the size would exceed the
# second argument.
WriteReplay = Callable[[PlayedGame, int], int | None]


class ReplayPicker(ABC):
    """A policy that decides which games have a replay, and calls `write` for those games."""

    def __init__(self, budget: int, write: WriteReplay) -> None:
        self.games: list[GameSummary] = []  # in the order of the list of replays
        self.by_bot: dict[str, list[GameSummary]] = defaultdict(list)  # the oldest first
        self._budget, self._write = budget, write

    @abstractmethod
    def add(self, game: PlayedGame, summary: GameSummary, *, reviewed: bool) -> None:
        """Consider giving a replay to the next game that counts in the standings."""

    @abstractmethod
    def add_review(self, game: PlayedGame) -> int | None:
        """Rewrite a picked replay with its review. Return its size, or None if it has no room."""

    @abstractmethod
    def update(self, bots: Collection[str], versions: Mapping[str, str]) -> None:
        """Bring the picks up to date for these bots and, on a ladder, their current versions."""


class PermanentPicker(ReplayPicker):
    """A picker that never drops a replay, so that links to it keep working.

    Every game gets a replay until room is short. The rest of the room goes to each bot's first win,
    loss and so on in each variant, then to games in which a bot made a fault, and last to bots that
    have no replay.
    """

    def __init__(self, budget: int, write: WriteReplay, bots: Iterable[str]) -> None:
        super().__init__(budget, write)
        self._bytes_left = budget
        self._sizes: dict[str, int] = {}  # of the picked and the reserved replays
        self._without_replay = set(bots)
        self._kinds: set[tuple[str, str, str]] = set()
        self._with_faults: Counter[str] = Counter()

    def reserve(self, game_id: str, size: int) -> None:
        """Set room aside for a replay that an earlier run picked."""
        if game_id not in self._sizes and size <= self._bytes_left:
            self._sizes[game_id] = size
            self._bytes_left -= size

    def add(self, game: PlayedGame, summary: GameSummary, *, reviewed: bool) -> None:
        if game.game in self._sizes:
            self._write_within(game, sys.maxsize)
        elif not self._wants(summary, game.moves):
            return
        elif self._write_within(game, self._bytes_left) is None:
            self._bytes_left = 0  # otherwise more pages would be made only to be thrown away
            return
        self._without_replay.difference_update(game.seats)
        self._kinds.update(_kinds_of(summary))
        self._with_faults.update(_at_fault(summary))
        self.games.append(summary)
        for bot in summary.seats:
            self.by_bot[bot].append(summary)

    def add_review(self, game: PlayedGame) -> int | None:
        return self._write_within(game, self._bytes_left + self._sizes[game.game])

    def update(self, bots: Collection[str], versions: Mapping[str, str]) -> None:
        self._without_replay = {bot for bot in bots if not self.by_bot.get(bot)}

    def _write_within(self, game: PlayedGame, room: int) -> int | None:
        if (size := self._write(game, room)) is not None:
            self._bytes_left -= size - self._sizes.get(game.game, 0)
            self._sizes[game.game] = size
        return size

    def _wants(self, game: GameSummary, moves: str) -> bool:
        size = _PAGE_BYTES + _BYTES_PER_CHARACTER * len(moves)
        left = self._bytes_left - size
        if new_bots := len(self._without_replay.intersection(game.seats)):
            # One very long game must not use up the share of many bots.
            fair = self._bytes_left * new_bots / len(self._without_replay)
            return left > 0 and (size <= 2 * fair or left > self._budget * _FREE_FOR_ANY)
        if any(self._with_faults[bot] < _GAMES_WITH_FAULTS for bot in _at_fault(game)):
            free = _FREE_FOR_FAULT
        elif self._kinds.issuperset(_kinds_of(game)):
            free = _FREE_FOR_ANY
        else:
            free = _FREE_FOR_FIRST_OF_A_KIND
        return left > max(self._budget * free, size * len(self._without_replay) / 2)


def _kinds_of(game: GameSummary) -> list[tuple[str, str, str]]:
    return [(bot, game.variant, game.result_of(bot)) for bot in game.seats]


def _at_fault(game: GameSummary) -> set[str]:
    return {game.seats[fault.seat] for fault in game.faults}


class _Candidate(NamedTuple):
    """A ladder's game that may get a replay."""

    number: int  # in the order in which the games were added
    game: PlayedGame
    summary: GameSummary


class LadderPicker(ReplayPicker):
    """A picker that chooses afresh at each update, because a ladder's games never stop coming.

    The room goes first to the first game of each bot's current version. Up to half of the budget
    then goes to reviewed games. Next come the current versions' other early games and their games
    with faults, and the latest games get the rest. Only `update` writes replays, so reading a long
    history renders no replay that would be dropped.
    """

    def __init__(self, budget: int, write: WriteReplay) -> None:
        super().__init__(budget, write)
        self._count = 0
        self._latest: deque[_Candidate] = deque()  # at least as many games as could fit
        self._least_bytes_of_latest = 0
        self._reviewed: list[_Candidate] = []
        self._first_games: dict[tuple[str, str], list[_Candidate]] = defaultdict(list)
        self._last_version: dict[str, str] = {}  # the version with which each bot last played
        self._picked: dict[str, _Candidate] = {}

    def add(self, game: PlayedGame, summary: GameSummary, *, reviewed: bool) -> None:
        self._count += 1
        candidate = _Candidate(self._count, game, summary)
        if reviewed:
            self._reviewed.append(candidate)
        self._latest.append(candidate)
        self._least_bytes_of_latest += _least_size(game)
        while self._least_bytes_of_latest > self._budget:
            self._least_bytes_of_latest -= _least_size(self._latest.popleft().game)
        for bot, version in zip(summary.seats, summary.versions, strict=True):
            if (earlier := self._last_version.get(bot, version)) != version:
                del self._first_games[bot, earlier][_GAMES_OF_EARLIER_VERSION:]
            self._last_version[bot] = version
            for_faults = _GAMES_WITH_FAULTS if summary.faults_of(bot) else 0
            if len(self._first_games[bot, version]) < _GAMES_OF_CURRENT_VERSION + for_faults:
                self._first_games[bot, version].append(candidate)

    def add_review(self, game: PlayedGame) -> int | None:
        # The next update makes the room, by dropping the oldest replays.
        if (size := self._write(game, self._budget // 2)) is not None:
            self._reviewed.append(self._picked[game.game])
        return size

    def update(self, bots: Collection[str], versions: Mapping[str, str]) -> None:
        current = self._last_version | dict(versions)
        queues = [self._first_games.get((bot, current.get(bot, "")), []) for bot in bots]
        firsts = [queue[0] for queue in queues if queue]
        self._picked, left = {}, self._budget
        # The shortest go first, so that one very long game cannot use up the share of many bots.
        left -= self._pick(sorted(firsts, key=lambda each: len(each.game.moves)), left)
        left -= self._pick(sorted(self._reviewed, reverse=True), min(left, self._budget // 2))
        left -= self._pick((each for row in zip_longest(*queues) for each in row if each), left)
        self._pick(reversed(self._latest), left)
        self.games = [each.summary for each in sorted(self._picked.values(), reverse=True)]
        self.by_bot = defaultdict(list)
        for summary in reversed(self.games):
            for bot in summary.seats:
                self.by_bot[bot].append(summary)

    def _pick(self, candidates: Iterable[_Candidate], room: int) -> int:
        """Pick `candidates` up to the first that does not fit, and return the bytes they take."""
        used = 0
        for each in candidates:
            if each.game.game not in self._picked:
                if (size := self._write(each.game, room - used)) is None:
                    break
                self._picked[each.game.game] = each
                used += size
        return used


def _least_size(game: PlayedGame) -> int:
    return _LEAST_PAGE_BYTES + len(game.moves)


class ReviewedSample:
    """The games whose published replays show a review.

    The sample is recorded in the store's review file, and either that file or the published folder
    is enough to restore the sample. Games that only the live site has reviewed are not in the
    sample, so visitors cannot fill the published folder.
    """

    def __init__(self, store: Store, in_folder: Mapping[str, int]) -> None:
        """Restore the sample.

        `in_folder` has the size of each reviewed replay in the published folder, by game id.
        """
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
        """Choose games from `replays`, and add to the sample those that it lacks.

        The chosen games have at most `moves` moves in all.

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
        """Return the bot's habits (its mistakes by kind) in the sampled games among `replays`.

        Return None if no sample has been chosen yet.
        """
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
    """Yield a game of each bot in turn, with up to `moves_left` moves in all.

    Each bot's games are taken in order of id. Ids are hashes, so that order is fair and repeatable.
    """
    from arena.engine.evaluator import unsupported_reason

    queues = [sorted(game.game for game in replays[bot]) for bot in sorted(replays)]
    for game_id in dict.fromkeys(each for row in zip_longest(*queues) for each in row if each):
        game = store.game(game_id).game
        rules, moves = store.played_rules(game.variant), len(game.moves.split())
        if rules and not unsupported_reason(rules) and 0 < moves <= moves_left:
            moves_left -= moves
            yield game, rules
