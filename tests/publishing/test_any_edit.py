"""No edit of a published folder crashes `arena verify`, ties it up, or passes unseen."""

import copy
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from arena.publishing.folder import Publisher
from arena.rules import Rules, custom_rules
from arena.storage.results import read_store
from tests.support.forger import Forger
from tests.support.played import fill_store, tournament_of

VALUES = [None, True, 0, -1, 1, 2, 6, 10**7, 10**30, 1e308, "", "a", "classic", "paired", "x" * 99]
VALUES += ["variant-mean", "0" * 64, [], {}, [0], [[]], [list("abcdefghijkl")]]
VALUES += [[f"{number:05}" for number in range(2000)]]


def edit_a_value(forger, dice):
    node = dice.choice([forger.board, forger.plan_file, forger.plan, forger.games])
    while True:
        key = dice.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and dice.random() < 0.85):
            break
        node = node[key]
    siblings = list(node.values()) if isinstance(node, dict) else node
    match dice.randrange(4):
        case 0:
            del node[key]
        case 1 if type(node[key]) is int:
            node[key] += dice.choice([-3, -2, -1, 1, 2, 3])
        case 2:
            node[key] = copy.deepcopy(dice.choice(siblings))
        case _:
            node[key] = copy.deepcopy(dice.choice(VALUES))


def edit_with_care(forger, dice):
    game, tables = dice.choice(forger.games), forger.plan["variants"]["three"]["tables"]
    match dice.randrange(6):
        case 0:
            forger.end_at_once(game, absent=[dice.randrange(2)])
        case 1:
            game["limits"]["strikes"] = 1
            forger.end_at_once(game)
        case 2:
            tables.remove(dice.choice(tables))
        case 3:
            forger.games.remove(game)
        case 4:
            forger.claim_the_first_model()
        case _:
            forger.board["seeds"][0]["seed"] = None
            forger.games.remove(game)
            forger.games[0]["attempt"] += 1


def standings_and_schedule(forger):
    rows = {"": forger.board["overall"]} | forger.board["variants"]
    parts = ("variant", "seats", "number", "attempt", "key", "winners", "absent")
    variants = {
        name: (Rules(**part["rules"]), part["games"], sorted(part["tables"] or ()))
        for name, part in forger.plan_file["plan"]["variants"].items()
    }
    return (
        {
            name: {row["bot"]: row | {"latency_ms": None} for row in each}
            for name, each in rows.items()
        },
        variants,
        forger.plan_file["plan"]["deals"],
        sorted([game[part] for part in parts] for game in forger.games),
    )


def try_edits(honest, scratch, seeds):
    original = Forger(honest)
    report, facts, outcomes = original.verify().stdout, standings_and_schedule(original), Counter()
    for seed in seeds:
        print("seed", seed, flush=True)
        dice, forger = random.Random(seed), Forger(shutil.copytree(honest, scratch / str(seed)))
        if dice.random() < 0.5:
            edit_with_care(forger, dice)
        for _ in range(dice.choice([0, 1, 1, 1, 2])):
            edit_a_value(forger, dice)
        result = forger.verify()
        if result.exit_code and "no tournament file gives" not in result.stdout:
            with suppress(Exception):  # some edits leave nothing to compute from
                forger.recompute()
            result = forger.verify()
        if result.exit_code:
            assert result.stdout.startswith("FAILED: ") or "newer" in result.stderr
            outcomes["failed"] += 1
        elif standings_and_schedule(forger) == facts:
            outcomes["unchanged"] += 1
        else:
            assert result.stdout != report
            outcomes["shown"] += 1
    assert min(outcomes[each] for each in ("failed", "unchanged", "shown")) >= 10, outcomes


@pytest.mark.slow
def test_an_edit_fails_or_changes_nothing_or_shows(tmp_path):
    pytest.importorskip("resource")
    variants = [
        custom_rules("two", "junior-2", stock=2),
        custom_rules("three", "junior-2", stock=2, players=3),
    ]
    tournament = tournament_of(tmp_path, "abcd", variants, max_tables=3)
    publisher = Publisher(fill_store(tournament, faulty="c"), tmp_path / "honest")
    with read_store(tournament.store_path) as store:
        publisher.publish(store)
    # Each thread of the linear algebra library would reserve memory of its own.
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run(
        [sys.executable, __file__, tmp_path], env=env, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stdout[-20:] + child.stderr


if __name__ == "__main__":
    import resource

    # Processor time, unlike the clock's, does not depend on the machine's load.
    resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    try_edits(Path(sys.argv[1], "honest"), Path(sys.argv[1]), range(150))
