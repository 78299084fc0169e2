"""A variant's rules, and a game's ending, in words."""

from collections.abc import Sequence

from arena.rules.game import Ending
from arena.rules.moves import WILD
from arena.rules.variants import Rules
from arena.system.text import counted

ENDINGS_IN_WORDS = {
    Ending.STOCK_EMPTY: "the last stock card was played",
    Ending.FORFEIT: "the other seats forfeited",
    Ending.BLOCKED: "nobody could move a card, so the smallest stock wins",
    Ending.TURN_LIMIT: "the turn limit was reached, so the smallest stock wins",
}


def cards_text(cards: Sequence[int]) -> str:
    return f"[{' '.join('W' if card == WILD else str(card) for card in cards)}]"


def describe_rules(rules: Rules) -> list[str]:
    """A few sentences that tell a spectator how this variant is played."""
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
