"""The files that `arena init --kind` writes. Each runs as it is, with sample bots."""

import json
from pathlib import Path

_HOW = "# `arena serve {file} --play --host 0.0.0.0` serves it, plays it and prints your links.\n"
_REST = """\
variants = ["classic"]  # `arena variants` lists the presets
analysis = true         # rate skill apart from luck, and show each bot its mistakes

[registration]
teams_file = {teams}
# uploads = true        # teams may hand in code. It needs Linux and bubblewrap
# upload_mb = 10        # the largest upload, in MiB
"""
_SAMPLES = "".join(
    f'\n[[bots]]\nname = "{name.title()}"\nsample = "{name}"\n'
    for name in ("planner", "greedy", "random")
)
_CLUB_NIGHT = """\
# A club night: teams join and test their bots, and you start the round robin on your page.
{how}
games = 10              # of each pair of bots
"""
_LADDER = """\
# A ladder: each new version of a bot is noticed, and placed by some games.
{how}
name = "Ladder"
format = "ladder"
games = 20              # for each version, and again for each bot as the ladder closes
# ends_at = 2030-03-20T18:00:00  # without it, close the ladder on your page
"""
_WEEK = """\
name = "Week {number}"
games = 10              # of each pair of bots
# starts_at = 2030-01-{day:02}T18:00:00  # without it, start the round on your page
"""
_SEASON = """\
# A season: its rounds' points add up, and the best bots meet in a final.
{how}
name = "League"
rounds = {rounds}
points = [10, 8, 6, 5, 4, 3, 2, 1]  # by rank in a round
drop_worst = 1                      # once more rounds than this are finished
final = {final}
"""
_FINAL = """\
# The season's table seeds it, and its bots are those of the rounds.
name = "Final"
format = "knockout"
seeding = {season}
take = 8                # the best so many enter
best_of = 3
variants = ["short"]
analysis = true
"""
KINDS = ("club-night", "ladder", "season")


def example_files(kind: str, file: Path) -> dict[Path, str]:
    def toml(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    how = _HOW.format(file=toml(file.name).strip('"'))
    teams = toml(f"{file.stem}.teams.db")
    rest = _REST.format(teams=teams) + _SAMPLES
    if kind != "season":
        return {file: (_LADDER if kind == "ladder" else _CLUB_NIGHT).format(how=how) + rest}
    weeks = {
        file.with_name(f"{file.stem}-week{number}.toml"): _WEEK.format(
            number=number, day=7 * number
        )
        + rest
        for number in (1, 2, 3)
    }
    final = file.with_name(f"{file.stem}-final.toml")
    rounds = toml([week.name for week in weeks])
    season = _SEASON.format(how=how, rounds=rounds, final=toml(final.name))
    return {file: season, **weeks, final: _FINAL.format(season=toml(file.name))}
