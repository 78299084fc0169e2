"""Writes the pages into the published folder, within a fixed size."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from arena.files import explaining_write_errors, write_atomically
from arena.formats.round_robin import Plan
from arena.site import rendering
from arena.site.pages import MOST_BOT_ROWS, MOST_ROWS, Pages
from arena.site.rendering import ASSET_FOLDER, PAGE_FOLDERS, Site
from arena.site.replay import replay_page
from arena.site.totals import PageTotals, Summary
from arena.standings.model import Leaderboard
from arena.standings.tally import Tally
from arena.storage.results import StoredGame

# The bytes that each kind of page may take in all. With the assets they stay under 20 MB.
_BOTS_ROOM = 8_000_000
_REPLAYS_ROOM = 7_800_000
_VARIANTS_ROOM = 2_000_000
_HOME_ROOM = 1_400_000
_LIST_ROOM = 300_000  # for each of the list of replays and the fair play page

_BYTES_PER_BOT_ROW = 1000  # a first guess, over all the lists of a bot's page


class StaticSite:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan = plan
        self._site = Site(plan.name)
        self._folder = SiteFolder(folder)
        self._results = PageTotals()
        self._selection = _ReplayChoice(plan, _REPLAYS_ROOM)
        self._limits: dict[str, int] = {}
        self._written: Leaderboard | None = None

    def add(self, stored: StoredGame) -> None:
        """Takes note of one more game, and writes its replay if that is among the chosen."""
        game = stored.game
        summary = self._results.add(game)
        if self._selection.wants(summary, game.moves):
            rules = self._plan.variants[game.variant].rules
            page = replay_page(self._site, game, rules, link_bots=True).encode()
            if self._selection.admit(summary, len(page)):
                self._folder.put(rendering.game_address(game.game), page)

    def write(self, board: Leaderboard, tally: Tally) -> None:
        if board == self._written:
            return
        if self._written is None:
            for asset in ASSET_FOLDER.glob("[!.]*"):
                self._folder.put(f"{rendering.ASSETS}/{asset.name}", asset.read_bytes())
        self._write_pages(Pages(self._site, board, tally, self._results, self._selection.by_bot))
        if self._written is None:
            self._folder.remove_stale_pages()
        self._written = board

    def _write_pages(self, pages: Pages) -> None:
        for bot in self._plan.bots:
            room = _BOTS_ROOM // len(self._plan.bots)
            rows = min(MOST_BOT_ROWS, room // _BYTES_PER_BOT_ROW)
            self._fit(rendering.bot_address(bot), partial(pages.bot, bot), room, rows)
        for variant, address in pages.variant_addresses.items():
            if address != rendering.HOME:
                room = _VARIANTS_ROOM // len(pages.variant_addresses)
                self._fit(address, partial(pages.variant, variant), room)
        games = self._selection.games
        self._fit(rendering.REPLAYS, lambda limit: pages.replay_list(games[:limit]), _LIST_ROOM)
        self._fit(rendering.FAIR_PLAY, pages.fair_play, _LIST_ROOM)
        self._fit(rendering.HOME, pages.home, _HOME_ROOM)

    def _fit(
        self, address: str, page: Callable[[int], str], room: int, limit: int = MOST_ROWS
    ) -> None:
        """Shortens a page's lists until it fits, and starts from there the next time."""
        limit = self._limits.get(address, limit)
        while len(content := page(limit).encode()) > room and limit:
            limit = limit * room // len(content) * 9 // 10
        self._limits[address] = limit
        self._folder.put(address, content)


_EXTRAS = 150  # beyond one game for each bot
_MOST_OF_A_KIND = 3
_PAGE_BYTES, _BYTES_PER_CHARACTER = 4000, 6  # a replay's likely size, from its moves' notation


class _ReplayChoice:
    """A choice is final, so a replay is written once, and its address keeps working.

    Every bot gets a game first. A third of the room is for more: each bot's first wins and
    losses in each variant, and its first games with a fault.
    """

    def __init__(self, plan: Plan, room: int) -> None:
        self.games: list[Summary] = []
        self.by_bot: dict[str, list[Summary]] = defaultdict(list)
        self._uncovered = set(plan.bots)
        self._room = self._whole_room = room
        self._kinds: Counter[tuple[str, ...]] = Counter()
        self._extras = 0
        sections = max(1, len(plan.bots) * len(plan.variants))
        self._of_a_kind = max(1, min(_MOST_OF_A_KIND, _EXTRAS // sections))

    def wants(self, game: Summary, moves: str) -> bool:
        size = _PAGE_BYTES + _BYTES_PER_CHARACTER * len(moves)
        left = self._room - size
        if newcomers := len(self._uncovered.intersection(game.seats)):
            # One endless game must not take the room of many bots.
            fair = self._room * newcomers / len(self._uncovered)
            return left > 0 and (size <= 2 * fair or left > self._whole_room * 2 / 3)
        return (
            self._extras < _EXTRAS
            and left > max(self._whole_room * 2 / 3, size * len(self._uncovered) / 2)
            and any(self._kinds[kind] < self._of_a_kind for kind in _kinds_of(game))
        )

    def admit(self, game: Summary, size: int) -> bool:
        """Takes a wanted game, unless its page turned out too large."""
        if size > self._room:
            self._room = 0  # or more pages would be made only to be thrown away
            return False
        self._room -= size
        self._extras += self._uncovered.isdisjoint(game.seats)
        self._uncovered.difference_update(game.seats)
        self._kinds.update(_kinds_of(game))
        self.games.append(game)
        for bot in game.seats:
            self.by_bot[bot].append(game)
        return True


def _kinds_of(game: Summary) -> list[tuple[str, ...]]:
    kinds: list[tuple[str, ...]] = [(bot, game.variant, game.result_of(bot)) for bot in game.seats]
    return kinds + [(bot, "fault") for bot in game.seats if game.faults]


_HEAD_BYTES = 512


class SiteFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests: dict[str, bytes] = {}

    def put(self, address: str, content: bytes) -> None:
        """Writes a file, unless it is already so."""
        digest, path = hashlib.sha256(content).digest(), self._path / address
        if address in self._digests:
            unchanged = self._digests[address] == digest
        else:
            unchanged = _start_of(path, len(content) + 1) == content
        if not unchanged:
            write_atomically(path, content)
        self._digests[address] = digest

    def remove_stale_pages(self) -> None:
        """Removes the pages of earlier runs that were not put again.

        Each page names its own address in its head, so not even a copy of one is taken for ours.
        """
        for folder in PAGE_FOLDERS:
            for path in list((self._path / folder).glob("*.html")):
                address = f"{folder}/{path.name}"
                mark = f'content="skipbo-arena {address}"'.encode(errors="replace")
                if address not in self._digests and mark in _start_of(path, _HEAD_BYTES):
                    with explaining_write_errors(path):
                        path.unlink(missing_ok=True)


def _start_of(path: Path, size: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(size)
    return b""
