"""`arena verify` names the first thing that is wrong."""

import gzip
import os
import re
import shutil

import pytest

from arena.formats.deals import seed_hash
from arena.publishing.folder import Publisher, moves_digest
from arena.rules import PRESETS, custom_rules
from arena.storage.results import read_store
from tests.support.cup import arena
from tests.support.forger import Forger
from tests.support.played import SEED, fill_store, tournament_of

FILES = ["games.jsonl.gz", "plan.json", "leaderboard.json", "leaderboard.csv", "leaderboard.md"]


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    variants = [PRESETS["short"], custom_rules("three", "junior-2", players=3)]
    tournament = tournament_of(folder, "abc", variants, games=4)
    publisher = Publisher(fill_store(tournament, faulty="c"), folder / "out")
    with read_store(tournament.store_path) as store:
        publisher.publish(store)
    return folder / "out"


@pytest.fixture
def folder(honest, tmp_path):
    return shutil.copytree(honest, tmp_path / "out")


@pytest.fixture
def forger(folder):
    return Forger(folder)


def forged(folder, change):
    forger = Forger(folder)
    change(forger.games, forger.board)
    return forger.verify()


def with_moves(game, moves):
    game.update(moves=moves, moves_sha256=moves_digest(moves))


def rename_a_pile_throughout(games, _):
    swap = {"0": "1", "1": "0"}
    words = games[0]["moves"].split()
    games[0]["moves"] = " ".join(
        word[:-1] + swap.get(word[-1], word[-1]) if word[0] in "shd" else word for word in words
    )


def faulted(games):
    return next(game for game in games if game["faults"])


FORGERIES = {
    "illegal: a 99 is not": lambda games, _: with_moves(games[2], "x99:0 " + games[2]["moves"]),
    "before the game is over": lambda games, _: with_moves(
        games[2], games[2]["moves"].rpartition(" ")[0]
    ),
    "a move was changed": rename_a_pile_throughout,
    "its result has winners": lambda games, _: games[1].update(
        winners=[1 - games[1]["winners"][0]]
    ),
    "its result has points": lambda games, _: games[1].update(points=9999),
    "not in the seats": lambda games, _: games[1]["seats"].reverse(),
    "not dealt from the seed": lambda games, _: games[1].update(key=games[0]["key"]),
    "the seed gives it the id": lambda games, _: games[1].update(game="0" * 16),
    "with no fault": lambda games, _: with_moves(games[0], "f"),
    "had no move to fail": lambda games, _: faulted(games)["faults"].append(
        {"seat": 0, "step": 99_999, "kind": "timeout"}
    ),
    "doubled: line 4": lambda games, _: games.append(games[3]),
    "first missing is number 1 of a v b in short": lambda games, _: games.pop(1),
    "none of the games in plan.json": lambda games, _: games[0].update(number=4),
    "line 2: Object missing": lambda games, _: games[1].pop("key"),
    "does not have its SHA-256": lambda _, board: board["seeds"][0].update(seed="another"),
    "hash is not in leaderboard.json": lambda _, board: board["seeds"].clear(),
    "wins 99": lambda _, board: board["overall"][2].update(wins=99),
    "three standings give": lambda _, board: board["variants"]["three"][0].update(rating=2000),
    "order of their ranks": lambda _, board: board["overall"].reverse(),
    "each bot of plan.json once": lambda _, board: board["overall"].pop(),
    "finished is true": lambda games, board: (games.pop(), board.update(games_played=len(games))),
    "listed as void": lambda games, board: board["voids"].append(games[0] | {"reason": "none"}),
}


def test_an_honest_folder_passes(folder):
    result = forged(folder, lambda *_: None)
    assert (result.exit_code, "Replayed 18 games" in result.stdout) == (0, True)


@pytest.mark.parametrize("named", FORGERIES)
def test_a_forgery_is_named(folder, named):
    result = forged(folder, FORGERIES[named])
    assert result.exit_code == 1
    assert named in result.stdout


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_fails(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    result = arena("verify", folder)
    assert (result.exit_code, name in result.stdout) == (1, True)


def test_a_newer_format_and_a_wrong_folder_are_bad_input(folder, tmp_path):
    assert "newer" in forged(folder, lambda _, board: board.update(format=3)).stderr
    assert arena("verify", tmp_path).exit_code == 2


@pytest.mark.parametrize(
    ("name", "cell"), [("leaderboard.csv", '"{}"'), ("leaderboard.md", "| {} ")]
)
def test_a_table_with_another_winner_fails(folder, name, cell):
    text = (folder / name).read_text()
    (folder / name).write_text(text.replace(cell.format("a"), cell.format("b"), 1))
    assert f"FAILED: {name} does not match" in arena("verify", folder).stdout


def test_deals_that_no_void_explains_are_pointed_out(forger):
    forger.board["seeds"][0]["seed"] = None
    forger.games.pop()
    forger.games[0]["attempt"] = 57
    assert "1 game had a later deal than the first" in forger.recompute().verify().stdout


def row_of(bot, report):
    header, _, *rows = (re.split(r"\s{2,}", line) for line in report.split("\n\n")[2].splitlines())
    return next(dict(zip(header, row, strict=True)) for row in rows if row[1] == bot)


def assert_fails(result, named):
    assert (result.exit_code, named in result.stdout) == (1, True), result.output


PLANS = {
    "every pair of bots meets": ("short", {"tables": [["a", "b"], ["a", "c"]]}),
    "not 3 of the bots": ("three", {"tables": [list("abcdefghijkl")]}),
    "not 3 of the bots,": ("three", {"tables": [list("abz")]}),
    "in sorted order": ("three", {"tables": [list("cba")]}),
    "or one twice": ("three", {"tables": [list("abc")] * 2}),
    "lists no pairing": ("three", {"tables": []}),
    "multiple of its seats": ("short", {"games": 3}),
    "no positive multiple": ("short", {"games": -2}),
    "limit of 10,000,000": ("short", {"games": 10**12}),
}


@pytest.mark.parametrize("named", PLANS)
def test_a_plan_that_no_file_gives_fails(forger, named):
    variant, change = PLANS[named]
    forger.plan["variants"][variant].update(change)
    assert_fails(forger.verify(), named)


def test_too_many_bots_are_refused(forger):
    forger.plan["bots"] = [f"{number:05}" for number in range(20_000)]
    assert_fails(forger.verify(), "20,000 bots, and the limit is 1,000")


@pytest.mark.parametrize("name", ["short", "Short", "ｓhort\u200b"])
def test_a_presets_name_needs_its_rules(forger, name):
    part = forger.plan["variants"][name] = forger.plan["variants"].pop("short")
    part["rules"].update(name=name, max_turns=999)
    assert_fails(forger.verify(), "is named as a preset, but has other rules")


def test_the_report_gives_a_custom_variants_rules(forger):
    assert "three (custom: junior-2 with players 3): 6 games at" in forger.verify().stdout


def test_tables_grown_by_a_newcomer_or_shrunk_by_a_removal_pass_and_show(tmp_path):
    variants, shown = [custom_rules("three", "junior-2", players=3, stock=2)], []
    for bots in ("abcde", "abcdef", "bcdef"):
        tournament = tournament_of(tmp_path, bots, variants, max_tables=4)
        plan = fill_store(tournament, limit=None if len(shown) == 0 else 0)
        with read_store(tournament.store_path) as store:
            Publisher(plan, tmp_path / "out").publish(store)
        result = arena("verify", tmp_path / "out")
        assert result.exit_code == 0, result.output
        tables = plan.variants["three"].tables
        shown.append(len(tables))
        counts = ", ".join(f"{bot} {sum(bot in table for table in tables)}" for bot in bots)
        assert f"Pairings by bot: {counts}\n" in result.stdout
    assert shown[1] > 4


def test_a_finished_folder_must_reveal_its_seeds(forger):
    forger.board["seeds"][0]["seed"] = None
    assert_fails(forger.recompute().verify(), "is still secret")
    forger.games.pop()
    result = forger.recompute().verify()
    assert (result.exit_code, "its 17 games are not checked" in result.stdout) == (0, True)


def test_only_announced_seeds_may_deal(forger):
    idle, dealing = seed_hash("announced"), seed_hash(SEED)
    forger.board["seeds"].insert(0, {"sha256": idle, "seed": "announced"})
    report = forger.recompute().verify().stdout
    assert re.search(f"{idle}.* dealt 0 games.\n.*{dealing}.* dealt 18 games", report)
    assert_fails(forger.verify("--hash", idle), "none of those that were announced")
    assert_fails(forger.verify("--hash", dealing, "--hash", "0" * 64), "is not in leaderboard")
    assert forger.verify("--hash", idle, "--hash", dealing.upper()).exit_code == 0
    assert forger.verify("--hash", dealing[:12]).exit_code == 2


def test_absences_are_counted_by_bot(forger):
    for game in forger.games[:4]:
        forger.end_at_once(game, absent=[game["seats"].index("a")])
    report = forger.recompute().verify().stdout
    assert (row_of("a", report)["Absent"], row_of("b", report)["Absent"]) == ("4", "0")
    assert int(row_of("b", report)["Won by forfeit"]) >= 4


def test_a_forfeit_before_the_last_strike_fails_or_shows(forger):
    game = forger.games[0]
    forger.end_at_once(game)
    assert_fails(forger.recompute().verify(), "forfeits after 1 fault, but the limit is 3 strikes")
    game["limits"]["strikes"] = 1
    report = forger.verify().stdout
    assert "Limits of 1 game: 1 strike," in report
    assert row_of(game["seats"][0], report)["Struck out"] == "1"
    del game["limits"]
    assert_fails(forger.verify(), "lacks the limits")
    forger.claim_the_first_model()
    report = forger.recompute().verify().stdout
    for fact in ("No limits are on record for 1 game", "after 1 fault", "no longer get"):
        assert fact in report


def test_playing_on_after_the_last_strike_fails(forger):
    next(game for game in forger.games if game["faults"])["limits"]["strikes"] = 1
    assert_fails(forger.verify(), "but the limit is 1 strike")


def test_the_limits_may_change_between_runs(cup, steady):
    for games, strikes in ((2, 3), (4, 5)):
        bots = {"a": steady.url, "b": steady.url}
        cup.write(bots, games=games, limits={"strikes": strikes}).run()
    report = cup.assert_verifies()
    assert re.findall(r"Limits of 2 games: (\d) strikes, 30,000 ms", report) == ["3", "5"]


def test_a_model_goes_with_its_format_and_its_figures(forger):
    forger.board["format"] = forger.plan_file["format"] = 1
    assert_fails(forger.verify(), "goes with format 2")
    forger.claim_the_first_model()
    assert_fails(forger.verify(), "but the games give")


MARKDOWN = {
    "hidden in a comment": lambda text: f"| **1** | c |\n\n<!--\n{text}-->\n",
    "added in HTML": lambda text: f"{text}\n<table><tr><td>1<td>c</table>\n",
    "a claim in prose": lambda text: text.replace("## Overall", "## Overall\n\nc won."),
    "swapped headers": lambda text: text.replace("W-D-L", "L-D-W"),
    "another title": lambda text: text.replace("## short", "## classic"),
}


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("edit", MARKDOWN)
def test_all_of_the_markdown_counts(forger, edit, finished):
    del forger.games[: not finished]
    path = forger.recompute().folder / "leaderboard.md"
    path.write_text(MARKDOWN[edit](path.read_text(encoding="utf-8")), encoding="utf-8")
    assert_fails(forger.verify(), "leaderboard.md does not match")


def test_markup_cannot_come_in_through_the_json(forger):
    forger.board["seeds"].append({"sha256": "`<table>", "seed": None})
    assert_fails(forger.recompute().verify(), "not 64 hexadecimal digits")
    forger.board["seeds"].pop()
    forger.board["voids"].append(forger.games[0] | {"game": "`<b>", "number": 99, "reason": "-"})
    assert_fails(forger.recompute().verify(), "not 16 hexadecimal digits")


def test_line_ends_and_padding_do_not_count(folder):
    path = folder / "leaderboard.md"
    text = path.read_bytes().replace(b"\n", b"\r\n").replace(b" |", b"  |")
    path.write_bytes(text.replace(b"|-", b"|--"))
    assert arena("verify", folder).exit_code == 0


def test_copies_that_were_not_checked_are_named(forger):
    last = forger.games.pop()
    forger.recompute().games.append(last)
    report = forger.verify().stdout
    assert "leave out the last 1 game" in report
    assert re.search("leaderboard.md, leaderboard.csv.* are not checked", report)


@pytest.mark.parametrize(("filler", "named"), [(b"\n", "is blank"), (b" ", "limit of 4 MiB")])
def test_padding_in_the_games_is_refused_at_once(folder, filler, named):
    with (folder / "games.jsonl.gz").open("ab") as games:
        games.write(gzip.compress(filler * (1 << 20)) * 500)
    result = arena("verify", folder)
    assert_fails(result, named)
    assert "at line 19" in result.stdout


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX")
@pytest.mark.parametrize("name", FILES)
def test_a_link_to_a_pipe_is_refused(folder, tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    (folder / name).unlink()
    (folder / name).symlink_to(tmp_path / "pipe")
    assert_fails(arena("verify", folder), f"{name} is empty, or is no ordinary file")


def test_a_huge_file_is_refused(folder):
    os.truncate(folder / "plan.json", 65 << 20)
    assert_fails(arena("verify", folder), "over the limit of 64 MiB")
