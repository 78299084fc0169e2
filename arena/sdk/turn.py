"""Tools for looking ahead from a view, with only the visible cards or with the others guessed.

A *view* is what the seat to play can see of the game. A *plan* is several moves of one turn, which
a bot sends in one reply. A plan has to stop where a hidden card would be revealed.
"""

from collections.abc import Hashable
from enum import StrEnum
from typing import Any, Self

from arena.rules import Discard, Game, IllegalMove, Move, Play
from arena.rules import view as views
from arena.rules.game import as_move
from arena.sdk.bot import View, as_view
from arena.sdk.local import key_from


def unseen_cards(view: View | dict[str, Any]) -> list[int]:
    """Return the cards of the draw pile, the other hands and the covered stocks, sorted."""
    return views.unseen_cards(as_view(view))


def deal(view: View | dict[str, Any], seed: int | str) -> Game:
    """Return a game that fits `view`, with the hidden cards dealt at random by `seed`."""
    view = as_view(view)
    # A "discard-all" turn ends by discarding the whole hand, and no play is legal once those
    # discards have begun. If they have not begun and no play is legal, a discard must come next
    # anyway, so the two cases need not be told apart.
    only_discards = bool(view.hand) and not isinstance(view.legal_moves[0], Play)
    discarding = view.rules.style == "discard-all" and only_discards
    return views.redeal(view, key_from(seed), discarding=discarding)


class Stop(StrEnum):
    """Why a plan can go no further."""

    STOCK_PLAYED = "stock_played"  # an unknown card is now on top of the stock, or you have won
    CARDS_DRAWN = "cards_drawn"  # the hand ran out and was refilled with unknown cards
    TURN_OVER = "turn_over"


class Turn:
    """Your turn after some trial moves. It never changes, and it shows no hidden card.

    `moves` is the plan that leads here. Once `stop` is set there are no legal moves: send the
    plan, and you are asked again if the turn goes on.
    """

    __slots__ = ("_game", "_seat", "hand", "moves", "stop")

    def __init__(self, view: View | dict[str, Any]) -> None:
        view = as_view(view)
        self._game = deal(view, seed=0)
        self._seat = view.seat
        self.hand: tuple[int, ...] = tuple(view.hand)  # without any cards that were drawn
        self.moves: tuple[Move, ...] = ()
        self.stop: Stop | None = None

    @property
    def legal_moves(self) -> tuple[Move, ...]:
        return () if self.stop else self._game.legal_moves()

    @property
    def needs(self) -> tuple[int, ...]:
        """The card that each building pile takes next."""
        return tuple([len(pile) + 1 for pile in self._game.building])

    @property
    def discards(self) -> tuple[tuple[int, ...], ...]:
        """Your discard piles, each with its top card last."""
        return tuple(map(tuple, self._game.discards[self._seat]))

    @property
    def key(self) -> Hashable:
        """A value that is equal for plans that lead from one view to the same position.

        A search can use it to visit each position only once.
        """
        return self.stop, self.hand, self.discards, tuple(sorted(self.needs))

    def after(self, move: Move | dict[str, Any]) -> Self:
        """Return the turn one move on, or raise `IllegalMove` with the reason."""
        if self.stop:
            raise IllegalMove(f"the plan has to stop here ({self.stop}): send it as it is")
        later = object.__new__(type(self))
        later._seat, later.hand, later.stop = self._seat, self.hand, None
        later._game = game = self._game.copy()
        game.apply(move := as_move(move))
        later.moves = (*self.moves, move)
        if isinstance(move, Discard) or (isinstance(move, Play) and move.source == "hand"):
            place = self.hand.index(move.card)
            later.hand = self.hand[:place] + self.hand[place + 1 :]
        if isinstance(move, Play) and move.source == "stock":
            later.stop = Stop.STOCK_PLAYED
        elif game.turns or game.outcome:
            later.stop = Stop.TURN_OVER
        elif len(game.hands[self._seat]) > len(later.hand):
            later.stop = Stop.CARDS_DRAWN
        return later
