"""Writes the pages into the published folder, within a fixed size."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from arena.leaderboard.model import Leaderboard
from arena.leaderboard.site import addresses
from arena.leaderboard.site.folder import SiteFolder
from arena.leaderboard.site.pages import MOST_BOT_ROWS, MOST_ROWS, Pages
from arena.leaderboard.site.rendering import ASSET_FOLDER, Site
from arena.leaderboard.site.replay import replay_page
from arena.leaderboard.site.results import Results
from arena.leaderboard.site.selection import Selection
from arena.leaderboard.tally import Tally
from arena.tournament.plan import Plan
from arena.tournament.store import StoredGame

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
        self._results = Results()
        self._selection = Selection(plan, _REPLAYS_ROOM)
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
                self._folder.put(addresses.game_address(game.game), page)

    def write(self, board: Leaderboard, tally: Tally) -> None:
        if board == self._written:
            return
        if self._written is None:
            for asset in ASSET_FOLDER.glob("[!.]*"):
                self._folder.put(f"{addresses.ASSETS}/{asset.name}", asset.read_bytes())
        self._write_pages(Pages(self._site, board, tally, self._results, self._selection.by_bot))
        if self._written is None:
            self._folder.remove_stale_pages()
        self._written = board

    def _write_pages(self, pages: Pages) -> None:
        for bot in self._plan.bots:
            room = _BOTS_ROOM // len(self._plan.bots)
            rows = min(MOST_BOT_ROWS, room // _BYTES_PER_BOT_ROW)
            self._fit(addresses.bot_address(bot), partial(pages.bot, bot), room, rows)
        for variant, address in pages.variant_addresses.items():
            if address != addresses.HOME:
                room = _VARIANTS_ROOM // len(pages.variant_addresses)
                self._fit(address, partial(pages.variant, variant), room)
        games = self._selection.games
        self._fit(addresses.REPLAYS, lambda limit: pages.replay_list(games[:limit]), _LIST_ROOM)
        self._fit(addresses.FAIR_PLAY, pages.fair_play, _LIST_ROOM)
        self._fit(addresses.HOME, pages.home, _HOME_ROOM)

    def _fit(
        self, address: str, page: Callable[[int], str], room: int, limit: int = MOST_ROWS
    ) -> None:
        """Shortens a page's lists until it fits, and starts from there the next time."""
        limit = self._limits.get(address, limit)
        while len(content := page(limit).encode()) > room and limit:
            limit = limit * room // len(content) * 9 // 10
        self._limits[address] = limit
        self._folder.put(address, content)
