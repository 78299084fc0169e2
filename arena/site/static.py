"""The static site: picks the games that get a replay, and writes the pages within a fixed size."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from arena.errors import ArenaError
from arena.files import explaining_write_errors, write_atomically
from arena.formats.match import PublishedMatch
from arena.formats.plan import Plan
from arena.formats.round_robin import RoundRobin
from arena.site.pages import LIST_BYTES, REPLAYS_BYTES, Page, Pages
from arena.site.rendering import ASSET_FOLDER, ASSETS, PAGE_FOLDERS, REPLAYS, Site, game_address
from arena.site.replay import replay_page
from arena.site.totals import GameSummary, PageTotals
from arena.standings.model import Leaderboard
from arena.standings.tally import Tally
from arena.storage.results import Store, StoredGame

if TYPE_CHECKING:
    from arena.site.habits import Habits

_PAGE_BYTES, _BYTES_PER_CHARACTER = 4000, 3  # a replay's likely size, from its moves' notation
_HEAD_BYTES = 512  # of a page, which hold its "generator" and "revision" tags
_GAMES_WITH_FAULTS = 10  # of each bot, which still get a replay when room is short
# The share of the room that must be free for a game to get a replay, by why it should have one.
_FREE_FOR_ANY, _FREE_FOR_FIRST_OF_A_KIND, _FREE_FOR_FAULT = 0.2, 0.12, 0.04


class StaticSite:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan = plan
        self._site = Site(plan.name, plan.season, analysis=plan.analysis)
        self._habits: dict[str, Habits] = {}
        self._folder = SiteFolder(folder)
        self._totals = PageTotals()
        self._picker = _ReplayPicker(plan, REPLAYS_BYTES)
        self._limits: dict[str, int] = {}
        self._written: tuple[Leaderboard, Collection[str]] | None = None
        self._sources = _digest_of_sources()

    def keep_replays(self, store: Store) -> None:
        """Before any game is added, sets room aside for the folder's replays that still count."""
        if self._written is not None:
            return
        format = self._plan.format()
        # The other formats drop no standing game, and cannot say so before they have the results.
        may_count = (
            format.includes if isinstance(format, RoundRobin | PublishedMatch) else lambda _: True
        )
        for path in self._folder.own_pages("games"):
            with suppress(ArenaError, OSError):  # the store has no such game, or the file just went
                _, game, _, void_reason = store.game(path.stem)
                if void_reason is None and may_count(game.scheduled):
                    self._picker.keep(game.game, path.stat().st_size)

    def add(self, stored: StoredGame) -> None:
        """Counts one more game, and writes its replay if it is picked and not there yet."""
        game, picker = stored.game, self._picker
        summary = self._totals.add(game)
        kept_size = picker.kept.get(game.game)
        if kept_size is None and not picker.wants(summary, game.moves):
            return
        address, rules = game_address(game.game), self._plan.variants[game.variant].rules
        entered = self._plan.entered.issuperset(game.seats)
        made_from = msgspec.json.encode([self._sources, self._site, rules, game, entered])
        revision = hashlib.sha256(made_from).hexdigest()[:16]
        if kept_size is not None and self._folder.keep(address, revision):
            picker.admit(summary, kept_size)
            return
        page = replay_page(self._site, game, rules, link_bots=entered, revision=revision).encode()
        if picker.admit(summary, len(page)):
            self._folder.put(address, page)

    def review(self, store: Store, moves: int, versions: Mapping[str, str]) -> None:
        """Adds reviews to a sample of the replays. The next `write` shows the bots' habits."""
        from arena.site.review import review_sample  # slow to import, and often not wanted

        def put(address: str, page: bytes) -> bool:
            if fits := self._picker.find_room(len(page) - self._folder.size(address)):
                self._folder.put(address, page)
            return fits

        replays = {
            bot: [game for game in games if game.is_of(bot, versions.get(bot))]
            for bot, games in self._picker.by_bot.items()
        }
        self._habits = review_sample(self._site, self._plan.bots, store, replays, put, moves)
        self._written = None

    def write(self, board: Leaderboard, tally: Tally, absent: Collection[str] = ()) -> None:
        if (board, absent) == self._written:
            return
        if self._written is None:
            self._folder.put_assets()
        pages = Pages(self._site, board, tally, self._totals, self._picker.by_bot, absent)
        pages.habits = lambda bot, _: self._habits.get(bot)
        games = self._picker.games
        self._write_page(REPLAYS, Page(lambda limit: pages.replay_list(games[:limit]), LIST_BYTES))
        for address, page in pages.by_address.items():
            self._write_page(address, page)
        if self._written is None:
            self._folder.remove_stale_pages()
        self._written = board, absent

    def _write_page(self, address: str, page: Page) -> None:
        """Shortens a page's lists until it fits, and starts from that limit the next time."""
        limit = self._limits.get(address, page.first_limit)
        while len(content := page.render(limit).encode()) > page.max_bytes and limit:
            limit = limit * page.max_bytes // len(content) * 9 // 10
        self._limits[address] = limit
        self._folder.put(address, content)


def _digest_of_sources() -> str:
    """It changes when an upgrade may have changed what a replay's page holds."""
    here = Path(__file__).parent
    paths = sorted([*here.glob("*.py"), *here.glob("templates/*.html")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


class _ReplayPicker:
    """Picks the games that get a replay. A pick is final, so that its address keeps working.

    Every game gets one until room is short. The rest of the room goes to each bot's first result
    of each kind in each variant, then to its own faults, and the last of it to bots that have none.
    """

    def __init__(self, plan: Plan, budget: int) -> None:
        self.games: list[GameSummary] = []
        self.by_bot: dict[str, list[GameSummary]] = defaultdict(list)
        self.kept: dict[str, int] = {}  # the picks of earlier runs, with the room that they have
        self._bytes_left = self._budget = budget
        self._without_replay = set(plan.bots)
        self._kinds: set[tuple[str, str, str]] = set()
        self._with_faults: Counter[str] = Counter()

    def keep(self, game_id: str, size: int) -> None:
        self.kept[game_id] = size
        self._bytes_left -= size

    def find_room(self, size: int) -> bool:
        """For a replay that is to grow by `size`."""
        if fits := size <= self._bytes_left:
            self._bytes_left -= size
        return fits

    def wants(self, game: GameSummary, moves: str) -> bool:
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

    def admit(self, game: GameSummary, size: int) -> bool:
        """Takes a kept game, or a wanted one unless its page turned out too large."""
        if game.game not in self.kept and size > self._bytes_left:
            self._bytes_left = 0  # or more pages would be made only to be thrown away
            return False
        self._bytes_left -= size - self.kept.pop(game.game, 0)
        self._without_replay.difference_update(game.seats)
        self._kinds.update(_kinds_of(game))
        self._with_faults.update(_at_fault(game))
        self.games.append(game)
        for bot in game.seats:
            self.by_bot[bot].append(game)
        return True


def _kinds_of(game: GameSummary) -> list[tuple[str, str, str]]:
    return [(bot, game.variant, game.result_of(bot)) for bot in game.seats]


def _at_fault(game: GameSummary) -> set[str]:
    return {game.seats[fault.seat] for fault in game.faults}


class SiteFolder:
    """Writes only the files that changed, and removes only pages that the arena wrote."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests: dict[str, bytes] = {}
        self._kept: set[str] = set()

    def put(self, address: str, content: bytes) -> None:
        digest, path = hashlib.sha256(content).digest(), self._path / address
        if address in self._digests:
            unchanged = self._digests[address] == digest
        else:
            unchanged = _start_of(path, len(content) + 1) == content
        if not unchanged:
            write_atomically(path, content)
        self._digests[address] = digest

    def put_assets(self) -> None:
        for asset in ASSET_FOLDER.glob("[!.]*"):
            self.put(f"{ASSETS}/{asset.name}", asset.read_bytes())

    def keep(self, address: str, revision: str) -> bool:
        """Keeps the page as it is, if it has this revision."""
        if revision.encode() in _start_of(self._path / address, _HEAD_BYTES):
            self._kept.add(address)
        return address in self._kept

    def size(self, address: str) -> int:
        return len(_start_of(self._path / address, -1))

    def own_pages(self, folder: str) -> Iterator[Path]:
        """The pages of earlier runs that were not put or kept since.

        Each page names its own address in its head, so a user's copy of one is not among them.
        """
        for path in list((self._path / folder).glob("*.html")):
            address = f"{folder}/{path.name}"
            if address not in self._digests and address not in self._kept:
                mark = f'content="skipbo-arena {address}"'.encode(errors="replace")
                if mark in _start_of(path, _HEAD_BYTES):
                    yield path

    def remove_stale_pages(self) -> None:
        for folder in PAGE_FOLDERS:
            for path in self.own_pages(folder):
                with explaining_write_errors(path):
                    path.unlink(missing_ok=True)


def _start_of(path: Path, size: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(size)
    return b""
