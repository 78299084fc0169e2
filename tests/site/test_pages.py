import json

import pytest

from arena.formats.deals import seed_hash
from arena.site.rendering import bot_address, variant_address
from arena.storage.results_writer import write_store
from tests.support.pages import (
    AWKWARD_NAMES,
    Html,
    assert_links_resolve,
    publish,
    stored_games,
    write_tournament,
)
from tests.support.played import SEED, fill_store, tournament_of

TRIO = "<i>trio</i>"


@pytest.fixture(scope="module")
def cup(tmp_path_factory):
    settings = f'games = 2\nmax_tables = 4\n[variant."{TRIO}"]\nbase = "junior-1"\nplayers = 3'
    folder = tmp_path_factory.mktemp("cup")
    cup = write_tournament(folder, AWKWARD_NAMES, settings, ("short", TRIO), "</title><b>Cup")
    fill_store(cup, faulty=AWKWARD_NAMES[-1:])
    with write_store(cup.store_path) as store:
        store.add_version(AWKWARD_NAMES[0], "<img src=v1>\u202e")
        store.void([stored_games(cup)[0].game], "<img src=wifi> dropped")
    publish(cup)
    return cup


def board_of(cup):
    return json.loads((cup.published_folder / "leaderboard.json").read_text())


def test_the_first_page_holds_the_standings_as_plain_html(cup):
    rows = Html(cup.published_folder / "index.html").rows[1:]
    for cells, row in zip(rows, board_of(cup)["overall"], strict=True):
        assert cells[:2] == [str(row["rank"]), row["bot"]]
        assert cells[2].startswith((f"{row['rating']:.0f} ±", f"{row['rating']:.0f} +"))
        assert cells[2].endswith("≈") == row["too_close_to_call"]
        assert cells[3] == f"{row['rating_low']:.0f} to {row['rating_high']:.0f}"
        assert cells[5] == f"{row['wins']}-{row['draws']}-{row['losses']}"


def test_no_link_dangles_and_no_name_acts(cup):
    assert_links_resolve(cup.published_folder)
    for path in cup.published_folder.rglob("*.html"):
        page = Html(path)
        page.assert_inert()
        assert "</title><b>Cup" in page.text
        assert "\u202e" not in page.text


def test_the_heat_map_has_each_pairs_score(cup):
    page = Html(cup.published_folder / variant_address("short"))
    bots = [row["bot"] for row in board_of(cup)["variants"]["short"]]
    games = [game for game in stored_games(cup) if game.variant == "short"]
    for bot, cells in zip(bots, page.rows[-len(bots) :], strict=True):
        for other, cell in zip(bots, cells[1:], strict=True):
            met = [game for game in games if set(game.seats) == {bot, other}]
            won = sum((game.seats.index(bot) in game.winners) / len(game.winners) for game in met)
            assert cell == (f"{100 * won / len(met):.0f}" if met else "")
    assert "2 players race to empty a stock of 10 cards each." in page.text


@pytest.mark.parametrize("bot", [AWKWARD_NAMES[0], AWKWARD_NAMES[-1]])
def test_a_bots_page_adds_up(cup, bot):
    page = Html(cup.published_folder / bot_address(bot))
    games = [game for game in stored_games(cup) if bot in game.seats]
    by_name = {cells[0]: cells[1:] for cells in page.rows}
    for other in set(AWKWARD_NAMES) - {bot}:
        met = [[g.seats[seat] for seat in g.winners] for g in games if other in g.seats]
        record = [
            sum((bot in winners, other in winners) == pair for winners in met)
            for pair in [(True, False), (True, True), (False, True)]
        ]
        assert by_name[other][:2] == [str(len(met)), "-".join(map(str, record))]
    second = [game for game in games if game.variant == "short" and game.seats[1] == bot]
    score = sum((1 in game.winners) / len(game.winners) for game in second) / len(second)
    assert f"seat 1 {score:.1%}" in page.rows[2][0]
    timeouts = sum(game.seats[fault.seat] == bot for game in games for fault in game.faults)
    assert f"timeout{timeouts}\n" in page.text
    assert any(link.startswith("../games/") for link in page.links)


def test_versions_voids_and_seeds_are_shown(cup):
    assert "<img src=v1>" in Html(cup.published_folder / bot_address(AWKWARD_NAMES[0])).text
    page = Html(cup.published_folder / "fair-play.html")
    for text in ("<img src=wifi> dropped", board_of(cup)["voids"][0]["game"], seed_hash(SEED)):
        assert text in page.text
    assert {"games.jsonl.gz", "leaderboard.json", "plan.json"} <= set(page.links)


def test_a_secret_seed_is_on_no_page(tmp_path):
    cup = tournament_of(tmp_path, "ab", games=4)
    fill_store(cup, limit=2)
    pages = [path.read_text(encoding="utf-8") for path in publish(cup).rglob("*.html")]
    assert any(seed_hash(SEED) in page for page in pages)
    assert not any(SEED in page for page in pages)


@pytest.mark.parametrize(
    ("names", "words"),
    [("", "No bots have entered yet"), ("a", "Waiting for more bots"), ("ab", "0 of 2 games")],
)
def test_before_the_first_game(tmp_path, names, words):
    folder = publish(tournament_of(tmp_path, names))
    assert words in Html(folder / "index.html").text
    assert_links_resolve(folder)
    assert not any("None" in Html(path).text for path in folder.rglob("*.html"))
