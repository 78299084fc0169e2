"""Checks one game: its deal, its moves, its faults and its result."""

from collections import Counter, deque

from arena.formats.interface import Format
from arena.publishing.folder import LoggedGame, moves_digest
from arena.publishing.verify.reading import Mismatch
from arena.referee.record import GameResult
from arena.rules import Game, IllegalMove, Rules
from arena.rules.notation import FORFEIT, from_token
from arena.text import counted, shorten


def check_deal(game: LoggedGame, seed: str | None, voids: int, format: Format) -> None:
    dealt = format.deal(seed or "", game.scheduled, game.attempt)
    if game.seats != dealt.seats:
        raise Mismatch("its bots are not in the seats that the schedule gives them")
    if game.attempt < voids:
        raise Mismatch("it is listed as void, yet it is counted")
    if seed is not None:
        if dealt.key.hex() != game.key:
            raise Mismatch("its cards were not dealt from the seed")
        if dealt.game != game.game:
            raise Mismatch(f"the seed gives it the id {dealt.game}")


def check_moves(played: LoggedGame, rules: Rules) -> None:
    try:
        game = played.dealt(rules)
    except ValueError:
        raise Mismatch("its key is not hexadecimal") from None
    if list(played.absent) != [seat for seat in range(rules.players) if seat in played.absent]:
        raise Mismatch("its absent seats are not seats of its table, in order")
    _replay(played, game)
    if game.outcome is None:
        raise Mismatch(f"its moves stop at step {game.step}, before the game is over")
    result = GameResult.of(game, played.absent, played.faults, played.limits)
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


def check_strikes(game: LoggedGame) -> None:
    """A seat forfeits at its last strike, and no sooner. Its moves must have been checked."""
    if game.limits is None:
        return
    strikes, faults = game.limits.strikes, Counter(fault.seat for fault in game.faults)
    for seat in range(len(game.seats)):
        forfeits = seat in game.forfeits and seat not in game.absent
        if faults[seat] > strikes or forfeits != (faults[seat] == strikes):
            raise Mismatch(
                f"seat {seat} {'forfeits' if forfeits else 'plays on'} after "
                f"{counted(faults[seat], 'fault')}, but the limit is {counted(strikes, 'strike')}"
            )


def _shown(value: object) -> str:
    return str(list(value) if isinstance(value, tuple) else value)
