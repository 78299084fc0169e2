"""Computes a season's standings from those of its rounds, and writes them as text.

Each bot earns points for its final rank in each round. Its `drop_worst` lowest-scoring rounds are
"dropped", which means that they do not count, once more than that many rounds have given points. A
season may end with a final, which is a knockout that is seeded by these standings.
"""

import csv
import io
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace
from tabulate import tabulate

from arena.formats.interface import rank_by
from arena.lifecycle.events import Place
from arena.lifecycle.machine import RoundState
from arena.standings.model import FORMATS, Leaderboard
from arena.standings.text import Escape, for_excel
from arena.stats import LATEST_MODEL
from arena.system.text import counted, markdown_text, name_key, printable, spreadsheet_text


class SeasonRound(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One round, as the season's leaderboard.json lists it."""

    name: str
    folder: str  # the name of the round's folder, inside the season's folder `rounds`
    begun: bool
    finished: bool
    cancelled: bool = False  # the round counts for nothing, not even as a bot's worst round
    # The round was reopened, and the points that it gave before count until it is finished again.
    provisional: bool = False

    @property
    def is_settled(self) -> bool:
        """Whether the round is finished or cancelled, so that the season need not wait for it."""
        return self.finished or self.cancelled


class SeasonRow(Struct, frozen=True, kw_only=True):
    """One bot's standing in a season."""

    rank: int
    bot: str
    season_points: float
    by_round: list[float | None]  # None: the round is not finished, or the bot had no game in it
    dropped: list[int]  # the indexes of the bot's worst rounds, which do not count


class SeasonBoard(Struct, frozen=True, kw_only=True):
    """A season's standings, in the shape of its leaderboard.json."""

    format: int = FORMATS[LATEST_MODEL]
    name: str
    finished: bool
    points: tuple[float, ...]
    drop_worst: int
    rounds: list[SeasonRound]
    final: SeasonRound | None
    champion: str | None  # the winner of the final
    overall: list[SeasonRow]
    notes: list[str] = []  # about reopened rounds, and a final that no longer fits the standings

    @property
    def all_rounds(self) -> list[SeasonRound]:
        return [*self.rounds, *filter(None, [self.final])]

    @property
    def is_final(self) -> bool:
        return self.finished


class RoundResult(Struct, frozen=True, kw_only=True):
    """All that the season's standings need to know of one round."""

    listed: SeasonRound
    bots: Collection[str] = ()
    # The ranks that earn season points: the round's final ranks, or its earlier ones while it is
    # reopened. None if there are none yet.
    places: Sequence[Place] | None = None
    seeding: Sequence[str] = ()
    corrections: Sequence[str] = ()


def round_result(
    name: str, folder: str, state: RoundState | None, board: Callable[[], Leaderboard]
) -> RoundResult:
    """Return what the season's standings need to know of one round.

    `board` returns the round's standings, and is called only if `state` lacks the final ranks.
    `state` is None for a round of release 0.1 or 0.2, whose store has no event log.
    """
    listed = SeasonRound(name=name, folder=folder, begun=False, finished=False)
    if state is None:
        old = board()
        listed = replace(listed, begun=old.is_final or old.games_played > 0, finished=old.is_final)
        return RoundResult(listed=listed, bots=[row.bot for row in old.overall], places=old.places)
    if state.phase in ("pending", "cancelled"):
        return RoundResult(listed=replace(listed, cancelled=state.phase == "cancelled"))
    places = (state.places or board().places) if state.phase in ("finished", "closed") else None
    is_provisional = places is None and state.earlier_places is not None
    return RoundResult(
        listed=replace(listed, begun=True, finished=places is not None, provisional=is_provisional),
        bots=sorted(state.bots),
        places=state.earlier_places if is_provisional else places,
        seeding=state.seeding,
        corrections=state.corrections,
    )


def _points_in(places: Sequence[Place], points: Sequence[float]) -> dict[str, float]:
    """Return each bot's points, by `name_key`.

    Bots that tie share equally the points of the ranks that they cover. A bot that had no game has
    no entry, and one that never made a move has 0.
    """
    earned: dict[str, float] = {}
    for rank, group in itertools.groupby(places, lambda place: place.rank):
        tied = list(group)
        share = sum(points[rank - 1 : rank - 1 + len(tied)]) / len(tied)
        earned |= {
            name_key(each.bot): 0.0 if each.never_moved else share
            for each in tied
            if each.had_games
        }
    return earned


def _never_moved(places: Iterable[Place]) -> set[str]:
    """Return the `name_key` of the bots that had games, and made no move in any round."""
    played = [each for each in places if each.had_games]
    idle = {name_key(each.bot) for each in played if each.never_moved}
    return idle - {name_key(each.bot) for each in played if not each.never_moved}


def season_board(
    name: str,
    points: Sequence[float],
    drop_worst: int,
    rounds: Sequence[RoundResult],
    final: RoundResult | None,
) -> SeasonBoard:
    """Add up the rounds' points, and return the season's standings."""
    names = {name_key(bot): bot for each in rounds for bot in each.bots}
    scored = {at: each.places for at, each in enumerate(rounds) if each.places is not None}
    earned = {at: _points_in(places, points) for at, places in scored.items()}
    idle = _never_moved(itertools.chain(*scored.values()))
    figures, totals, rows = {}, {}, []
    for key, bot in names.items():
        own = {at: each.get(key, 0.0) for at, each in earned.items()}
        dropped = sorted(own, key=own.__getitem__)[: drop_worst * (len(own) > drop_worst)]
        totals[bot] = round(sum(own[at] for at in own if at not in dropped), 6)
        # Bots with equal points share a rank, but seeding a final needs an order. Ties are broken
        # by the points of all rounds, then by those of the latest rounds.
        order = (totals[bot], round(sum(own.values()), 6), *reversed(own.values()), key not in idle)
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
    every = [*rounds, *filter(None, [final])]
    notes = [f"{each.listed.name}: {text}" for each in every for text in each.corrections]
    return SeasonBoard(
        name=name,
        finished=all(each.listed.is_settled for each in every),
        points=tuple(points),
        drop_worst=drop_worst,
        rounds=[each.listed for each in rounds],
        final=final.listed if final else None,
        champion=final.places[0].bot if final and final.places else None,
        overall=rows,
        notes=[*notes, *_notes_on_seeding(rows, final.seeding if final else ())],
    )


def _notes_on_seeding(rows: Sequence[SeasonRow], seeding: Sequence[str]) -> Iterator[str]:
    """Yield a sentence for each way in which the final's bracket differs from the standings."""
    seeds = [name_key(bot) for bot in seeding]
    finalists = [row.bot for row in rows if name_key(row.bot) in seeds]
    if not finalists:
        return
    qualifying = [row.bot for row in rows[: len(finalists)]]
    if outside := [bot for bot in finalists if bot not in qualifying]:
        left_out = [bot for bot in qualifying if bot not in finalists]
        yield (
            f"In the final, but outside the places that now qualify: {', '.join(outside)}. "
            f"Within those places, but not in the final: {', '.join(left_out)}."
        )
    if [name_key(bot) for bot in finalists] != seeds:
        yield (
            f"The standings have changed since the final was seeded {', '.join(seeding)}. "
            f"It now has them in the order {', '.join(finalists)}. The bracket stands."
        )


def points_text(points: float | None) -> str:
    """Format points with at most two decimals, or as "-" if there are none."""
    return "-" if points is None else f"{points:,.2f}".rstrip("0").removesuffix(".")


def season_progress(board: SeasonBoard) -> str:
    """Return a phrase such as "not finished, 2 of 5 rounds played"."""
    rounds = counted(sum(not each.cancelled for each in board.rounds), "round")
    if board.finished:
        return f"finished, {rounds}"
    return f"not finished, {sum(each.finished for each in board.rounds)} of {rounds} played"


def _heading(round: SeasonRound) -> str:
    mark = " (cancelled)" if round.cancelled else " (provisional)" if round.provisional else ""
    return round.name + mark


def _table(board: SeasonBoard, escape: Escape, style: str) -> list[str]:
    """Return the paragraphs of the standings: a table in tabulate's `style`, and its notes."""

    def cells(row: SeasonRow) -> list[str]:
        texts = enumerate(map(points_text, row.by_round))
        by_round = (f"({text})" if at in row.dropped else text for at, text in texts)
        return [str(row.rank), escape(row.bot), points_text(row.season_points), *by_round]

    if not board.overall:
        return ["No round has begun yet."]
    headers = ["#", "Bot", "Points", *(escape(_heading(each)) for each in board.rounds)]
    align = ["right", "left", *["right"] * (len(headers) - 2)]
    rows = map(cells, board.overall)
    parts = [tabulate(rows, headers, tablefmt=style, disable_numparse=True, colalign=align)]
    if any(row.dropped for row in board.overall):
        parts.append("Points in brackets are dropped.")
    if board.champion:
        parts.append(f"The final was won by {escape(board.champion)}.")
    return [*parts, *map(escape, board.notes)]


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


# Copies of the standings for other programs, by file name.
SEASON_COPIES: dict[str, Callable[[SeasonBoard], str]] = {
    "leaderboard.md": season_markdown,
    "leaderboard.csv": season_csv,
    "leaderboard-excel.csv": lambda board: for_excel(season_csv(board)),
}
