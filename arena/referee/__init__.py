"""This package referees single games: it asks the bots, times them, and records the result.

Start reading at `referee.py`.
"""
