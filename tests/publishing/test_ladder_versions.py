"""Skill and habits on a ladder where a bot has changed its version."""

import json
from contextlib import closing

import pytest

from arena.analysis.luck import luck_by_seat
from arena.publishing.folder import Publisher
from arena.site.rendering import bot_address
from arena.storage.analysis import LuckFile
from arena.storage.results import read_store
from arena.storage.results_writer import write_store
from arena.tournament.loading import load_tournament
from arena.tournament.planning import make_plan, read_standings
from arena.tournament.stored_round import StoredRound
from arena.web.app import create_app
from arena.web.reviews import REVIEWS_KEY
from tests.support.cup import Cup, arena, wait_until
from tests.support.raw_bot import RawBot


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    """Two games with version 1 of "mended", and two with version 2. None has its luck yet."""
    cup, hello = Cup(tmp_path_factory.mktemp("ladder")), {}
    keys = {"format": "ladder", "games": 2, "seed": "cards"}
    keys["tables"] = '[variant.tiny]\nbase = "short"\nstock = 5\n'
    with RawBot(hello=hello) as mended, RawBot() as steady:
        bots = {"mended": mended.url, "steady": steady.url}
        hello["version"] = "1"
        cup.write(bots, **keys).run()
        hello["version"] = "2"
        cup.run()
    tournament = load_tournament(cup.write(bots, ranking="skill", **keys).path)
    with write_store(cup.store) as store:  # as a run would, but with no analysis to follow
        StoredRound(tournament, store, print, keeps_missing=False).follow(tournament)
    return cup


def publisher_of(ladder):
    with read_store(ladder.store) as store:
        return closing(Publisher(make_plan(load_tournament(ladder.path), store), ladder.out))


@pytest.mark.slow
def test_a_new_version_never_shows_the_skill_of_the_old_one(ladder):
    tournament, rated = load_tournament(ladder.path), []
    (rules,) = tournament.variants
    with publisher_of(ladder) as publisher:
        for game in ladder.stored():
            luck = luck_by_seat(rules, bytes.fromhex(game.key), game.moves)
            LuckFile(ladder.store).add(game, rules, luck)
            with read_store(ladder.store) as store:
                board = publisher.publish(store)
            assert board == read_standings(tournament)
            assert board.ladder_versions == {"mended": "2", "steady": ""}
            ladder.assert_verifies()
            rated.append({row.bot for row in board.overall if row.adjusted})
    assert rated == [{"steady"}] * 2 + [{"mended", "steady"}] * 2


@pytest.mark.slow
def test_a_folder_and_the_command_review_only_the_current_version(ladder, tmp_path):
    with publisher_of(ladder) as publisher, read_store(ladder.store) as store:
        publisher.publish(store)
        publisher.review(store, 6000)
    for bot, games in {"mended": 2, "steady": 4}.items():
        assert f"In a sample of {games} games" in (ladder.out / bot_address(bot)).read_text()
    result = arena("review", ladder.out, "--bot", "mended", "--json", tmp_path / "review")
    assert "Left out 2 games of its earlier versions" in result.stderr
    review = json.loads((tmp_path / "review").read_text())
    current = {game.game for game in ladder.stored() if "2" in game.versions}
    assert review["games_reviewed"] == 2 and review["mistakes"]
    assert {mistake["game"] for mistake in review["mistakes"]} <= current


@pytest.mark.slow
def test_the_live_site_reviews_only_the_current_version(ladder):
    app = create_app(ladder.path, interval_s=0)
    client = app.test_client()
    with closing(app.extensions[REVIEWS_KEY].background) as background:
        background.worker.priority = "normal"  # or a busy machine would starve it
        wait_until(lambda: "recent game" in client.get(bot_address("mended")).text)
        assert "In 2 recent games" in client.get(bot_address("mended")).text
