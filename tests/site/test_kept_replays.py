"""A published folder's replays and reviews, as plans change, files get lost and ladders grow."""

import itertools
import shutil
from contextlib import closing
from functools import cache

import msgspec
import pytest
from msgspec.structs import replace

from arena.formats.plan import Plan, VariantPlan
from arena.publishing.folder import Publisher
from arena.referee.record import Fault
from arena.rules import PRESETS, custom_rules
from arena.site import review, static
from arena.site.rendering import bot_address, game_address
from arena.site.static import StaticSite
from arena.standings.following import Follower
from arena.standings.model import Leaderboard
from arena.storage import analysis
from arena.storage.analysis import ReviewFile
from arena.storage.results import StoredGame, read_store
from arena.tournament.planning import make_plan
from arena.web.background import stored_mistakes, stored_review_json
from tests.site.test_static import game_of, replays_in
from tests.support.pages import assert_links_resolve, publish, stored_games
from tests.support.played import fill_store, tournament_of

TINY = custom_rules("tiny", "short", stock=5)
MODEL = game_of(PRESETS["junior-1"])
# Several tests review the same games, which need be analysed only once.
ANALYSES = {name: cache(getattr(review, name)) for name in ("chart", "find_mistakes")}


def files_in(folder):
    """Leaves out the games' log, whose gzip members depend on how often it was published."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".gz")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def plan_of(bots, format_name="ladder"):
    part = VariantPlan(rules=PRESETS["junior-1"], games=2, tables=None)
    return Plan(
        name="Cup",
        deals="independent",
        bots=tuple(bots),
        variants={"junior-1": part},
        format_name=format_name,
    )


def add_games(site, games, start=0, model=MODEL):
    """Each of `games` has its seats as in "a1 b2": a bot's name, and then its version."""
    for serial, text in enumerate(games, start):
        seats, versions = zip(*text.split(), strict=True)
        fields = {"variant": "junior-1", "seats": seats, "versions": versions}
        site.add(StoredGame(serial, replace(model, game=f"{serial:016x}", **fields), (), None))


@pytest.fixture
def write(monkeypatch):
    """Writes a site with empty standings, in which the bots have the versions given by name."""
    calls = itertools.count()

    def write(site, plan, **versions):
        monkeypatch.setattr(Leaderboard, "ladder_versions", versions)
        follower = Follower(plan)
        with read_store(None) as store:
            # A site writes nothing if its arguments are the same as the last time.
            absent = {f"nobody {next(calls)}": ""}
            site.write(follower.leaderboard(store), follower.tally, absent)

    return write


def serials_in(folder):
    return {int(game, 16) for game in replays_in(folder)}


@pytest.mark.parametrize(
    ("format_name", "later"), [("round-robin", ["abcd"]), ("ladder", ["abcd", "abd", "abcd"])]
)
def test_a_changed_plan_leaves_the_folder_as_a_new_site_would(tmp_path, write, format_name, later):
    games, plan = ["a1 b1", "b1 c1", "c1 a1"], plan_of("abc", format_name)
    site = StaticSite(plan, folder := tmp_path / "changed")
    add_games(site, games)
    write(site, plan)
    for step, bots in enumerate(later):
        site.change_plan(plan := plan_of(bots, format_name))
        write(site, plan)
        new = StaticSite(plan, tmp_path / str(step))
        add_games(new, games)
        write(new, plan)
        assert files_in(folder) == files_in(tmp_path / str(step))
        assert site.addresses == files_in(folder).keys()
        assert not any(b"bots/c" in page for page in files_in(folder).values()) or "c" in bots


def test_a_bot_added_to_a_full_folder_gets_a_replay(tmp_path, write, monkeypatch):
    monkeypatch.setattr(static, "REPLAYS_BYTES", 60_000)
    site = StaticSite(plan_of("ab", "round-robin"), tmp_path)
    add_games(site, ["a1 b1"] * 30)
    site.change_plan(plan := plan_of("abc", "round-robin"))
    add_games(site, ["a1 c1"], start=30)
    write(site, plan)
    assert 30 in serials_in(tmp_path) and 29 not in serials_in(tmp_path)


def test_a_long_ladder_has_replays_of_its_current_versions(tmp_path, write, monkeypatch):
    monkeypatch.setattr(static, "REPLAYS_BYTES", 300_000)
    rendered, render = [], static.replay_page
    monkeypatch.setattr(
        static, "replay_page", lambda *each, **more: rendered.append(1) or render(*each, **more)
    )
    site = StaticSite(plan := plan_of("abc"), tmp_path)
    add_games(site, ["a1 b1"] * 100)
    write(site, plan, a="1", b="1")
    assert 99 in (early := serials_in(tmp_path))
    add_games(site, ["a2 b1"] * 100, start=100)
    add_games(site, ["a2 b1"], start=200, model=replace(MODEL, faults=(Fault(0, 4, "timeout"),)))
    add_games(site, ["c1 b1"] * 500, start=201)
    write(site, plan, a="2", b="1", c="1")
    assert serials_in(tmp_path) >= {*range(10), *range(100, 110), 200, *range(201, 211), 700}
    assert 99 not in serials_in(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.glob("games/*")) <= 300_000
    assert len(rendered) < 2 * len(early) + 5


def test_a_version_that_returns_to_a_ladder_has_replays(tmp_path, write, monkeypatch):
    monkeypatch.setattr(static, "REPLAYS_BYTES", 100_000)
    site = StaticSite(plan := plan_of("ab"), tmp_path)
    add_games(site, ["a1 b1"] * 20 + ["a2 b2"] * 100)
    write(site, plan, a="2", b="2")
    assert 0 not in serials_in(tmp_path)
    write(site, plan, a="1", b="2")
    assert 0 in serials_in(tmp_path)


def cup_of(folder, names="ab", games=2):
    return tournament_of(folder, names, [TINY], games=games, analysis=True)


def publish_with_review(cup, moves=6000):
    with read_store(cup.store_path) as store:
        plan = make_plan(cup, store)
        with closing(Publisher(plan, cup.published_folder)) as publisher:
            publisher.publish(store)
            publisher.review(store, moves)


def reviewed_in(folder):
    pages = files_in(folder)
    return {name: page for name, page in pages.items() if b"data-review=" in page}


@pytest.fixture(autouse=True)
def worked_out(monkeypatch):
    """A list that gains an item whenever a part of a review is worked out."""
    calls = []
    for name, work in ANALYSES.items():
        monkeypatch.setattr(review, name, lambda *each, work=work: calls.append(1) or work(*each))
    return calls


@pytest.fixture
def cup(tmp_path):
    fill_store(cup := cup_of(tmp_path))
    return cup


def review_file(cup):
    return cup.store_path.with_name(f"{cup.store_path.name}.reviews")


def test_reviews_and_habits_outlast_later_publishings(cup, tmp_path, worked_out):
    publish_with_review(cup)
    folder = cup.published_folder
    whole, reviewed = files_in(folder), reviewed_in(folder)
    assert len(reviewed) == 2 and len(worked_out) == 6
    assert files_in(publish(cup)) == whole
    shutil.rmtree(folder)
    assert files_in(publish(cup)) == whole
    publish_with_review(cup)
    assert reviewed_in(publish(cup_of(tmp_path, "abc"))) == reviewed
    assert "In a sample of 2 games" in (folder / bot_address("a")).read_text(encoding="utf-8")
    assert len(worked_out) == 6
    assert_links_resolve(folder)


@pytest.mark.slow
def test_a_folder_written_again_has_room_for_its_reviews(tmp_path, monkeypatch):
    monkeypatch.setattr(static, "REPLAYS_BYTES", 150_000)
    fill_store(cup := cup_of(tmp_path, games=30))
    publish_with_review(cup)
    folder = cup.published_folder
    reviewed = reviewed_in(folder)
    assert 0 < len(reviewed) < len(replays_in(folder)) < 30
    shutil.rmtree(folder)
    assert reviewed_in(publish(cup)) == reviewed
    assert sum(path.stat().st_size for path in folder.glob("games/*")) <= 150_000


def test_a_reviewed_replay_of_a_ladder_outlasts_later_games(cup, tmp_path, write, monkeypatch):
    monkeypatch.setattr(static, "REPLAYS_BYTES", 200_000)
    with read_store(cup.store_path) as store:
        plan = replace(make_plan(cup, store), format_name="ladder")
        games = list(store.games())
        for run in range(2):
            site = StaticSite(plan, folder := tmp_path / str(run))
            site.keep_replays(store)
            for stored in games:
                site.add(stored)
            if run == 0:
                write(site, plan)
                site.review(store, 6000, {})
            for serial in range(100):
                later = replace(games[0].game, game=f"{serial:016x}", versions=("2", "2"))
                site.add(StoredGame(serial, later, (), None))
            write(site, plan)
            assert len(replays_in(folder)) < 100
            assert reviewed_in(folder).keys() == {game_address(each.game.game) for each in games}


def test_the_folder_and_the_live_site_find_each_others_work(cup, worked_out):
    first, second = stored_games(cup)
    store = cup.store_path
    stored_mistakes(store, first, TINY, 1)
    assert msgspec.json.decode(stored_review_json(store, first, TINY))["chances"]
    assert len(worked_out) == 3 and not reviewed_in(publish(cup))
    publish_with_review(cup)
    assert len(worked_out) == 6
    kept = stored_review_json(store, second, TINY)
    assert len(worked_out) == 6
    by_seat = [review.find_mistakes(second, TINY, seat) for seat in (0, 1)]
    assert kept == msgspec.json.encode(review.review_of(second, TINY, by_seat))


def test_a_lost_review_file_is_worked_out_again(cup):
    publish_with_review(cup)
    whole = files_in(cup.published_folder)
    review_file(cup).unlink()
    assert files_in(publish(cup)) == whole
    shutil.rmtree(cup.published_folder)
    assert files_in(publish(cup)) == whole


def test_reviews_are_published_when_their_file_cannot_be_written(cup, worked_out):
    review_file(cup).mkdir()
    publish_with_review(cup)
    assert len(reviewed_in(cup.published_folder)) == 2 and len(worked_out) == 6
    assert len(reviewed_in(publish(cup))) == 2


def test_a_review_file_does_not_bring_back_a_folder_that_is_gone(tmp_path):
    file = ReviewFile(tmp_path / "gone" / "cup.arena.db")
    file.add(MODEL, TINY, "part", 1)
    assert file.get(MODEL, TINY, "part", int) == 1
    assert not (tmp_path / "gone").exists()


def test_a_damaged_or_foreign_line_is_never_taken(tmp_path, monkeypatch):
    def kept(game=MODEL, rules=TINY, kind=list[int]):
        return ReviewFile(tmp_path / "store").get(game, rules, "part", kind)

    ReviewFile(tmp_path / "store").add(MODEL, TINY, "part", [1, 2])
    assert kept() == [1, 2]
    assert kept(kind=str) is None
    assert kept(game=replace(MODEL, key="00")) is None
    assert kept(rules=PRESETS["short"]) is None
    with monkeypatch.context() as patch:
        patch.setattr(analysis, "VERSION", analysis.VERSION + 1)
        assert kept() is None
    whole = (path := tmp_path / "store.reviews").read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x84]) + whole[at + 1 :])
        assert kept() is None
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        assert kept() in (None, [1, 2])
    path.write_bytes(whole[:-5])
    ReviewFile(tmp_path / "store").add(MODEL, TINY, "part", [3])
    assert kept() == [3]
