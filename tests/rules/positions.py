"""Positions laid out by hand, and short ways to write moves."""

from msgspec import structs

from arena.rules import PRESETS, Game, Play, Rules


def position(
    preset="classic",
    *,
    hand=(),
    stock=(9, 9),
    discards=(),
    building=(),
    draw=(),
    set_aside=(),
    other_stocks=None,
    other_hand=(),
    **settings,
):
    """Seat 0 in mid-turn. A building pile is a list of cards or a height. Top cards are last."""
    rules = Rules(**structs.asdict(PRESETS[preset]) | settings)
    game = Game._in_mid_turn(rules, b"position")
    others = other_stocks or [(9, 9, 9)] * (rules.players - 1)
    game.stocks = [list(each) for each in (stock, *others)]
    game.hands[0], game.hands[1] = sorted(hand), sorted(other_hand)
    for number, pile in enumerate(discards):
        game.discards[0][number] = list(pile)
    for number, pile in enumerate(building):
        game.building[number] = list(range(1, pile + 1) if isinstance(pile, int) else pile)
    game.draw_pile = list(draw)
    for card in set_aside:
        game.set_aside[card] += 1
    return game


def from_stock(card, pile):
    return Play("stock", card, pile)


def from_hand(card, pile):
    return Play("hand", card, pile)


def from_discard(from_pile, card, pile):
    return Play("discard", card, pile, from_pile)


def make(game, *moves):
    for move in moves:
        game.apply(move)
    return game


def snapshot(game):
    """Everything that can be observed of a game, as a value that later moves leave alone."""
    piles = (game.stocks, game.hands, game.discards, game.building, game.draw_pile, game.set_aside)
    return repr((piles, game.out, game.seat, game.step, game.turns, game.outcome))
