"""Plays rounds and seasons, by proposing events to each round's state machine and running games.

`stored_round.py` makes every change to a round, and `round.py` adds its games and its published
folder. `run.py` and `season.py` drive that for `arena run`, and `scheduler.py` for a server.
"""
