"""A game in progress: the deal, the legal moves, and what each move does."""

from collections.abc import Collection
from typing import Any, Self

from msgspec import ValidationError, convert

from arena.rules.describe import why_illegal
from arena.rules.moves import PASS, WILD, Discard, Move, Play, move_table
from arena.rules.state import Ending, Outcome, Table, shuffled
from arena.rules.variants import Rules

MAX_MOVES = 20_000


class IllegalMove(ValueError):
    """A move that the rules do not allow now. The message says why."""


def as_move(move: Move | dict[str, Any]) -> Move:
    """Return `move` as a `Move`, converting it if it is in its JSON form."""
    try:
        return convert(move, Move) if isinstance(move, dict) else move
    except ValidationError as error:
        raise IllegalMove(f"this is no move: {error}") from None


class Game(Table):
    """A game in progress, hidden cards included. In every pile the top card is last.

    Read its attributes freely, and change it only through `apply` and `forfeit`.
    """

    def __init__(self, rules: Rules, key: bytes, *, absent: Collection[int] = ()) -> None:
        """Deal a game. `key` decides every shuffle, and `absent` seats are out from the start."""
        self._lay_out(rules, key)
        self.draw_pile = shuffled(rules.deck(), key, 0)
        for seat in range(rules.players):
            self.stocks[seat] = self.draw_pile[-rules.stock :]
            del self.draw_pile[-rules.stock :]
            self.out[seat] = seat in absent
        if self.out.count(False) <= 1:
            self._finish(Ending.FORFEIT)
        else:
            self.seat = self.out.index(False)
            self._start_turn()

    def _lay_out(self, rules: Rules, key: bytes) -> None:
        seats = range(rules.players)
        self.rules = rules
        self.stocks = [[] for _ in seats]
        self.hands = [[] for _ in seats]
        self.discards = [[[] for _ in range(rules.discard_piles)] for _ in seats]
        self.building = [[] for _ in range(rules.building_piles)]
        self.draw_pile = []
        self.set_aside = [0] * (rules.top + 1)
        self.out = [False for _ in seats]
        self.seat = 0
        self.step = 0
        self.turns = 0
        self.outcome: Outcome | None = None
        self._discarding = False
        self._key = key
        self._reshuffles = 0
        # The game is blocked once every seat has had a turn in which no card moved.
        self._card_moved = False
        self._idle_seats: frozenset[int] = frozenset()
        self._table = move_table(rules.building_piles, rules.discard_piles)
        self._legal: tuple[Move, ...] | None = None

    @classmethod
    def _in_mid_turn(cls, rules: Rules, key: bytes, *, discarding: bool = False) -> Self:
        """Return a game with no cards dealt, for code that places the cards itself.

        `discarding` says that the seat to play has begun the discards of a "discard-all" turn,
        which ends by discarding the whole hand.
        """
        game = cls.__new__(cls)
        game._lay_out(rules, key)
        game._discarding = discarding
        return game

    def copy(self) -> Self:
        """Return an independent game in the same state."""
        duplicate = type(self).__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        duplicate.stocks = [stock[:] for stock in self.stocks]
        duplicate.hands = [hand[:] for hand in self.hands]
        duplicate.discards = [[pile[:] for pile in piles] for piles in self.discards]
        duplicate.building = [pile[:] for pile in self.building]
        duplicate.draw_pile = self.draw_pile[:]
        duplicate.set_aside = self.set_aside[:]
        duplicate.out = self.out[:]
        return duplicate

    def legal_moves(self) -> tuple[Move, ...]:
        """Return the legal moves of the seat to play. There are none once the game is over.

        The protocol fixes their order: plays from the stock, from the hand and from the discard
        piles, and then the discards or the pass.
        """
        if self._legal is None:
            self._legal = tuple(self._list_moves())
        return self._legal

    def _list_moves(self) -> list[Move]:
        rules, table, seat = self.rules, self._table, self.seat
        cards: list[int] = []
        for card in self.hands[seat]:
            if not cards or card != cards[-1]:
                cards.append(card)
        if cards and cards[0] == WILD:
            cards.append(cards.pop(0))  # wilds go last
        moves: list[Move] = []
        if not self._discarding:
            needs = [len(pile) + 1 for pile in self.building]
            playable = {WILD, *needs}
            if (card := self.stocks[seat][-1]) in playable:
                _add_plays(moves, table.from_stock[card], card, needs)
                if rules.stock_first:
                    return moves
            for card in cards:
                if card in playable:
                    _add_plays(moves, table.from_hand[card], card, needs)
            for number, pile in enumerate(self.discards[seat]):
                if pile and (card := pile[-1]) in playable:
                    _add_plays(moves, table.from_discard[number][card], card, needs)
            if moves and rules.must_play:
                return moves
        for card in cards:
            moves += table.discards[card]
        if not cards:
            moves.append(PASS)
        return moves

    def apply(self, move: Move | dict[str, Any]) -> None:
        """Make `move` for the seat to play, or raise `IllegalMove` and change nothing."""
        if move not in (self._legal or self.legal_moves()):
            if isinstance(move, dict):
                return self.apply(as_move(move))
            raise IllegalMove(why_illegal(self, move, self.legal_moves(), self._discarding))
        return self._make(move)

    def _make(self, move: Move) -> None:
        self._legal = None
        self.step += 1
        if isinstance(move, Play):
            self._play(move)
        elif isinstance(move, Discard):
            self._discard(move)
        else:
            self._end_turn()
        if self.step >= MAX_MOVES and self.outcome is None:
            self._finish(Ending.TURN_LIMIT)

    def forfeit(self) -> None:
        """Put the seat to play out of the game. Its cards stay where they lie."""
        if self.outcome is not None:
            raise IllegalMove("the game is over")
        self._legal = None
        self.out[self.seat] = True
        self._end_turn()

    def _play(self, move: Play) -> None:
        seat = self.seat
        if move.from_pile is not None:
            self.discards[seat][move.from_pile].pop()
        elif move.source == "hand":
            self.hands[seat].remove(move.card)
        else:
            self.stocks[seat].pop()
        self._card_moved = True
        pile = self.building[move.pile]
        pile.append(move.card)
        if len(pile) == self.rules.top:
            for card in pile:
                self.set_aside[card] += 1
            pile.clear()
        if not self.stocks[seat]:
            self._finish(Ending.STOCK_EMPTY)
        elif not self.hands[seat]:
            self._fill_hand()

    def _discard(self, move: Discard) -> None:
        hand = self.hands[self.seat]
        hand.remove(move.card)
        self.discards[self.seat][move.pile].append(move.card)
        self._card_moved = True
        if hand and self.rules.style == "discard-all":
            self._discarding = True
        else:
            self._end_turn()

    def _end_turn(self) -> None:
        self.turns += 1
        self._discarding = False
        self._idle_seats = frozenset() if self._card_moved else self._idle_seats | {self.seat}
        out = self.out
        if out.count(False) == 1:
            self._finish(Ending.FORFEIT)
        elif self._idle_seats and self._idle_seats.issuperset(self._seats_in()):
            self._finish(Ending.BLOCKED)
        elif self.turns >= self.rules.max_turns or self.step >= MAX_MOVES:
            self._finish(Ending.TURN_LIMIT)
        else:
            seat = (self.seat + 1) % len(out)
            while out[seat]:
                seat = (seat + 1) % len(out)
            self.seat = seat
            self._start_turn()

    def _start_turn(self) -> None:
        self._card_moved = False
        if self.rules.style == "stacks":
            stacks = self.discards[self.seat]
            for stack, card in zip(stacks, self._draw(len(stacks)), strict=False):
                stack.append(card)
        else:
            self._fill_hand()

    def _fill_hand(self) -> None:
        hand = self.hands[self.seat]
        hand += self._draw(self.rules.hand - len(hand))
        hand.sort()

    def _draw(self, count: int) -> list[int]:
        """Take up to `count` cards from the draw pile.

        If the draw pile runs out, the cards of the finished building piles are shuffled into a new
        one.
        """
        drawn = self.draw_pile[: -count - 1 : -1]
        del self.draw_pile[len(self.draw_pile) - len(drawn) :]
        if len(drawn) < count and any(self.set_aside):
            self._reshuffles += 1
            cards = [card for card, copies in enumerate(self.set_aside) for _ in range(copies)]
            self.draw_pile = shuffled(cards, self._key, self._reshuffles)
            self.set_aside = [0] * len(self.set_aside)
            drawn += self._draw(count - len(drawn))
        if drawn:
            self._card_moved = True
        return drawn

    def _seats_in(self) -> list[int]:
        return [seat for seat, out in enumerate(self.out) if not out]

    def _finish(self, ending: Ending) -> None:
        sizes = [len(stock) for stock in self.stocks]
        seats = self._seats_in()
        fewest = min((sizes[seat] for seat in seats), default=0)
        winners = tuple(seat for seat in seats if sizes[seat] == fewest)
        points = 25 + 5 * (sum(sizes) - fewest) if len(winners) == 1 else 0
        self.outcome = Outcome(ending, winners, points)
        self._legal = ()


def _add_plays(moves: list[Move], by_pile: tuple[Play, ...], card: int, needs: list[int]) -> None:
    """Add to `moves` those of a card's plays that the building piles accept.

    `by_pile` has the card's play onto each building pile, and `needs` has the card that each
    building pile takes next.
    """
    if card == WILD:
        moves += by_pile
    elif needs.count(card) == 1:
        moves.append(by_pile[needs.index(card)])
    else:
        moves += [play for play in by_pile if needs[play.pile] == card]
