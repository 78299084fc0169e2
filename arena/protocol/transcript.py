"""The game loop, without I/O: who must be asked, what they are sent, and what their choice does."""

from collections.abc import Iterator

from arena.protocol.messages import PROTOCOL, GameOver, LastFault, MoveRequest, PastMove, past_move
from arena.protocol.replies import Choice
from arena.rules.game import Game, IllegalMove
from arena.rules.moves import Move
from arena.rules.notation import apply_unchecked
from arena.rules.view import view_of
from arena.system.text import shorten

_FORCED_MOVES_AT_ONCE = 256


class Transcript:
    """A game with the moves made so far, and how many of them each seat has been sent."""

    def __init__(self, game: Game, game_id: str) -> None:
        self.game = game
        self.game_id = game_id
        self.moves: list[PastMove] = []
        self._moves_sent = [0] * game.rules.players

    def apply(self, move: Move) -> None:
        """Make one move and record it, or raise `IllegalMove`."""
        seat = self.game.seat
        self.game.apply(move)
        self.moves.append(past_move(seat, move))

    def decisions(self) -> Iterator[int | None]:
        """Make the forced moves, and yield the seat to play wherever it has a choice.

        A move is forced if it is the only legal one. When a seat is yielded, the caller must make
        a move or forfeit. During a long series of forced moves this yields None now and then, so
        that an event loop can see to its other games.
        """
        game = self.game
        while legal := game.legal_moves():
            if len(legal) > 1:
                yield game.seat
            else:
                self.apply(legal[0])
                if game.step % _FORCED_MOVES_AT_ONCE == 0:
                    yield None

    def apply_choice(self, choice: Choice) -> None:
        """Make the move, or the plan of several moves, that a bot chose.

        Any moves of a plan that come after the end of the bot's turn are ignored.

        Raise `IllegalMove` at the first illegal move. A plan's moves before that one stand.
        """
        game = self.game
        if isinstance(choice, int):
            legal = game.legal_moves()
            if not 0 <= choice < len(legal):
                raise IllegalMove(
                    f"there is no move {shorten(str(choice), 20)}: "
                    f"legal_moves runs from 0 to {len(legal) - 1}"
                )
            self.moves.append(past_move(game.seat, legal[choice]))
            apply_unchecked(game, legal[choice])  # it is known to be legal
            return
        turn = game.turns
        for index, move in enumerate(choice):
            try:
                self.apply(move)
            except IllegalMove as error:
                where = f"moves[{index}] of the plan: " if len(choice) > 1 else ""
                raise IllegalMove(f"{where}{error}") from None
            if game.turns != turn or game.outcome is not None:
                return

    def move_request(
        self, move_ms: int, bank_ms: int, last_fault: LastFault | None = None, *, copy: bool = True
    ) -> MoveRequest:
        """Return the next request for the seat to play.

        Its history has the moves that this seat has not been sent yet, and they now count as sent.
        """
        view = view_of(self.game, copy=copy)
        # The fields are spelt out, because passing them with ** would take longer than all the rest
        # of this method.
        return MoveRequest(
            step=view.step,
            rules=view.rules,
            seat=view.seat,
            hand=view.hand,
            building=view.building,
            players=view.players,
            draw_size=view.draw_size,
            set_aside=view.set_aside,
            legal_moves=view.legal_moves,
            protocol=PROTOCOL,
            game=self.game_id,
            move_ms=move_ms,
            bank_ms=bank_ms,
            history=self._take_history(view.seat),
            last_fault=last_fault,
        )

    def game_over(self, seat: int, last_fault: LastFault | None = None) -> GameOver:
        """Return the closing message for `seat`. The game must be over."""
        outcome = self.game.outcome
        assert outcome is not None
        return GameOver(
            protocol=PROTOCOL,
            game=self.game_id,
            seat=seat,
            ending=outcome.ending.value,
            winners=list(outcome.winners),
            stock_sizes=[len(stock) for stock in self.game.stocks],
            history=self._take_history(seat),
            last_fault=last_fault,
        )

    def _take_history(self, seat: int) -> list[PastMove]:
        unsent = self.moves[self._moves_sent[seat] :]
        self._moves_sent[seat] = len(self.moves)
        return unsent
