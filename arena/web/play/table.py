"""One game between a person and bots, and all that the person's browser is told of it."""

import logging
import math
import secrets
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import asdict

from arena.bots.interface import Bot, Reply
from arena.protocol.messages import Hello
from arena.protocol.transcript import Transcript
from arena.referee.record import GameResult, PlayedGame
from arena.referee.referee import Player, Referee, RefereedGame
from arena.rules import Game, IllegalMove, Move, Rules
from arena.rules.describe import ENDINGS_IN_WORDS
from arena.rules.notation import replay, to_token
from arena.site.replay import Frame, frame_of, move_between, places_seen
from arena.text import printable

SEAT = 0  # the person's, who so goes first
_log = logging.getLogger("arena.web")


class Person:
    """The kind of bot whose replies come from a browser."""

    name, hello, concurrency, requests_per_minute = "You", Hello(), 1, math.inf
    shares_cores, not_before = False, 0.0

    def __init__(self) -> None:
        self.choices, self._chosen = trio.open_memory_channel[Move](math.inf)

    async def ask(self, request: bytes) -> Reply:
        return Reply((await self._chosen.receive(),))

    async def aclose(self) -> None:
        pass


class TableState(Struct):
    """What the person may know. The frames are those of replay.py, less the hidden cards."""

    start: int  # the position that `frames` go on from
    frames: list[Frame]
    places: list[list[int | None]]  # after them
    seat: int | None  # to play, or None once the game is over
    moves: list[Frame]  # the person's legal ones
    out: list[bool]
    faults: list[tuple[int, str]]  # each with its seat
    winners: tuple[int, ...]
    ending: str | None
    broken: bool
    refusal: str | None = None


class Table:
    """Use it only on the thinker's loop.

    The referee makes forced moves at once, but a person should make their own. So the game that
    they see follows the referee's, and waits for them at each move of theirs.
    """

    def __init__(
        self, rules: Rules, key: bytes, bots: Sequence[Player], referee: Referee, owner: str
    ) -> None:
        self.id = secrets.token_hex(16)
        self.rules, self.owner, self.used_at = rules, owner, time.monotonic()
        self.opponent = bots[0].bot.name
        self.names = [Person.name, *_numbered([each.bot for each in bots])]
        self.game = Game(rules, key)
        self.tokens: list[str] = []
        self._key, self._person, self._referee = key, Person(), referee
        self._players = [referee.player(self._person, timed=False), *bots]
        self._game_id = secrets.token_hex(8)
        self._refereed = RefereedGame(
            self._game_id, rules, key, self._players, referee.limits, lambda _: None
        )
        self._places = places_seen(self.game, SEAT)
        self._frames: list[Frame] = []
        self._playing, self._is_broken = trio.CancelScope(), False

    async def play(self) -> None:
        async with AsyncExitStack() as stack:
            for player in self._players:
                stack.push_async_callback(player.aclose)
            with self._playing:
                try:
                    record = await self._refereed.play(self._referee.watch)
                except Exception:
                    self._is_broken = True
                    raise
                # A fault's detail can name cards in the bot's hand, so no page shows it.
                for each in record.evidence:
                    fault = f"{self.names[each.seat]} at step {each.step}: {each.kind}"
                    _log.warning("%s", printable(f"Fault of {fault}: {each.detail}"))

    def close(self) -> None:
        self._playing.cancel()

    def waits_for_bots(self) -> bool:
        """First takes in the moves that they have made."""
        game = self.game
        for token in self._refereed.tokens()[len(self.tokens) :]:
            if game.seat == SEAT:
                break
            self._make(token)
        return game.outcome is None and game.seat != SEAT and not self._is_broken

    def move(self, position: int, source: int, target: int, card: int) -> None:
        """Make the person's move, or raise `IllegalMove`. `position` is the one that they saw.

        A browser sends a move again if the reply was lost, so a move that was made is no error.
        """
        game = self.game
        if 0 <= position < len(self._frames):
            made_from, made_to, made_card, *_ = self._frames[position]
            if (made_from, made_to, max(made_card, 0)) == (source, target, card):
                return
        if position != len(self.tokens) or game.seat != SEAT:
            raise IllegalMove("the game has moved on, so that move was not made")
        move = move_between(source, target, card, SEAT, self.rules)
        is_asked = len(game.legal_moves()) > 1
        game.copy().apply(move)
        self._make(to_token(move))
        if is_asked:
            self._person.choices.send_nowait(move)

    def _make(self, token: str) -> None:
        source, target, card = frame_of(token, self.game.seat, self.rules)
        if not card and target >= len(self._places) - 1 - self.rules.building_piles:
            card = -len(self._places[target]) - 1  # a wild, as the number that it stands for
        next(replay(self.game, token))
        before, self._places = self._places, places_seen(self.game, SEAT)
        changes = [
            (place, 0, *cards)
            for place, cards in enumerate(self._places)
            if cards != before[place] or place in (source, target)
        ]
        self._frames.append((source, target, card, *changes))
        self.tokens.append(token)

    def state(self, start: int | None = None) -> TableState:
        game, outcome = self.game, self.game.outcome
        start = len(self._frames) if start is None else max(0, min(start, len(self._frames)))
        legal = game.legal_moves() if game.seat == SEAT else ()
        faults = [each for each in self._refereed.faults if each.step <= game.step]
        return TableState(
            start=start,
            frames=self._frames[start:],
            places=self._places,
            seat=None if outcome else game.seat,
            moves=[frame_of(to_token(move), SEAT, self.rules) for move in legal],
            out=game.out[:],
            faults=[(fault.seat, fault.kind) for fault in faults],
            winners=outcome.winners if outcome else (),
            ending=ENDINGS_IN_WORDS[outcome.ending] if outcome else None,
            broken=self._is_broken,
        )

    def request(self) -> bytes | None:
        """What a bot in the person's seat would be sent, if it is their move."""
        if self.game.seat != SEAT or self.game.outcome:
            return None
        return msgspec.json.encode(Transcript(self.game, self._game_id).move_request(0, 0))

    def played(self) -> PlayedGame | None:
        """It holds the key, and with it every card, so there is none until the game is over."""
        if self.game.outcome is None:
            return None
        return PlayedGame(
            **asdict(GameResult.of(self.game, (), self._refereed.faults)),
            game=self._game_id,
            variant=self.rules.name,
            seats=("Player", *self.names[1:]),  # a replay speaks in the third person
            number=0,
            attempt=0,
            seed_sha256="",
            key=self._key.hex(),
            moves=" ".join(self.tokens),
        )


def _numbered(bots: Sequence[Bot]) -> list[str]:
    if len(bots) == 1:
        return [bots[0].name]
    return [f"{bot.name} {seat}" for seat, bot in enumerate(bots, start=1)]
