"""What the thinker's process runs, and the messages that it takes and sends."""

import importlib
import os
import traceback
from functools import cache
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec import Struct

from arena.engine.judge import best_line
from arena.referee.record import PlayedGame
from arena.rules import Move, Rules
from arena.rules.notation import to_token
from arena.sdk import View
from arena.sdk.bot import checked
from arena.site.habits import find_mistakes
from arena.site.replay import frame_of
from arena.site.review import Reviewer, review_of
from arena.storage.analysis import ReviewFile
from arena.system.parent_process import Parent, step_back
from sample_bots import MODULES, champion


class _Order(Struct, frozen=True, tag=True):
    def carry_out(self) -> object:
        raise NotImplementedError


class Choose(_Order, frozen=True):
    """Gives a sample bot's reply."""

    sample: str
    request: bytes

    def carry_out(self) -> object:
        bot = importlib.import_module(MODULES[self.sample]).choose
        choice = checked(bot(msgspec.json.decode(self.request, type=View)))
        return {"move" if isinstance(choice, int) else "moves": choice}


class Hint(_Order, frozen=True):
    """Gives the best move, as in a frame. In a variant that cannot be judged, it is champion's."""

    request: bytes

    def carry_out(self) -> object:
        view = msgspec.json.decode(self.request, type=View)
        line = best_line(view) or champion.choose(view)
        move = line if isinstance(line, Move) else line[0]
        return {"move": frame_of(to_token(move), view.seat, view.rules)}


@cache
def _reviewer(store: bytes) -> Reviewer:
    return Reviewer(ReviewFile(Path(os.fsdecode(store))))


class FindMistakes(_Order, frozen=True):
    """Gives one seat's mistakes in a stored game, from the store's review file if it has them."""

    store: bytes  # its path
    game: PlayedGame
    rules: Rules
    seat: int

    def carry_out(self) -> object:
        return _reviewer(self.store).mistakes(self.game, self.rules, self.seat)


class ReviewStored(_Order, frozen=True):
    """Gives a stored game's review, from the store's review file if it has it."""

    store: bytes  # its path
    game: PlayedGame
    rules: Rules

    def carry_out(self) -> object:
        return _reviewer(self.store).review(self.game, self.rules)


class Review(_Order, frozen=True):
    """Gives the review of a game that is in no store, with the mistakes of `seats`."""

    game: PlayedGame
    rules: Rules
    seats: tuple[int, ...]

    def carry_out(self) -> object:
        by_seat = (find_mistakes(self.game, self.rules, seat) for seat in self.seats)
        return review_of(self.game, self.rules, by_seat)


class StepBack(_Order, frozen=True):
    """From now on, the process gets only the time that no other wants."""

    def carry_out(self) -> None:
        step_back()


Order: TypeAlias = Choose | Hint | FindMistakes | ReviewStored | Review | StepBack


class Outcome(Struct):
    json: bytes = b""
    bug: str | None = None


if __name__ == "__main__":
    site: Parent[Order] = Parent(Order)
    while True:
        order = site.receive()
        try:
            site.send(Outcome(msgspec.json.encode(order.carry_out())))
        except Exception:
            site.send(Outcome(bug=traceback.format_exc()))
