"""Plays whole games between bot functions, in this process, with no HTTP and no clock."""

import hashlib
from collections.abc import Sequence

from arena.protocol.transcript import Transcript
from arena.rules import PRESETS, Game, Outcome, Rules, RulesError
from arena.sdk.bot import Bot, checked
from arena.system.errors import did_you_mean

# There is no clock here, so the views show the referee's default time limits.
_MOVE_MS, _BANK_MS = 1000, 3000


def key_from(seed: int | str) -> bytes:
    """Return the shuffle key that a user's seed stands for."""
    return hashlib.sha256(str(seed).encode()).digest()


def rules_of(rules: Rules | str) -> Rules:
    """Return `rules`, or the preset that it names."""
    if not isinstance(rules, str):
        return rules
    if rules not in PRESETS:
        raise RulesError(f'"{rules}" is no preset. {did_you_mean(rules, PRESETS)}')
    return PRESETS[rules]


def play_game(bots: Sequence[Bot], rules: Rules | str = "classic", *, seed: int | str) -> Outcome:
    """Deal a game from `seed`, play it, and return its outcome. `rules` may name a preset."""
    return _play(dealt(rules_of(rules), seed), bots)


def dealt(rules: Rules, seed: int | str) -> Transcript:
    """Return a new game that was dealt from `seed`, ready to be played."""
    key = key_from(seed)
    return Transcript(Game(rules, key), hashlib.sha256(key).hexdigest()[:16])


def play_out(game: Game, bots: Sequence[Bot]) -> Outcome:
    """Play `game` from where it stands to its end, and return the outcome.

    `game` is changed in place. `bots` has one bot for each seat.
    """
    return _play(Transcript(game, "local"), bots)


def _play(transcript: Transcript, bots: Sequence[Bot]) -> Outcome:
    game = transcript.game
    if len(bots) != game.rules.players:
        raise ValueError(
            f'"{game.rules.name}" has {game.rules.players} seats, so it takes as many bots, '
            f"not {len(bots)}. arena.rules.custom_rules makes other tables."
        )
    for seat in transcript.decisions():
        try:
            if seat is not None:
                view = transcript.move_request(_MOVE_MS, _BANK_MS)
                transcript.apply_choice(checked(bots[seat](view)))
        except Exception as error:
            error.add_note(f"It was the move of seat {seat}, at step {game.step}.")
            raise
    assert game.outcome is not None
    return game.outcome
