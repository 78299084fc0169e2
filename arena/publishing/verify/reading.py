"""Reads a stranger's folder, and holds it to what a tournament file can give."""

import gzip
import itertools
import re
import stat
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from arena.config.model import MAX_BOTS, MAX_GAMES, MAX_NAME_LENGTH
from arena.errors import ArenaError, quoted
from arena.formats.round_robin import Plan, VariantPlan
from arena.publishing.folder import LEADERBOARD_FILE, PLAN_FILE, LoggedGame, PlanFile
from arena.rules import PRESETS
from arena.standings.model import FORMATS, Leaderboard
from arena.text import name_key

SHA256 = re.compile(r"[0-9a-f]{64}")
_GAME_ID = re.compile(r"[0-9a-f]{16}")
_LARGEST_FILE_MIB, _LONGEST_LINE_MIB = 64, 4

_Content = TypeVar("_Content")


class Mismatch(Exception):
    """Something in a published folder is wrong. The message names it."""


class _Format(msgspec.Struct):
    format: int


def read_folder(folder: Path) -> tuple[Leaderboard, Plan]:
    """What these two describe is small enough to be played out and rated."""
    board = _read_json(folder / LEADERBOARD_FILE, Leaderboard)
    plan_file = _read_json(folder / PLAN_FILE, PlanFile)
    plan = plan_file.plan
    if (board.name, board.rating_model) != (plan.name, plan.rating_model):
        raise Mismatch(f"name or rating_model differs between {LEADERBOARD_FILE} and {PLAN_FILE}")
    if {board.format, plan_file.format} != {FORMATS[plan.rating_model]}:
        raise Mismatch(
            f'the rating model "{plan.rating_model}" goes with format {FORMATS[plan.rating_model]}'
        )
    try:
        _check_plan(plan)
    except Mismatch as error:
        raise Mismatch(f"no tournament file gives this {PLAN_FILE}: {error}") from None
    _check_board(board, plan)
    return board, plan


def read_bytes(path: Path) -> bytes:
    try:
        if _size_of(path) > _LARGEST_FILE_MIB << 20:
            raise Mismatch(f"{path.name} is over the limit of {_LARGEST_FILE_MIB} MiB")
        return path.read_bytes()
    except OSError as error:
        raise Mismatch(f"{path.name} cannot be read: {error}") from None


def read_games(path: Path) -> Iterator[tuple[int, LoggedGame]]:
    """Each with its line's number. Every line must be a game, so padding cannot prolong this."""
    decode, number = msgspec.json.Decoder(LoggedGame).decode, 1
    try:
        _size_of(path)
        with gzip.open(path) as file:
            while line := file.readline(_LONGEST_LINE_MIB << 20):
                if len(line) == _LONGEST_LINE_MIB << 20:
                    raise ValueError(f"it is over the limit of {_LONGEST_LINE_MIB} MiB")
                if line.isspace():
                    raise ValueError("it is blank")
                yield number, decode(line)
                number += 1
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise Mismatch(f"{path.name} cannot be read at line {number}: {error}") from None


def _size_of(path: Path) -> int:
    # A pipe or a device may never end, and nor may the kernel's files, whose size is 0.
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        raise Mismatch(f"{path.name} is empty, or is no ordinary file")
    return status.st_size


def _read_json(path: Path, kind: type[_Content]) -> _Content:
    content = read_bytes(path)
    try:
        if (found := msgspec.json.decode(content, type=_Format).format) > max(FORMATS.values()):
            raise ArenaError(f"{path} has format {found}, from a newer skipbo-arena: upgrade")
        return msgspec.json.decode(content, type=kind)
    except (ValueError, RecursionError) as error:
        raise Mismatch(f"{path.name} cannot be read: {error}") from None


def _check_plan(plan: Plan) -> None:
    if len(plan.bots) > MAX_BOTS:
        raise Mismatch(f"it has {len(plan.bots):,} bots, and the limit is {MAX_BOTS:,}")
    for name in (plan.name, *plan.bots, *plan.variants):
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise Mismatch(f"the name {quoted(name)} is not 1 to {MAX_NAME_LENGTH} characters")
    if not _ascend(plan.bots):
        raise Mismatch("its bots are not sorted, or one is listed twice")
    if not plan.variants:
        raise Mismatch("it has no variant")
    bots = frozenset(plan.bots)
    for name, part in plan.variants.items():
        if problem := _problem_of_variant(name, part, bots):
            raise Mismatch(f"the variant {quoted(name)} {problem}")
    if plan.games_planned > MAX_GAMES:
        raise Mismatch(f"it has more games than the limit of {MAX_GAMES:,}")


def _problem_of_variant(name: str, part: VariantPlan, bots: frozenset[str]) -> str | None:
    rules, seats = part.rules, part.rules.players
    if rules.name != name:
        return f"has the rules of {quoted(rules.name)}"
    if PRESETS.get(name_key(name), rules) != rules:
        return "is named as a preset, but has other rules"
    if part.games < 1 or part.games % seats:
        return f"has {part.games} games at a table, which is no positive multiple of its seats"
    if part.tables is None:
        return None
    if seats == 2:
        return "has a list of tables, but with two seats every pair of bots meets"
    if not part.tables or len(part.selected) < len(part.tables):
        return "lists no table, or one twice"
    for table in part.tables:
        if len(table) != seats or not _ascend(table) or not bots.issuperset(table):
            return f"has a table that is not {seats} of the bots, in sorted order"
    return None


def _ascend(names: Sequence[str]) -> bool:
    return all(one < other for one, other in itertools.pairwise(names))


def _check_board(board: Leaderboard, plan: Plan) -> None:
    if board.variants.keys() != plan.variants.keys():
        raise Mismatch(f"the standings do not have the variants of {PLAN_FILE}")
    for title, rows in [("overall", board.overall), *board.variants.items()]:
        if tuple(sorted(row.bot for row in rows)) != plan.bots:
            raise Mismatch(f"the {title} standings do not list each bot of {PLAN_FILE} once")
    # The Markdown shows hashes and ids as they are, so they must hold no markup.
    hashes = {seed.sha256 for seed in board.seeds}
    if len(hashes) < len(board.seeds) or not all(map(SHA256.fullmatch, hashes)):
        raise Mismatch("a seed's hash is listed twice, or is not 64 hexadecimal digits")
    if not all(_GAME_ID.fullmatch(void.game) for void in board.voids):
        raise Mismatch("a voided game's id is not 16 hexadecimal digits")
