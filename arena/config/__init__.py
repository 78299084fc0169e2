"""Reads the files that people write: a tournament's or a season's file, a roster and a bot.toml.

Every refusal is an `ArenaError` that names the place and the fix, and never shows a token or a URL.
"""
