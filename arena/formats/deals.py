"""Who sits where in a game, and its id and cards. Published folders depend on every detail."""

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
    game: str  # the id that bots see
    seats: tuple[str, ...]
    key: bytes  # decides every shuffle


def seed_hash(seed: str) -> str:
    return hashlib.sha256(seed.encode()).hexdigest()


def deal(
    seed: str, variant: str, members: Members, number: int, attempt: int, *, paired: bool
) -> Deal:
    """Game `number` of a pairing. Neither the id nor the key tells anything of the seed."""
    cards = number // len(members) if paired else number
    game = hmac.digest(seed.encode(), _joined("id", variant, *members, number, attempt), "sha256")
    key = hmac.digest(seed.encode(), _joined("key", variant, *members, cards, attempt), "sha256")
    return Deal(game.hex()[:16], seating(variant, members, number), key)


def rotations_of(number: int, size: int) -> range:
    """The numbers of the block of `size` games that game `number` lies in."""
    return range(number - number % size, number - number % size + size)


def seating(variant: str, members: Members, number: int) -> tuple[str, ...]:
    """Each block of as many games as seats rotates one order, and each block has another order."""
    block, rotation = divmod(number, len(members))
    # Sorted by a hash, so that no choice of name buys a place behind a weak bot.
    mixed = sorted(
        members, key=lambda bot: hashlib.sha256(_joined(variant, *members, bot)).digest()
    )
    orders = _cyclic_orders(len(members))
    seats = [mixed[place] for place in orders[block % len(orders)]]
    return (*seats[rotation:], *seats[:rotation])


@cache
def _cyclic_orders(size: int) -> list[tuple[int, ...]]:
    """Every order round a table. You feed the seat after you, so fresh neighbours come first."""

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
    """Netstrings, so that different fields never give the same bytes."""
    encoded = [str(field).encode() for field in fields]
    return b"".join([b"%d:%b," % (len(each), each) for each in encoded])
