"""Cards, moves, variants and endings in words, and the reason why a move is illegal.

Nothing here decides whether a move is legal. The game's list of legal moves does that.
"""

from collections.abc import Sequence

from arena.rules.moves import WILD, Discard, Move, Pass, Play
from arena.rules.state import Ending, Table
from arena.rules.variants import Rules
from arena.system.text import counted, shorten

ENDINGS_IN_WORDS = {
    Ending.STOCK_EMPTY: "the last stock card was played",
    Ending.FORFEIT: "the other seats forfeited",
    Ending.BLOCKED: "nobody could move a card, so the smallest stock wins",
    Ending.TURN_LIMIT: "the turn limit was reached, so the smallest stock wins",
}

_WILD_HINT = ": a wild is always card 0, whatever it stands for"


def cards_text(cards: Sequence[int]) -> str:
    """Return cards in a form such as "[W 3 12]", where W is a wild."""
    return f"[{' '.join('W' if card == WILD else str(card) for card in cards)}]"


def describe_rules(rules: Rules) -> list[str]:
    """Return a few sentences that tell a spectator how this variant is played."""
    piles = counted(rules.discard_piles, "stack" if rules.style == "stacks" else "discard pile")
    draw = f"Draw up to {counted(rules.hand, 'card')}, and again whenever you play them all."
    turn = {
        "discard-one": f"{draw} End the turn by discarding one card onto one of your {piles}.",
        "discard-all": f"{draw} End the turn by discarding your whole hand onto your {piles}.",
        "stacks": f"There is no hand: each turn, one card is dealt onto each of your {piles}.",
    }[rules.style]
    return [
        f"{rules.players} players race to empty a stock of {counted(rules.stock, 'card')} each.",
        f"The deck has {rules.cards} cards: {rules.copies} each of 1 to {rules.top}, "
        f"and {counted(rules.wilds, 'wild')}.",
        f"Everyone builds on {counted(rules.building_piles, 'shared pile')}, "
        f"from 1 up to {rules.top}.",
        turn,
        "You must play while you can." if rules.must_play else "You may hold playable cards back.",
        *(["A playable stock card must go first."] if rules.stock_first else []),
        f"If the game blocks or lasts {counted(rules.max_turns, 'turn')}, the smallest stock wins.",
    ]


def a_card(card: int) -> str:
    """Return a card with its article, such as "a 3", "an 8" or "a wild"."""
    if card == WILD:
        return "a wild"
    return f"{'an' if card in (11, 18) or str(card).startswith('8') else 'a'} {_number(card)}"


def describe_move(move: Move) -> str:
    """Return what a seat does, such as "plays a 3 from the stock onto building pile 0"."""
    if isinstance(move, Play):
        source = (
            f"the {move.source}" if move.from_pile is None else f"discard pile {move.from_pile}"
        )
        return f"plays {a_card(move.card)} from {source} onto building pile {move.pile}"
    if isinstance(move, Discard):
        return f"discards {a_card(move.card)} onto discard pile {move.pile}"
    return "passes"


def why_illegal(table: Table, move: Move, legal: Sequence[Move], discarding: bool) -> str:
    """Return the reason why `move` is not among the `legal` moves, for the bot's author.

    `discarding` says that the seat has begun the discards of a "discard-all" turn, which ends by
    discarding the whole hand.
    """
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
    """Return what is wrong with a play, or "" if nothing is.

    The functions below that check one part of a move also return a reason or "".
    """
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
