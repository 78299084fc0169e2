"""Seeded variants and positions, to try bots and the SDK on."""

import random

from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game, Play, RulesError, custom_rules


def random_rules(seed, **fixed):
    dice = random.Random(seed)
    while True:
        style = dice.choice(["discard-one", "discard-all", "stacks"])
        settings = {
            "top": dice.choice([1, 2, 3, 5, 8, 12, 13, 20]),
            "copies": dice.randint(1, 12),
            "wilds": dice.choice([0, 1, 6, 18, 60]),
            "stock": dice.randint(1, 8),
            "hand": 0 if style == "stacks" else dice.randint(1, 8),
            "discard_piles": dice.randint(1, 6),
            "building_piles": dice.randint(1, 6),
            "players": dice.randint(2, 6),
            "style": style,
            "must_play": dice.random() < 0.5,
            "stock_first": dice.random() < 0.5,
            "max_turns": 24,
        }
        try:
            return custom_rules(f"random-{seed}", "classic", **settings | fixed)
        except RulesError:
            continue


def varied_rules(count):
    """The presets, cut short, then `count` random variants, and as many short of cards."""
    presets = [custom_rules(name, name, max_turns=24) for name in PRESETS]
    scarce = [random_rules(-1 - seed, top=3, copies=5, wilds=2, players=2) for seed in range(count)]
    return presets + [random_rules(seed) for seed in range(count)] + scarce


def view_of(game, game_id="test"):
    return Transcript(game, game_id).move_request(1000, 3000)


def positions(rules, seed=0, every=1, absent=()):
    """Yields a copy of the game, and its view, at every so many moves of a loosely played game."""
    dice = random.Random(seed)
    game = Game(rules, str(seed).encode(), absent=absent)
    while game.outcome is None:
        if game.step % every == 0:
            yield game.copy(), view_of(game)
        plays = [move for move in game.legal_moves() if isinstance(move, Play)]
        game.apply(dice.choice(plays if plays and dice.random() < 0.8 else game.legal_moves()))


def staged(*, hand, stock, needs, discards=(), rival_stock=(12, 12), preset="classic"):
    """A two-seat game with the given cards, and seat 0 to play."""
    game = Game._in_mid_turn(PRESETS[preset], b"staged")
    game.hands[0] = sorted(hand)
    game.stocks = [list(stock), list(rival_stock)]
    game.building = [list(range(1, need)) for need in needs]
    game.discards[0][: len(discards)] = map(list, discards)
    game.draw_pile = game.rules.deck()
    for pile in (*game.hands, *game.stocks, *game.building, *discards):
        for card in pile:
            game.draw_pile.remove(card)
    return game
