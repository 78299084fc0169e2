"""The pages: standings, bots and replays. They are written to a folder, or served live."""

from arena.leaderboard.site.static import StaticSite

__all__ = ["StaticSite"]
