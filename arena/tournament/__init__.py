"""Plays rounds and seasons, by recording events in each round's log and running its games.

Every change to a round goes through `stored_round.py`. `round.py` plays its games, and
`round_folder.py` keeps its published folder current. `run.py` drives those modules for `arena run`,
and `scheduler.py` drives them for `arena serve --play`.
"""
