"""The site at the limits. A few real games stand in for many, under other names and ids."""

import itertools

from msgspec.structs import asdict, replace

from arena.formats.round_robin import Plan, VariantPlan
from arena.referee.record import GameResult, PlayedGame
from arena.rules import PRESETS, Game, custom_rules
from arena.rules.notation import to_token
from arena.site.rendering import bot_address
from arena.site.static import StaticSite
from arena.standings.tally import Follower
from arena.storage.results import StoredGame, read_store
from tests.support.pages import Html

LIMIT = 20_000_000


def game_of(rules, choose=lambda moves: moves[0]):
    game, tokens = Game(rules, b"key"), []
    while game.outcome is None:
        game.apply(move := choose(game.legal_moves()))
        tokens.append(to_token(move))
    return PlayedGame(
        **asdict(GameResult.of(game, (), ())),
        **dict.fromkeys(("game", "variant", "seed_sha256"), ""),
        seats=(),
        number=0,
        attempt=0,
        key=b"key".hex(),
        moves=" ".join(tokens),
    )


def bulky_names(count):
    """Names that swell the most when they are escaped."""
    return tuple(f"{number:03}" + "\u202e" * 61 for number in range(count))


def write_site(folder, bots, variants, games):
    """`games` has a variant's name, the seats and a model game for each. Returns the bytes."""
    parts = {rules.name: VariantPlan(rules=rules, games=2, tables=None) for rules in variants}
    plan = Plan(name="\u202e" * 64, deals="independent", bots=bots, variants=parts)
    site, follower = StaticSite(plan, folder), Follower(plan)
    for serial, (variant, seats, model) in enumerate(games):
        game = replace(model, game=f"{serial:016x}", variant=variant, seats=seats)
        follower.tally.add(game)
        site.add(StoredGame(serial, game, (), None))
    with read_store(folder / "none.db") as store:
        site.write(follower.leaderboard(store), follower.tally)
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def has_replay(folder, bot):
    return 'href="../games/' in (folder / bot_address(bot)).read_text(encoding="utf-8")


def test_a_thousand_bots_fit_and_each_has_a_replay(tmp_path):
    bots, rules = bulky_names(1000), PRESETS["junior-1"]
    model = game_of(rules)
    games = [
        (rules.name, (bots[first], bots[(first + gap) % 1000]), model)
        for gap in (1, 2, 3)
        for first in [*range(0, 1000, 2), *range(1, 1000, 2)]
    ]
    assert write_site(tmp_path, bots, [rules], games) < LIMIT
    assert all(has_replay(tmp_path, bot) for bot in bots)
    assert "Only the best 40 of 1,000 bots" in Html(tmp_path / "index.html").text
    assert "nearest in rank of 6 opponents" in Html(tmp_path / bot_address(bots[0])).text


def test_many_variants_share_their_room(tmp_path):
    bots, model = bulky_names(60), game_of(PRESETS["junior-1"])
    variants = [custom_rules(name, "junior-1") for name in bulky_names(45)]
    games = [(rules.name, bots[:2], model) for rules in variants]
    assert write_site(tmp_path, bots, variants, games) < LIMIT
    pages = list(tmp_path.glob("variants/*"))
    assert len(pages) == 40
    assert sum(path.stat().st_size for path in pages) <= 2_000_000
    assert "bots are shown. The data files have them all" in Html(pages[0]).text
    assert "Only the first 40 variants" in Html(tmp_path / "index.html").text


def test_endless_games_leave_room_for_other_bots(tmp_path):
    rules = custom_rules("endless", "short", top=3, copies=30, max_turns=10**6)
    endless = game_of(
        rules, lambda moves: next(m for m in moves if getattr(m, "source", "") != "stock")
    )
    assert len(endless.moves.split()) == 20_000
    bots = bulky_names(160)
    models = itertools.chain([endless] * 60, itertools.repeat(game_of(rules)))
    games = [(rules.name, bots[at : at + 2], next(models)) for at in range(0, 160, 2)]
    assert write_site(tmp_path, bots, [rules], games) < LIMIT
    assert has_replay(tmp_path, bots[0])
    assert all(has_replay(tmp_path, bot) for bot in bots[120:])


def test_more_games_add_no_more_pages(tmp_path):
    rules = PRESETS["junior-1"]
    game = (rules.name, ("a", "b"), game_of(rules))
    few, many = (write_site(tmp_path / str(n), ("a", "b"), [rules], [game] * n) for n in (99, 9999))
    assert many < few * 1.01
