"""Where the cards lie."""

from arena.rules.variants import Rules


class Table:
    """The attributes of a `Game`. Lists of seats go by seat, and a pile's top card is last."""

    rules: Rules
    stocks: list[list[int]]
    hands: list[list[int]]  # each in ascending order
    discards: list[list[list[int]]]
    building: list[list[int]]
    draw_pile: list[int]
    set_aside: list[int]  # set_aside[card] is how many of that card the finished piles hold
    out: list[bool]
    seat: int  # the seat to play
    step: int  # moves made
    turns: int  # turns ended
