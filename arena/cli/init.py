"""`arena init`: writes a commented tournament file."""

import os
import shlex
from pathlib import Path

import click

from arena.config.examples import KINDS, example_files
from arena.errors import ArenaError
from arena.files import explaining_write_errors
from arena.text import printable

TEMPLATE = """\
# A skipbo-arena tournament. It runs as it is, with sample bots.
# Remove the # before a setting to use it. Paths start from this file's folder.

# name = "Winter Cup"         # default: this file's name
variants = ["classic", "junior-2"]  # `arena variants` lists the presets
games = 10                    # per table and variant; more games give tighter ratings
analysis = true               # rate skill apart from luck, and show each bot its mistakes
# ranking = "skill"           # rank by results less their luck; default "results"
# max_tables = 200            # tables of 3 or more seats: past this many, a balanced selection
# deals = "paired"            # play each deal once per seat rotation; default "independent"
# seed = "rehearsal"          # repeatable deals, but guessable, so not for contests
# roster = "teams.csv"        # more bots, from the columns name, url and optionally token
# bot_dirs = "submissions/*"  # more bots, one for each matching folder with a bot.toml
# ca_file = "club-ca.pem"     # also trust your club's own certificate authority

# A variant of your own. To play it, add its name to `variants` above.
# [variant.three-way]
# base = "classic"
# players = 3
# stock = 15

[limits]
move_ms = 1000                # the time for each request
bank_ms = 3000                # extra time, per seat and game
strikes = 3                   # this many faults in one game forfeit it
# startup_s = 60              # the time to start or wake; if unset, 60, or 120 for a URL

# The bots of bot_dirs run in the sandbox, where each sees only its own folder. It needs Linux and
# bubblewrap. This table sets its limits, and puts the commands of [[bots]] in it too.
# [sandbox]
# enabled = true              # false runs them all as you, so only for code that you trust
# memory_mb = 512
# processes = 256             # threads count too
# disk_mb = 512
# build_s = 300
# build_network = false       # true lets a build fetch packages from public addresses

# Let teams enter themselves in the browser, while `arena serve` runs.
# [registration]
# join_code = "pick-your-own"          # or join_code_env; with neither, one is drawn for you
# allow_networks = ["192.168.1.0/24"]  # bots may be here, as well as on public addresses
# max_teams = 100
# teams_file = "club.teams.db"         # rounds that name the same file share their teams

[[bots]]
name = "Planner"
sample = "planner"            # random, greedy, planner, champion or master

[[bots]]
name = "Greedy"
sample = "greedy"

[[bots]]
name = "Random"
sample = "random"

# A bot that its team hosts.
# [[bots]]
# name = "Otters"
# url = "https://otters.example/bot"
# token_env = "OTTERS_TOKEN"  # optional: the environment variable that holds its token
# concurrency = 8             # optional: the most requests that it gets at once

# A bot that the arena starts. It listens on 127.0.0.1:$PORT. Without [sandbox], it runs as you.
# [[bots]]
# name = "night-owl"
# command = "node bot.js"
# cwd = "teams/night-owl"
"""


@click.command("init")
@click.argument("file", type=click.Path(path_type=Path), default="cup.toml")
@click.option("--kind", type=click.Choice(KINDS), help="Write this, for `arena serve --play`.")
def command(file: Path, kind: str | None) -> None:
    """Write a commented tournament file that runs as it is.

    FILE is cup.toml by default. A season has a file for each round too. An existing file is never
    overwritten.
    """
    with explaining_write_errors(file):
        files = example_files(kind, file) if kind and file.name else {file: TEMPLATE}
        for path in filter(os.path.lexists, files):
            raise ArenaError(
                f"{path} exists already, and is left as it is. "
                "Give another file name, as in: arena init round-2.toml"
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as written:
                written.write(text)
    name = shlex.quote(file.as_posix())
    how = f"arena serve {name} --play" if kind else f"arena run {name}"
    click.echo(printable(f"Wrote {', '.join(map(str, files))}. Play it with: {how}"))
