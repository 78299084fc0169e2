"""Plays rounds and seasons, by proposing events to each round's state machine and running games.

Every change to a round goes through `stored_round.py`. `round.py` adds its games, and
`round_folder.py` its published folder. `run.py` and `season.py` drive those for `arena run`, and
`scheduler.py` for a server.
"""
