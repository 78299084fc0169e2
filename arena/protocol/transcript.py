"""A game together with what each seat has been told, which is all that its messages need."""

from arena.protocol.messages import PROTOCOL, GameOver, LastFault, MoveRequest, PastMove, past_move
from arena.rules.game import Game
from arena.rules.moves import Move
from arena.rules.view import view_of


class Transcript:
    def __init__(self, game: Game, game_id: str) -> None:
        self.game = game
        self.game_id = game_id
        self.moves: list[PastMove] = []
        self._told = [0] * game.rules.players

    def apply(self, move: Move) -> None:
        seat = self.game.seat
        self.game.apply(move)
        self.moves.append(past_move(seat, move))

    def move_request(
        self, move_ms: int, bank_ms: int, last_fault: LastFault | None = None, *, copy: bool = True
    ) -> MoveRequest:
        """The next request for the seat to play. Its history is not sent to that seat again."""
        return view_of(
            self.game,
            MoveRequest,
            copy=copy,
            protocol=PROTOCOL,
            game=self.game_id,
            move_ms=move_ms,
            bank_ms=bank_ms,
            history=self._news_for(self.game.seat),
            last_fault=last_fault,
        )

    def game_over(self, seat: int, last_fault: LastFault | None = None) -> GameOver:
        outcome = self.game.outcome
        assert outcome is not None
        return GameOver(
            protocol=PROTOCOL,
            game=self.game_id,
            seat=seat,
            ending=outcome.ending.value,
            winners=list(outcome.winners),
            stock_sizes=[len(stock) for stock in self.game.stocks],
            history=self._news_for(seat),
            last_fault=last_fault,
        )

    def _news_for(self, seat: int) -> list[PastMove]:
        news = self.moves[self._told[seat] :]
        self._told[seat] = len(self.moves)
        return news
