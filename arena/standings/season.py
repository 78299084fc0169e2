"""A season's table, from the standings of its rounds."""

import csv
import io
import itertools
from collections.abc import Callable, Sequence

from msgspec import Struct
from tabulate import tabulate

from arena.config.model import Season, Tournament
from arena.formats.interface import rank_by
from arena.markup import markdown_text, spreadsheet_text
from arena.standings.model import FORMATS, Leaderboard
from arena.standings.text import Escape, for_excel
from arena.stats.models import LATEST_MODEL
from arena.text import counted, name_key, printable


class SeasonRound(Struct, frozen=True, kw_only=True):
    name: str
    folder: str  # within the season's folder `rounds`
    begun: bool
    finished: bool


class SeasonRow(Struct, frozen=True, kw_only=True):
    rank: int
    bot: str
    season_points: float
    by_round: list[float | None]  # None: the round is not finished, or the bot had no game in it
    dropped: list[int]  # the rounds that do not count for it, from 0


class SeasonBoard(Struct, frozen=True, kw_only=True):
    format: int = FORMATS[LATEST_MODEL]
    name: str
    finished: bool
    points: tuple[float, ...]
    drop_worst: int
    rounds: list[SeasonRound]
    final: SeasonRound | None
    champion: str | None  # the winner of the final
    overall: list[SeasonRow]

    @property
    def all_rounds(self) -> list[SeasonRound]:
        return [*self.rounds, *filter(None, [self.final])]

    @property
    def is_final(self) -> bool:
        return self.finished


class RoundResult(Struct, frozen=True):
    name: str
    folder: str
    board: Leaderboard | None  # None if it has none yet

    @property
    def listed(self) -> SeasonRound:
        board = self.board
        finished = bool(board and board.is_final)
        begun = finished or bool(board and board.games_played)
        return SeasonRound(name=self.name, folder=self.folder, begun=begun, finished=finished)


def _points_in(board: Leaderboard, points: Sequence[float]) -> dict[str, float]:
    """Bots that tie share their places' points. One that had no game gets none."""
    earned: dict[str, float] = {}
    for rank, rows in itertools.groupby(board.overall, lambda row: row.rank):
        tied = list(rows)
        share = sum(points[rank - 1 : rank - 1 + len(tied)]) / len(tied)
        earned |= {name_key(row.bot): share for row in tied if row.games}
    return earned


def season_board(
    name: str,
    points: Sequence[float],
    drop_worst: int,
    rounds: Sequence[RoundResult],
    final: RoundResult | None,
) -> SeasonBoard:
    boards = [each.board for each in rounds]
    names = {name_key(row.bot): row.bot for board in boards if board for row in board.overall}
    finished = {at: board for at, board in enumerate(boards) if board and board.is_final}
    earned = {at: _points_in(board, points) for at, board in finished.items()}
    figures, totals, rows = {}, {}, []
    for key, bot in names.items():
        own = {at: each.get(key, 0.0) for at, each in earned.items()}
        dropped = sorted(own, key=own.__getitem__)[: drop_worst * (len(own) > drop_worst)]
        totals[bot] = round(sum(own[at] for at in own if at not in dropped), 6)
        # Level bots share a rank, but a bracket needs an order: all rounds, then the latest.
        order = (totals[bot], round(sum(own.values()), 6), *reversed(own.values()))
        by_round = [earned.get(at, {}).get(key) for at in range(len(rounds))]
        figures[bot] = order, by_round, sorted(dropped)
    ranks = rank_by(totals, totals)
    for bot in sorted(ranks, key=lambda bot: figures[bot][0], reverse=True):
        _, by_round, dropped = figures[bot]
        rows.append(
            SeasonRow(
                rank=ranks[bot],
                bot=bot,
                season_points=totals[bot],
                by_round=by_round,
                dropped=dropped,
            )
        )
    decider = final.board if final and final.board and final.board.finished else None
    return SeasonBoard(
        name=name,
        finished=len(finished) == len(rounds) and bool(decider or not final),
        points=tuple(points),
        drop_worst=drop_worst,
        rounds=[each.listed for each in rounds],
        final=final.listed if final else None,
        champion=decider.overall[0].bot if decider else None,
        overall=rows,
    )


def points_text(points: float | None) -> str:
    return "-" if points is None else f"{points:,.2f}".rstrip("0").removesuffix(".")


def season_progress(board: SeasonBoard) -> str:
    if board.finished:
        return f"finished, {counted(len(board.rounds), 'round')}"
    finished = sum(each.finished for each in board.rounds)
    return f"not finished, {finished} of {counted(len(board.rounds), 'round')} played"


def _table(board: SeasonBoard, escape: Escape, style: str) -> list[str]:
    def cells(row: SeasonRow) -> list[str]:
        texts = enumerate(map(points_text, row.by_round))
        by_round = (f"({text})" if at in row.dropped else text for at, text in texts)
        return [str(row.rank), escape(row.bot), points_text(row.season_points), *by_round]

    if not board.overall:
        return ["No round has begun yet."]
    headers = ["#", "Bot", "Points", *(escape(each.name) for each in board.rounds)]
    align = ["right", "left", *["right"] * (len(headers) - 2)]
    rows = map(cells, board.overall)
    parts = [tabulate(rows, headers, tablefmt=style, disable_numparse=True, colalign=align)]
    if any(row.dropped for row in board.overall):
        parts.append("Points in brackets are dropped.")
    if board.champion:
        parts.append(f"The final was won by {escape(board.champion)}.")
    return parts


def season_terminal_text(board: SeasonBoard) -> str:
    title = f"{printable(board.name)}: {season_progress(board)}"
    return "\n\n".join([title, *_table(board, printable, "simple")]) + "\n"


def season_markdown(board: SeasonBoard) -> str:
    title = [f"# {markdown_text(board.name)}", f"{season_progress(board).capitalize()}."]
    return "\n\n".join([*title, *_table(board, markdown_text, "pipe")]) + "\n"


def season_csv(board: SeasonBoard) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    names = (spreadsheet_text(each.name) for each in board.rounds)
    writer.writerow(["rank", "bot", "season_points", *names])
    for row in board.overall:
        writer.writerow([row.rank, spreadsheet_text(row.bot), row.season_points, *row.by_round])
    return text.getvalue()


# The table again, in the forms that people open in other programs.
SEASON_COPIES: dict[str, Callable[[SeasonBoard], str]] = {
    "leaderboard.md": season_markdown,
    "leaderboard.csv": season_csv,
    "leaderboard-excel.csv": lambda board: for_excel(season_csv(board)),
}


def board_of_season(
    season: Season, board_of: Callable[[Tournament], Leaderboard | None]
) -> SeasonBoard:
    results = [RoundResult(each.name, each.slug, board_of(each)) for each in season.all_rounds]
    final = results.pop() if season.final else None
    return season_board(season.name, season.points, season.drop_worst, results, final)
