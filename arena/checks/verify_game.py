"""Checks one published game: its deal, its moves and its result."""

from collections import deque

from arena.leaderboard.game_log import LoggedGame, moves_digest
from arena.play.record import GameResult
from arena.rules import Game, IllegalMove, Rules
from arena.rules.notation import FORFEIT, from_token
from arena.text import shorten
from arena.tournament.deals import deal, seating


class Mismatch(Exception):
    """Something in a published folder is wrong. The message names it."""


def check_deal(game: LoggedGame, seed: str | None, voids: int, *, paired: bool) -> None:
    if game.seats != seating(game.variant, game.members, game.number):
        raise Mismatch("its bots are not in the seats that the schedule gives them")
    if game.attempt < voids:
        raise Mismatch("it is listed as void, yet it is counted")
    if seed is not None:
        dealt = deal(seed, game.variant, game.members, game.number, game.attempt, paired=paired)
        if dealt.key.hex() != game.key:
            raise Mismatch("its cards were not dealt from the seed")
        if dealt.game != game.game:
            raise Mismatch(f"the seed gives it the id {dealt.game}")


def check_moves(played: LoggedGame, rules: Rules) -> None:
    try:
        game = played.dealt(rules)
    except ValueError:
        raise Mismatch("its key is not hexadecimal") from None
    _replay(played, game)
    if game.outcome is None:
        raise Mismatch(f"its moves stop at step {game.step}, before the game is over")
    result = GameResult.of(game, played.absent, played.faults)
    for part in GameResult.__struct_fields__:
        if (said := getattr(played, part)) != (true := getattr(result, part)):
            raise Mismatch(
                f"its result has {part} {_shown(said)}, but the moves give {_shown(true)}"
            )
    if moves_digest(played.moves) != played.moves_sha256:
        raise Mismatch("a move was changed: the moves do not match moves_sha256")


def _replay(played: LoggedGame, game: Game) -> None:
    faults = deque(played.faults)
    for token in played.moves.split():
        struck = bool(faults) and (faults[0].step, faults[0].seat) == (game.step, game.seat)
        if struck:
            faults.popleft()
        where = f"move {shorten(token, 20)} at step {game.step}"
        try:
            if token == FORFEIT:
                if not struck:
                    raise Mismatch(f"seat {game.seat} forfeits at step {game.step} with no fault")
                game.forfeit()
            elif struck and (from_token(token),) != game.legal_moves()[:1]:
                raise Mismatch(f"{where} follows a fault, but is not the first legal move")
            else:
                game.apply(from_token(token))
        except IllegalMove as error:
            raise Mismatch(f"{where} is illegal: {error}") from None
    if faults:
        raise Mismatch(f"seat {faults[0].seat} had no move to fail at step {faults[0].step}")


def _shown(value: object) -> str:
    return str(list(value) if isinstance(value, tuple) else value)
