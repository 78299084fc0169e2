"""A seat's view of a game, and the reverse: dealing a whole game that fits a view."""

from collections import Counter

from msgspec import Struct

from arena.rules.game import Game
from arena.rules.moves import Move
from arena.rules.state import shuffled
from arena.rules.variants import Rules


class PlayerView(Struct):
    """What everyone can see of one seat."""

    stock_size: int
    stock_top: int
    hand_size: int
    discards: list[list[int]]
    out: bool


class TableView(Struct, kw_only=True):
    """The table as the seat to play sees it."""

    step: int
    rules: Rules
    seat: int
    hand: list[int]
    building: list[list[int]]
    players: list[PlayerView]
    draw_size: int
    set_aside: list[int]
    legal_moves: list[Move]


def view_of(game: Game, *, copy: bool = True) -> TableView:
    """Return the view of the seat to play. This is the one place that decides what a bot may see.

    With `copy=False` the view shares the game's own lists, so use it before the next move.
    """
    hand, building, set_aside = game.hands[game.seat], game.building, game.set_aside
    discards = game.discards
    if copy:
        hand, building, set_aside = hand[:], [*map(list, building)], set_aside[:]
        discards = [[*map(list, piles)] for piles in discards]
    players = []
    for seat, stock in enumerate(game.stocks):
        hand_size, out = len(game.hands[seat]), game.out[seat]
        players.append(PlayerView(len(stock), stock[-1], hand_size, discards[seat], out))
    return TableView(
        step=game.step,
        rules=game.rules,
        seat=game.seat,
        hand=hand,
        building=building,
        players=players,
        draw_size=len(game.draw_pile),
        set_aside=set_aside,
        legal_moves=[*game.legal_moves()],
    )


def unseen_cards(view: TableView) -> list[int]:
    """Return the cards of the draw pile, the other hands and the covered stocks, sorted."""
    unseen = Counter(view.rules.deck())
    unseen.subtract(dict(enumerate(view.set_aside)))
    unseen.subtract(view.hand)
    for pile in view.building:
        unseen.subtract(pile)
    for player in view.players:
        unseen[player.stock_top] -= 1
        for pile in player.discards:
            unseen.subtract(pile)
    return sorted(unseen.elements())


def redeal(view: TableView, key: bytes, *, discarding: bool = False) -> Game:
    """Return a game that looks like `view` from its seat, with the hidden cards dealt by `key`.

    `discarding` says that the seat has already begun the discards of a "discard-all" turn, which
    ends by discarding the whole hand.
    """
    hidden = shuffled(unseen_cards(view), key, 0)

    def take(count: int) -> list[int]:
        return [hidden.pop() for _ in range(count)]

    game = Game._in_mid_turn(view.rules, key, discarding=discarding)
    for seat, player in enumerate(view.players):
        game.stocks[seat] = [*take(player.stock_size - 1), player.stock_top]
        game.hands[seat] = sorted(view.hand if seat == view.seat else take(player.hand_size))
        game.discards[seat] = [pile[:] for pile in player.discards]
        game.out[seat] = player.out
    game.building = [pile[:] for pile in view.building]
    game.set_aside = view.set_aside[:]
    game.draw_pile = hidden
    game.seat, game.step = view.seat, view.step
    return game
