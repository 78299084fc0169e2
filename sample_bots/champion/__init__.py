"""The bot to chase."""

from arena.sdk import make_app
from sample_bots.planner import choose

__all__ = ["app", "choose"]

app = make_app(choose, version="champion 0", concurrency=4)
