"""Verifies a round's folder: its seeds, each game, the counts, the standings and their copies.

A "seed" is a secret that games were dealt from, whose hash is published before play. The "copies"
are the standings as Markdown and CSV. An "entry" records that a ladder's bots came, went or changed
version. A game's "luck" is how much the cards favoured each seat.
"""

import itertools
import math
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from arena.analysis import VERSION
from arena.formats.deals import seed_hash
from arena.formats.interface import Format
from arena.publishing.folder import COPIES, GAMES_FILE, PLAN_FILE, LoggedGame
from arena.publishing.publication import LEADERBOARD_FILE
from arena.publishing.verify.events import check_entries, check_events
from arena.publishing.verify.game import LuckCheck, check_deal, check_moves, check_strikes
from arena.publishing.verify.reading import Mismatch, in_game, read_bytes, read_folder, read_games
from arena.publishing.verify.report import Findings
from arena.standings.following import tally_of
from arena.standings.model import Leaderboard, MatchResult, Row
from arena.standings.tally import Tally
from arena.system.errors import ArenaError
from arena.system.text import counted, printable, shorten

_TABLE_RULE = re.compile(r"\|[-:|]+")
# Another machine's arithmetic may round a rating's last digit the other way.
_TOLERANCE = {"rating": 0.11, "rating_low": 0.21, "rating_high": 0.21, "score": 1e-9}
_TOLERANCE |= {"skill": 0.11, "skill_low": 0.21, "skill_high": 0.21}


class _Recomputed(NamedTuple):
    """The figures that the games so far give, to compare with the published ones."""

    planned: int
    finished: bool
    first_missing: str
    standings: tuple[list[Row], dict[str, list[Row]]]
    bracket: list[MatchResult] | None

    @staticmethod
    def of(tally: Tally) -> "_Recomputed":
        format = tally.format
        counts = format.games_planned, format.is_finished, _first_missing(format)
        return _Recomputed(*counts, tally.standings(), tally.bracket())


class _BetweenGames:
    """Gives a ladder's tally each entry and each voided game, at its place among the games."""

    def __init__(self, board: Leaderboard, tally: Tally) -> None:
        self._tally, self._public = tally, 0
        self._entries = deque(board.entries or ())
        voids = board.voids if board.entries is not None else ()
        self._voids = {void.serial: void for void in voids if void.serial is not None}
        self._apply_due()

    def pass_game(self) -> None:
        """Count one more game, and apply the entries and voided games that come next."""
        self._public += 1
        self._apply_due()

    def _apply_due(self) -> None:
        while True:
            while self._entries and self._entries[0].after == self._public:
                self._tally.enter(self._entries.popleft())
            if (void := self._voids.pop(self._public + 1, None)) is None:
                return
            if not self._tally.format.includes(void.scheduled):
                raise Mismatch(f"the voided game {void.game} is none that the ladder drew up")
            self._tally.pass_over(void)
            self._public += 1

    def check_all_passed(self) -> None:
        if self._entries or self._voids:
            raise Mismatch("an entry or a voided game has no place among the ladder's games")


def verify(
    folder: Path,
    announced: Collection[str] = (),
    *,
    expects_all: bool = True,
    all_luck: bool = False,
    say: Callable[[str], object] = lambda _: None,
) -> Findings:
    """Check a round's folder, and raise `Mismatch` with the first thing that is wrong.

    If any seed hashes were `announced`, only those seeds may have dealt games. With `expects_all`,
    each announced hash must also be in this folder. Pass False for one round of a season, since
    some of the hashes belong to other rounds.
    """
    if not os.path.lexists(folder / LEADERBOARD_FILE):
        raise ArenaError(
            f"{folder} has no {LEADERBOARD_FILE}: give the folder that a run published"
        )
    board, plan = read_folder(folder)
    if board.entries is not None:
        check_entries(board, plan, (game for _, game in read_games(folder / GAMES_FILE)))
    luck = LuckCheck(plan, board.analysis, every=all_luck)
    if luck.is_slow:
        say(f"Recomputing the luck of every game of {printable(board.name)}, which takes a while.")
    seeds = {seed.sha256: seed.seed for seed in board.seeds}
    for hashed, seed in seeds.items():
        if seed is not None and seed_hash(seed) != hashed:
            raise Mismatch(f'the seed "{shorten(seed, 70)}" does not have its SHA-256, {hashed}')
    voids = Counter(void.scheduled for void in board.voids)
    findings, tally = Findings(board, plan, announced), tally_of(plan)
    format, between_games = tally.format, _BetweenGames(board, tally)
    add_luck = _adding_luck(board, tally)
    if board.games_played < 0:
        raise Mismatch("games_played is negative")
    # In mid-run the games are written a moment before the standings that count them.
    recomputed = _Recomputed.of(tally) if not board.games_played else None
    for line, game in read_games(folder / GAMES_FILE):
        scheduled = game.scheduled
        try:
            # In mid-run, the entry that scheduled a ladder's game may not be published yet.
            if not format.includes(scheduled) and not (recomputed and board.is_open_ended):
                raise Mismatch(f"it is none of the games in {PLAN_FILE}")
            rules = format.variants.get(game.variant)
            seated = game.seats if plan.policy.is_comparison else game.members
            if not rules or {len(seated), len(game.versions or game.seats)} != {rules.players}:
                raise Mismatch("it does not have a bot and a version for each seat of its variant")
            if game.seed_sha256 not in seeds:
                raise Mismatch(f"its seed's hash is not in {LEADERBOARD_FILE}")
            if game.limits is None and board.format > 1:
                raise Mismatch("it lacks the limits that it was played under")
            check_deal(game, seeds[game.seed_sha256], voids[scheduled], format)
            check_moves(game, rules)
            check_strikes(game)
            luck.add(line, game)
        except Mismatch as error:
            raise in_game(line, game, error) from None
        findings.add(game, redealt=game.attempt > voids[scheduled])
        if format.includes(scheduled):
            tally.add(game)
        between_games.pass_game()
        add_luck(game)
        if findings.games == board.games_played:
            recomputed = _Recomputed.of(tally)
    if recomputed is None:
        raise Mismatch(
            f"{counted(board.games_played - findings.games, 'game')} missing from {GAMES_FILE}: "
            f"it has {findings.games:,}, and the standings count {board.games_played:,}."
            + (_first_missing(format) if board.finished else "")
        )
    between_games.check_all_passed()
    _check_counts(board, recomputed)
    if expects_all and (missing := set(announced).difference(seeds)):
        raise Mismatch(f"the announced hash {min(missing)} is not in {LEADERBOARD_FILE}")
    _check_seeds(board, findings.by_seed, announced)
    luck.check_sample()
    findings.luck = luck.in_words()
    _check_standings(board, recomputed)
    is_luck_counted = not board.analysis or luck.games == board.analysis.games
    for name, text_of in COPIES.items():
        if not os.path.lexists(folder / name):
            continue
        # In mid-run, the copies may be newer than leaderboard.json.
        if is_luck_counted and findings.games == board.games_played:
            check_copy(folder / name, text_of(board))
        else:
            findings.unchecked.append(name)
    findings.state = check_events(board, plan)
    return findings


def _adding_luck(board: Leaderboard, tally: Tally) -> Callable[[LoggedGame], None]:
    """Return a function that adds a game to the luck-adjusted tally.

    It adds only as many games as the published standings say have their luck.
    """
    analysis, adjusted = board.analysis, tally.adjusted
    if analysis is None or adjusted is None:
        return lambda _: None
    if analysis.evaluator != VERSION:
        tally.unsupported = analysis.doubts
    elif analysis.doubts != tally.unsupported:
        raise Mismatch("the doubts of the analysis are not those that its evaluator has")
    between_games = _BetweenGames(board, adjusted)

    def add(game: LoggedGame) -> None:
        if adjusted.games < analysis.games:
            adjusted.add(game, luck=game.luck or ())
            between_games.pass_game()

    return add


def _check_seeds(board: Leaderboard, games: Counter[str], announced: Collection[str]) -> None:
    for seed in board.seeds:
        if dealt := games[seed.sha256]:
            named = f"the seed of {counted(dealt, 'game')}, whose hash is {seed.sha256},"
            if announced and seed.sha256 not in announced:
                raise Mismatch(f"{named} is none of those that were announced")
            if board.finished and seed.seed is None:
                raise Mismatch(
                    f"the tournament is finished, but {named} is still secret. "
                    "If a run was cut short, the next `arena run` reveals it."
                )


def _check_counts(board: Leaderboard, true: _Recomputed) -> None:
    if board.games_planned != true.planned:
        raise Mismatch(f"games_planned is {board.games_planned}, not {true.planned}")
    if board.finished != true.finished:
        raise Mismatch(
            f"finished is {str(board.finished).lower()}, but {board.games_played:,} of "
            f"{true.planned:,} games are counted.{true.first_missing}"
        )


def _first_missing(format: Format) -> str:
    for variant, members, numbers in format.due():
        return f" The first missing is number {numbers[0]} of {' v '.join(members)} in {variant}."
    return ""


def _check_standings(board: Leaderboard, true: _Recomputed) -> None:
    if board.bracket != true.bracket:
        raise Mismatch("the bracket is not the one that the seeding and the games give")
    overall, variants = true.standings
    _check_rows("overall", board.overall, overall)
    for name, rows in variants.items():
        _check_rows(name, board.variants[name], rows)


def _check_rows(title: str, published: list[Row], computed: list[Row]) -> None:
    by_bot = {row.bot: row for row in computed}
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
    if figure in _TOLERANCE and isinstance(said, float) and isinstance(true, float):
        return math.isclose(said, true, abs_tol=_TOLERANCE[figure])
    return bool(said == true)


def check_copy(path: Path, text: str) -> None:
    """Raise `Mismatch` unless the file holds `text`.

    The whole file is compared, since any added text could hide a table or show a false one.
    """
    published = _lines(read_bytes(path).decode(errors="replace"))
    for said, true in itertools.zip_longest(published, _lines(text), fillvalue=""):
        if said != true:
            raise Mismatch(
                f'{path.name} does not match {LEADERBOARD_FILE}: it has "{shorten(said, 200)}" '
                f'in place of "{shorten(true, 200)}"'
            )


def _lines(text: str) -> Iterator[str]:
    """Yield the lines without their padding, which depends on the library that wrote a table."""
    for line in re.finditer(r"\S.*", text.removeprefix("\ufeff")):
        words = re.sub(r"\s+", " ", line[0]).strip()
        yield words.replace("-", "") if _TABLE_RULE.fullmatch(words) else words
