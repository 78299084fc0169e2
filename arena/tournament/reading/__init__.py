"""Reads the files that people write: the tournament file, a roster and a `bot.toml`.

Every refusal is an `ArenaError` that names the place and the fix, and never shows a token or a URL.
"""

from arena.tournament.reading.bots import read_bot_folder
from arena.tournament.reading.commands import split_command
from arena.tournament.reading.size import check_size
from arena.tournament.reading.tournament import read_terms, read_tournament
from arena.tournament.reading.values import check_name, check_token, check_url, name_key
from arena.tournament.reading.variants import preset_named

__all__ = [
    "check_name",
    "check_size",
    "check_token",
    "check_url",
    "name_key",
    "preset_named",
    "read_bot_folder",
    "read_terms",
    "read_tournament",
    "split_command",
]
