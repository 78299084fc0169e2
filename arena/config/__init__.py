"""Reads the files that people write: the tournament file, a roster and a `bot.toml`.

Every refusal is an `ArenaError` that names the place and the fix, and never shows a token or a URL.
"""
