"""This package renders the arena's web pages, and holds all their templates and assets.

`static.py` writes the pages into a published folder, and `arena.web` serves the same pages live.
"""
