"""Moves in words, and why one is illegal. Legality itself is decided by the list of legal moves."""

from collections.abc import Sequence

from arena.rules.cards import Table
from arena.rules.moves import WILD, Discard, Move, Pass, Play
from arena.system.text import shorten

_WILD_HINT = ": a wild is always card 0, whatever it stands for"


def a_card(card: int) -> str:
    if card == WILD:
        return "a wild"
    return f"{'an' if card in (11, 18) or str(card).startswith('8') else 'a'} {_number(card)}"


def describe_move(move: Move) -> str:
    """What a seat does, such as "plays a 3 from the stock onto building pile 0"."""
    if isinstance(move, Play):
        source = (
            f"the {move.source}" if move.from_pile is None else f"discard pile {move.from_pile}"
        )
        return f"plays {a_card(move.card)} from {source} onto building pile {move.pile}"
    if isinstance(move, Discard):
        return f"discards {a_card(move.card)} onto discard pile {move.pile}"
    return "passes"


def why_illegal(table: Table, move: Move, legal: Sequence[Move], discarding: bool) -> str:
    if not legal:
        return "the game is over"
    if isinstance(move, Play):
        reason = _why_not_play(table, move, discarding)
    elif isinstance(move, Discard):
        reason = _not_in_hand(table, move.card) or _no_such_pile(
            "discard", move.pile, table.rules.discard_piles
        )
    elif isinstance(move, Pass):
        holding = table.hands[table.seat]
        reason = "you can pass only with an empty hand: discard a card instead" if holding else ""
    else:
        return f"{move!r} is no Play, Discard or Pass"
    if reason:
        return reason
    first = legal[0]
    if not isinstance(first, Play):
        return "that is none of the legal moves"
    option = f"{a_card(first.card)} can go on building pile {first.pile}"
    if table.rules.stock_first and first.source == "stock":
        return f"this variant makes you play your stock card first, and {option}"
    return f"this variant makes you play while you can, and {option}"


def _why_not_play(table: Table, move: Play, discarding: bool) -> str:
    if discarding:
        return "after your first discard you may only discard the rest of your hand"
    reason = _not_at_source(table, move) or _no_such_pile(
        "building", move.pile, table.rules.building_piles
    )
    if reason:
        return reason
    needed = len(table.building[move.pile]) + 1
    if move.card in (WILD, needed):
        return ""
    return (
        f"{a_card(move.card)} cannot go on building pile {move.pile}, which needs {a_card(needed)}"
    )


def _not_at_source(table: Table, move: Play) -> str:
    if (move.source == "discard") != (move.from_pile is not None):
        return "from_pile goes with plays from a discard pile, and only with those"
    if move.source == "hand":
        reason = _not_in_hand(table, move.card)
        return reason + _WILD_HINT if reason and WILD in table.hands[table.seat] else reason
    if move.from_pile is None:
        name, pile = "your stock", table.stocks[table.seat]
    elif reason := _no_such_pile("discard", move.from_pile, table.rules.discard_piles):
        return reason
    else:
        name = f"your discard pile {move.from_pile}"
        pile = table.discards[table.seat][move.from_pile]
    if not pile:
        return f"{name} is empty"
    if pile[-1] != move.card:
        hint = _WILD_HINT if pile[-1] == WILD else ""
        return f"the top of {name} is {a_card(pile[-1])}, not {a_card(move.card)}{hint}"
    return ""


def _not_in_hand(table: Table, card: int) -> str:
    hand = table.hands[table.seat]
    if card in hand:
        return ""
    holding = shorten(str(hand), 80) if hand else "empty"
    return f"{a_card(card)} is not in your hand, which is {holding}"


def _no_such_pile(kind: str, pile: int, piles: int) -> str:
    if 0 <= pile < piles:
        return ""
    return f"there is no {kind} pile {_number(pile)}: they are numbered 0 to {piles - 1}"


def _number(number: int) -> str:
    return shorten(str(number), 20)
