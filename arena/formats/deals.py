"""Derives a game's seating, id and shuffle key from its place in the schedule and a seed.

A seed is the secret text that games are dealt from. Published folders are verified with these
functions, so no detail of them may change.
"""

import hashlib
import hmac
import itertools
from collections import Counter
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

Deals = Literal["independent", "paired"]
# A pairing: the names of the bots that meet, sorted.
Members: TypeAlias = tuple[str, ...]


class Scheduled(NamedTuple):
    """A game's place in the schedule."""

    variant: str
    members: Members
    number: int


class Deal(NamedTuple):
    """The id, seating and shuffle key of one game."""

    game: str  # the id that bots see
    seats: tuple[str, ...]
    key: bytes  # decides every shuffle


def seed_hash(seed: str) -> str:
    """Return the hash that is published before play, to commit the arena to the seed."""
    return hashlib.sha256(seed.encode()).hexdigest()


def deal(
    seed: str, variant: str, members: Members, number: int, attempt: int, *, paired: bool
) -> Deal:
    """Deal game `number` of a pairing. Neither the id nor the key reveals anything of the seed.

    With `paired`, all rotations of one seating get the same cards. A new `attempt` gets new cards.
    """
    cards = number // len(members) if paired else number
    game = hmac.digest(seed.encode(), _joined("id", variant, *members, number, attempt), "sha256")
    key = hmac.digest(seed.encode(), _joined("key", variant, *members, cards, attempt), "sha256")
    return Deal(game.hex()[:16], seating(variant, members, number), key)


def rotations_of(number: int, size: int) -> range:
    """Return the numbers of the block of `size` games that contains game `number`."""
    return range(number - number % size, number - number % size + size)


def seating(variant: str, members: Members, number: int) -> tuple[str, ...]:
    """Return the bots in seat order for game `number` of a pairing.

    Games come in blocks, each with as many games as there are seats. The games of one block are the
    rotations of one order of the bots, and each block takes the next order.
    """
    block, rotation = divmod(number, len(members))
    # Sorted by a hash, so that a team cannot choose a name that seats it after a weak bot.
    mixed = sorted(
        members, key=lambda bot: hashlib.sha256(_joined(variant, *members, bot)).digest()
    )
    orders = _cyclic_orders(len(members))
    seats = [mixed[place] for place in orders[block % len(orders)]]
    return (*seats[rotation:], *seats[:rotation])


@cache
def _cyclic_orders(size: int) -> list[tuple[int, ...]]:
    """Return every order of `size` players round a table.

    Orders whose neighbours have sat together least often come first. Neighbours matter, because a
    player's moves set up the player in the next seat.
    """

    def neighbours(order: tuple[int, ...]) -> list[tuple[int, int]]:
        return list(itertools.pairwise((*order, order[0])))

    left = [(0, *rest) for rest in itertools.permutations(range(1, size))]
    fed: Counter[tuple[int, int]] = Counter()
    orders = []
    while left:
        order = min(left, key=lambda each: sum(fed[pair] for pair in neighbours(each)))
        left.remove(order)
        orders.append(order)
        fed.update(neighbours(order))
    return orders


def _joined(*fields: str | int) -> bytes:
    """Encode the fields as netstrings, so that different fields never give the same bytes."""
    encoded = [str(field).encode() for field in fields]
    return b"".join([b"%d:%b," % (len(each), each) for each in encoded])
