"""The static site: picks the games that get a replay, and writes the pages within a fixed size."""

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from arena.files import explaining_write_errors, write_atomically
from arena.formats.round_robin import Plan
from arena.site.pages import LIST_BYTES, REPLAYS_BYTES, Page, Pages
from arena.site.rendering import ASSET_FOLDER, ASSETS, PAGE_FOLDERS, REPLAYS, Site, game_address
from arena.site.replay import replay_page
from arena.site.totals import GameSummary, PageTotals
from arena.standings.model import Leaderboard
from arena.standings.tally import Tally
from arena.storage.results import StoredGame

_MAX_EXTRA_REPLAYS = 150  # beyond one game for each bot
_MAX_OF_A_KIND = 3
_PAGE_BYTES, _BYTES_PER_CHARACTER = 4000, 6  # a replay's likely size, from its moves' notation
_HEAD_BYTES = 512  # of a page, which hold its "generator" tag


class StaticSite:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan = plan
        self._site = Site(plan.name)
        self._folder = _SiteFolder(folder)
        self._totals = PageTotals()
        self._picker = _ReplayPicker(plan, REPLAYS_BYTES)
        self._limits: dict[str, int] = {}
        self._written: Leaderboard | None = None

    def add(self, stored: StoredGame) -> None:
        """Counts one more game, and writes its replay if it is picked."""
        game = stored.game
        summary = self._totals.add(game)
        if self._picker.wants(summary, game.moves):
            rules = self._plan.variants[game.variant].rules
            page = replay_page(self._site, game, rules, link_bots=True).encode()
            if self._picker.admit(summary, len(page)):
                self._folder.put(game_address(game.game), page)

    def write(self, board: Leaderboard, tally: Tally) -> None:
        if board == self._written:
            return
        if self._written is None:
            for asset in ASSET_FOLDER.glob("[!.]*"):
                self._folder.put(f"{ASSETS}/{asset.name}", asset.read_bytes())
        pages = Pages(self._site, board, tally, self._totals, self._picker.by_bot)
        games = self._picker.games
        self._write_page(REPLAYS, Page(lambda limit: pages.replay_list(games[:limit]), LIST_BYTES))
        for address, page in pages.by_address.items():
            self._write_page(address, page)
        if self._written is None:
            self._folder.remove_stale_pages()
        self._written = board

    def _write_page(self, address: str, page: Page) -> None:
        """Shortens a page's lists until it fits, and starts from that limit the next time."""
        limit = self._limits.get(address, page.first_limit)
        while len(content := page.render(limit).encode()) > page.max_bytes and limit:
            limit = limit * page.max_bytes // len(content) * 9 // 10
        self._limits[address] = limit
        self._folder.put(address, content)


class _ReplayPicker:
    """Picks the games that get a replay. A pick is final, so that its address keeps working.

    Every bot gets a game first. A third of the budget is for more: each bot's first wins and
    losses in each variant, and its first games with a fault.
    """

    def __init__(self, plan: Plan, budget: int) -> None:
        self.games: list[GameSummary] = []
        self.by_bot: dict[str, list[GameSummary]] = defaultdict(list)
        self._without_replay = set(plan.bots)
        self._bytes_left = self._budget = budget
        self._kinds: Counter[tuple[str, ...]] = Counter()
        self._extras = 0
        sections = max(1, len(plan.bots) * len(plan.variants))
        self._of_a_kind = max(1, min(_MAX_OF_A_KIND, _MAX_EXTRA_REPLAYS // sections))

    def wants(self, game: GameSummary, moves: str) -> bool:
        size = _PAGE_BYTES + _BYTES_PER_CHARACTER * len(moves)
        left = self._bytes_left - size
        if new_bots := len(self._without_replay.intersection(game.seats)):
            # One very long game must not use up the share of many bots.
            fair = self._bytes_left * new_bots / len(self._without_replay)
            return left > 0 and (size <= 2 * fair or left > self._budget * 2 / 3)
        return (
            self._extras < _MAX_EXTRA_REPLAYS
            and left > max(self._budget * 2 / 3, size * len(self._without_replay) / 2)
            and any(self._kinds[kind] < self._of_a_kind for kind in _kinds_of(game))
        )

    def admit(self, game: GameSummary, size: int) -> bool:
        """Takes a wanted game, unless its page turned out too large."""
        if size > self._bytes_left:
            self._bytes_left = 0  # or more pages would be made only to be thrown away
            return False
        self._bytes_left -= size
        self._extras += self._without_replay.isdisjoint(game.seats)
        self._without_replay.difference_update(game.seats)
        self._kinds.update(_kinds_of(game))
        self.games.append(game)
        for bot in game.seats:
            self.by_bot[bot].append(game)
        return True


def _kinds_of(game: GameSummary) -> list[tuple[str, ...]]:
    kinds: list[tuple[str, ...]] = [(bot, game.variant, game.result_of(bot)) for bot in game.seats]
    return kinds + [(bot, "fault") for bot in game.seats if game.faults]


class _SiteFolder:
    """Writes only the files that changed, and removes only pages that the arena wrote."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests: dict[str, bytes] = {}

    def put(self, address: str, content: bytes) -> None:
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

        Each page names its own address in its head, so a user's copy of one is kept.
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
