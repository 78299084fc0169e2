"""A season's files in a folder."""

import json

from tests.support.cup import TINY, Cup

TEAMS = '[registration]\nteams_file = "club.teams.db"\nallow_networks = ["127.0.0.0/8"]\n'


def write_round(folder, stem, bots, **settings):
    round = Cup(folder, stem)
    round.out = folder / "leaderboards" / "season" / "rounds" / stem
    return round.write(bots, **{"tables": TINY + TEAMS} | settings)


def write_season(folder, weeks, **keys):
    season = Cup(folder, "season")
    keys = {"name": "League", "rounds": [each.path.name for each in weeks]} | keys
    season.path.write_text("".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys))
    return season
