"""Checks a published folder against nothing but itself."""

import gzip
import itertools
import math
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from arena.errors import ArenaError
from arena.formats.deals import Scheduled, seed_hash
from arena.formats.interface import Format
from arena.formats.round_robin import Plan
from arena.publishing.folder import (
    GAMES_FILE,
    LEADERBOARD_FILE,
    PLAN_FILE,
    LoggedGame,
    PlanFile,
    moves_digest,
)
from arena.referee.record import GameResult
from arena.rules import Game, IllegalMove, Rules
from arena.rules.notation import FORFEIT, from_token
from arena.standings.model import FORMAT, Leaderboard, Row
from arena.standings.tally import Tally
from arena.standings.text import csv_text, markdown
from arena.text import counted, shorten

_LONGEST_LINE = 4 << 20
_TABLE_ROW = re.compile(r"\| *\d")
# Another machine's arithmetic may round a rating's last digit the other way.
_TOLERANCE = {"rating": 0.11, "rating_low": 0.21, "rating_high": 0.21, "score": 1e-9}

_Content = TypeVar("_Content")


class Mismatch(Exception):
    """Something in a published folder is wrong. The message names it."""


@dataclass
class Verified:
    board: Leaderboard
    games: int = 0
    redealt: int = 0  # games with more attempts than voids
    unproven: Counter[str] = field(default_factory=Counter)  # games, by their secret seed's hash


class _Format(msgspec.Struct):
    format: int


def verify(folder: Path) -> Verified:
    """Raises `Mismatch` with the first thing that is wrong."""
    if not (folder / LEADERBOARD_FILE).is_file():
        raise ArenaError(
            f"{folder} has no {LEADERBOARD_FILE}: give the folder that a run published"
        )
    board = _read(folder / LEADERBOARD_FILE, Leaderboard)
    plan = _read(folder / PLAN_FILE, PlanFile).plan
    seeds = {seed.sha256: seed.seed for seed in board.seeds}
    for hashed, seed in seeds.items():
        if seed is not None and seed_hash(seed) != hashed:
            raise Mismatch(f'the seed "{shorten(seed, 70)}" does not have its SHA-256, {hashed}')
    voids = Counter(void.scheduled for void in board.voids)
    result, tally, format = Verified(board), Tally(plan), plan.format()
    lines: dict[Scheduled, int] = {}
    for line, game in _games(folder / GAMES_FILE):
        scheduled = game.scheduled
        try:
            if not format.includes(scheduled):
                raise Mismatch(f"it is none of the games in {PLAN_FILE}")
            if lines.setdefault(scheduled, line) != line:
                raise Mismatch(f"it is doubled: line {lines[scheduled]} is the same game")
            if game.seed_sha256 not in seeds:
                raise Mismatch(f"its seed's hash is not in {LEADERBOARD_FILE}")
            _check_deal(game, seeds[game.seed_sha256], voids[scheduled], format)
            _check_moves(game, format.variants[game.variant])
        except Mismatch as error:
            raise Mismatch(f"game {game.game} ({GAMES_FILE}, line {line}): {error}") from None
        format.record(scheduled, game.winners)
        result.games += 1
        result.redealt += game.attempt > voids[scheduled]
        if seeds[game.seed_sha256] is None:
            result.unproven[game.seed_sha256] += 1
        # In mid-run the games are written a moment before the standings that count them.
        if tally.games < board.games_played:
            tally.add(game)
    _check_counts(board, plan, format, result.games)
    _check_standings(board, tally)
    _check_copies(board, folder)
    return result


def _read(path: Path, kind: type[_Content]) -> _Content:
    try:
        content = path.read_bytes()
        if (found := msgspec.json.decode(content, type=_Format).format) > FORMAT:
            raise ArenaError(f"{path} has format {found}, from a newer skipbo-arena: upgrade")
        return msgspec.json.decode(content, type=kind)
    except (OSError, ValueError, RecursionError) as error:
        raise Mismatch(f"{path.name} cannot be read: {error}") from None


def _games(path: Path) -> Iterator[tuple[int, LoggedGame]]:
    decode, number = msgspec.json.Decoder(LoggedGame).decode, 1
    try:
        with gzip.open(path) as file:
            while line := file.readline(_LONGEST_LINE):
                if line.strip():
                    yield number, decode(line)
                number += 1
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise Mismatch(f"{path.name} cannot be read at line {number}: {error}") from None


def _check_counts(board: Leaderboard, plan: Plan, format: Format, games: int) -> None:
    if games < board.games_played:
        raise Mismatch(
            f"{counted(board.games_played - games, 'game')} missing from {GAMES_FILE}: it has "
            f"{games:,}, and the standings count {board.games_played:,}."
            + (_first_missing(format) if board.finished else "")
        )
    if board.games_planned != plan.games_planned:
        raise Mismatch(f"games_planned is {board.games_planned}, not {plan.games_planned}")
    if board.finished != (0 < plan.games_planned == board.games_played):
        raise Mismatch(
            f"finished is {str(board.finished).lower()}, but {board.games_played:,} of "
            f"{plan.games_planned:,} games are counted.{_first_missing(format)}"
        )
    if board.name != plan.name:
        raise Mismatch(f"the tournament's name differs between {LEADERBOARD_FILE} and {PLAN_FILE}")


def _first_missing(format: Format) -> str:
    for variant, members, numbers in format.due():
        return f" The first missing is number {numbers[0]} of {' v '.join(members)} in {variant}."
    return ""


def _check_standings(board: Leaderboard, tally: Tally) -> None:
    overall, variants = tally.standings()
    if board.variants.keys() != variants.keys():
        raise Mismatch(f"the standings do not have the variants of {PLAN_FILE}")
    _check_rows("overall", board.overall, overall)
    for name, rows in variants.items():
        _check_rows(name, board.variants[name], rows)


def _check_rows(title: str, published: list[Row], computed: list[Row]) -> None:
    by_bot = {row.bot: row for row in computed}
    if sorted(row.bot for row in published) != sorted(by_bot):
        raise Mismatch(f"the {title} standings do not list each bot of {PLAN_FILE} once")
    for row in published:
        for figure in Row.__struct_fields__:
            said, true = getattr(row, figure), getattr(by_bot[row.bot], figure)
            if figure != "latency_ms" and not _agree(figure, said, true):
                raise Mismatch(
                    f"the {title} standings give {row.bot} {figure} {said}, "
                    f"but the games give {true}"
                )
    if [row.rank for row in published] != [row.rank for row in computed]:
        raise Mismatch(f"the {title} standings are not in the order of their ranks")


def _agree(figure: str, said: Any, true: Any) -> bool:
    if figure in _TOLERANCE and None not in (said, true):
        return math.isclose(said, true, abs_tol=_TOLERANCE[figure])
    return bool(said == true)


def _check_copies(board: Leaderboard, folder: Path) -> None:
    """In mid-run the other tables may be a refresh ahead."""
    copies = (
        ("leaderboard.csv", csv_text, str.splitlines),
        ("leaderboard.md", markdown, _markdown_rows),
    )
    for name, write, rows in copies:
        if board.finished and (path := folder / name).is_file():
            published = rows(path.read_text(encoding="utf-8", errors="replace"))
            for said, true in itertools.zip_longest(published, rows(write(board))):
                if said != true:
                    raise Mismatch(
                        f"{name} does not match {LEADERBOARD_FILE}: its row {said} is not {true}"
                    )


def _markdown_rows(text: str) -> list[str]:
    rows = [line for line in text.splitlines() if _TABLE_ROW.match(line)]
    return [" ".join(row.split()) for row in rows]


def _check_deal(game: LoggedGame, seed: str | None, voids: int, format: Format) -> None:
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


def _check_moves(played: LoggedGame, rules: Rules) -> None:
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
