"""A game's replay page, and the frames that replay.js plays on it.

A frame lists the changes that one move makes to the card table, so the script needs no rules.

A *place* is a list of numbers. Each seat has its stock, its hand and its discard piles, in that
order. The building piles follow, where a wild that stands for `n` is `-n`. The last place holds
two counts: the draw pile's cards, and those set aside.

A frame is `[seat, source, target, card, *changes]`, where `source` and `target` are places. A
change is `[place, kept, *added]`: cut the place down to `kept` numbers, then add the others.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from arena.referee.record import PlayedGame
from arena.rules import Discard, Game, Move, Play, Rules
from arena.rules.describe import ENDINGS_IN_WORDS
from arena.rules.notation import replay
from arena.site.rendering import Site, game_address, render

# In place of a source, for the moves that take no card.
PASSED, FORFEITED = -1, -2

Frame = list[int | list[int]]


class MarkedFault(Struct, frozen=True):
    position: int  # how many frames have been shown once it has happened
    seat: int
    kind: str


class ReplayFrames(Struct):
    top: int
    places: list[list[int]]  # before the first move
    absent: tuple[int, ...]
    frames: list[Frame]
    turns: list[int]  # the position at which each turn starts
    faults: list[MarkedFault]


def replay_page(
    site: Site,
    game: PlayedGame,
    rules: Rules,
    *,
    root: str | None = None,
    link_bots: bool = False,
    notice: str | None = None,
    back: tuple[str, str] | None = None,
) -> str:
    """`link_bots` needs every seat's bot to have a page. `back` is a link's text and address."""
    data = frames_of(game, rules)
    moves = len(data.frames)
    return render(
        "replay.html",
        site,
        game_address(game.game),
        root=root,
        game=game,
        rules=rules,
        moves=moves,
        faults=data.faults,
        frames_json=msgspec.json.encode(data).decode(),
        lines=[_staircase(plays, moves) for plays in stock_plays(data.frames, rules)],
        ending=ENDINGS_IN_WORDS[game.ending],
        link_bots=link_bots,
        notice=notice,
        back=back,
    )


def _staircase(plays: Sequence[int], moves: int) -> str:
    """An SVG path with moves to the right, and stock cards played downward."""
    return "M0 0" + "".join([f"H{position}v1" for position in plays]) + f"H{moves}"


def frames_of(played: PlayedGame, rules: Rules) -> ReplayFrames:
    game = played.dealt(rules)
    builder = _FrameBuilder(game)
    places = [place[:] for place in builder.seen]
    faults = defaultdict(list)
    for fault in played.faults:
        faults[fault.seat, fault.step].append(fault.kind)
    frames, turns, marked, step = [], [0], [], 0
    for position, (seat, move) in enumerate(replay(game, played.moves), start=1):
        frames.append(builder.frame(seat, move))
        if faults:
            marked += [MarkedFault(position, seat, kind) for kind in faults.pop((seat, step), ())]
        if game.outcome is None and game.turns == len(turns):
            turns.append(position)
        step = game.step
    return ReplayFrames(rules.top, places, played.absent, frames, turns, marked)


def stock_plays(frames: Sequence[Frame], rules: Rules) -> list[list[int]]:
    """For each seat, the positions at which its stock has just shrunk."""
    seats = {seat * _places_per_seat(rules): seat for seat in range(rules.players)}
    plays: list[list[int]] = [[] for _ in seats]
    for position, frame in enumerate(frames, start=1):
        if isinstance(source := frame[1], int) and source in seats:
            plays[seats[source]].append(position)
    return plays


def _places_per_seat(rules: Rules) -> int:
    return 2 + rules.discard_piles


class _FrameBuilder:
    """Makes each frame by comparing the card table with a copy from before the move."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._per_seat = _places_per_seat(game.rules)
        self._building = self._per_seat * game.rules.players
        self.seen = [
            *(pile[:] for seat in range(game.rules.players) for pile in self._piles_of(seat)),
            *([] for _ in game.building),
            self._counts(),
        ]

    def _piles_of(self, seat: int) -> list[list[int]]:
        return [self._game.stocks[seat], self._game.hands[seat], *self._game.discards[seat]]

    def _counts(self) -> list[int]:
        return [len(self._game.draw_pile), sum(self._game.set_aside)]

    def frame(self, seat: int, move: Move | None) -> Frame:
        game, seen, stock = self._game, self.seen, seat * self._per_seat
        frame: Frame
        if isinstance(move, Play):
            target = self._building + move.pile
            pile = game.building[move.pile]
            offset = int(move.source == "hand") if move.from_pile is None else 2 + move.from_pile
            card = move.card or -(len(seen[target]) + 1)
            frame = [seat, stock + offset, target, card]
            frame.append(self._change(target, [*seen[target], card] if pile else []))
        elif isinstance(move, Discard):
            frame = [seat, stock + 1, stock + 2 + move.pile, move.card]
        else:
            frame = [seat, FORFEITED if move is None else PASSED, 0, 0]
        # The next seat draws as soon as a turn ends.
        for each in (seat,) if seat == game.seat else (seat, game.seat):
            for place, pile in enumerate(self._piles_of(each), each * self._per_seat):
                if pile != seen[place]:
                    frame.append(self._change(place, pile))
        if (counts := self._counts()) != seen[-1]:
            frame.append(self._change(len(seen) - 1, counts))
        return frame

    def _change(self, place: int, now: list[int]) -> list[int]:
        before, self.seen[place] = self.seen[place], now[:]
        kept = min(len(before), len(now))
        if before[:kept] != now[:kept]:
            kept = 0
        return [place, kept, *now[kept:]]
