"""Published games are verified by redoing their shuffles, so these results may never change."""

import hashlib
from collections import Counter

from arena.rules import PRESETS, Game
from arena.rules.state import shuffled
from tests.rules.positions import from_hand, make, position

KEY = bytes(range(32))


def shuffle_as_documented(cards, key, number):
    pile = sorted(cards)
    stream = hashlib.shake_256(key + number.to_bytes(4, "big")).digest(8 * len(pile))
    for i in range(len(pile)):
        j = int.from_bytes(stream[8 * i : 8 * i + 8], "big") % (i + 1)
        pile[i], pile[j] = pile[j], pile[i]
    return pile


def test_vectors():
    assert shuffled(range(12), KEY, 0) == [11, 1, 4, 2, 3, 6, 10, 0, 5, 8, 7, 9]
    assert shuffled(range(12), KEY, 1) == [4, 1, 10, 2, 6, 11, 8, 9, 7, 0, 5, 3]


def test_the_order_that_cards_come_in_does_not_matter():
    assert shuffled(reversed(range(12)), KEY, 0) == shuffled(range(12), KEY, 0)


def test_stocks_and_the_first_hand_come_off_the_top_of_shuffle_0():
    deck = shuffle_as_documented(PRESETS["classic"].deck(), KEY, 0)
    game = Game(PRESETS["classic"], KEY)
    assert game.stocks == [deck[-30:], deck[-60:-30]]
    assert (game.hands[0], game.draw_pile) == (sorted(deck[-65:-60]), deck[:-65])


def test_the_first_reshuffle_is_shuffle_1():
    game = make(position(hand=[12], building=[11]), from_hand(12, 0))
    assert game.draw_pile == shuffle_as_documented(range(1, 13), b"position", 1)[:-5]


def test_every_order_is_equally_likely():
    orders = Counter(tuple(shuffled(range(4), KEY, number)) for number in range(12_000))
    assert len(orders) == 24
    chi_square = sum((count - 500) ** 2 / 500 for count in orders.values())
    assert chi_square < 49.7  # the 99.9th percentile for 23 degrees of freedom
