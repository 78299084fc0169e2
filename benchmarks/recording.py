"""Plays a game in this process, and keeps what the analysis needs of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from arena.protocol.transcript import Transcript
from arena.rules import Game, Rules
from arena.rules.notation import FORFEIT, to_token
from arena.sdk import Choice, View
from arena.sdk.bot import checked
from arena.sdk.local import key_from

Player: TypeAlias = Callable[[View], Choice | None]  # a bot, which may return None to forfeit


class Recorded(NamedTuple):
    """A played game. Its first three fields are the arguments of `luck_by_seat` and `chart`."""

    rules: Rules
    key: bytes
    moves: str
    shares: tuple[float, ...]


def record(players: Sequence[Player], rules: Rules, seed: int | str) -> Recorded:
    """Play a game between `players`, dealt from `seed`."""
    transcript, forfeits = Transcript(Game(rules, key := key_from(seed)), ""), []
    game = transcript.game
    for seat in transcript.decisions():
        if seat is None:
            continue
        if (choice := players[seat](transcript.move_request(0, 0))) is None:
            forfeits.append(game.step)
            game.forfeit()
        else:
            transcript.apply_choice(checked(choice))
    tokens = [to_token(move) for move in transcript.moves]
    for step in reversed(forfeits):
        tokens.insert(step, FORFEIT)
    assert game.outcome is not None
    winners = game.outcome.winners
    shares = tuple((seat in winners) / len(winners) for seat in range(rules.players))
    return Recorded(rules, key, " ".join(tokens), shares)
