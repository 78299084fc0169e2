"""`arena review`: a bot's costliest habits and moves, from a published folder."""

import heapq
import math
import re
import time
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import click

from arena.analysis import VERSION
from arena.analysis.evaluator import doubt
from arena.cli import say
from arena.cli.bot_options import REPORT_FILE, prepare_to_write, write_report
from arena.cli.review_text import Found, as_text
from arena.config.model import MAX_GAMES
from arena.errors import ArenaError, did_you_mean, one_of, quoted
from arena.formats.plan import Plan
from arena.markup import readable_json
from arena.publishing.folder import GAMES_FILE, PLAN_FILE, LoggedGame
from arena.publishing.private_files import prepare_to_publish
from arena.publishing.publication import LEADERBOARD_FILE, ROUNDS
from arena.publishing.verify.game import check_moves
from arena.publishing.verify.reading import Mismatch, read_folder, read_games
from arena.publishing.verify.season import is_season
from arena.rules import Rules
from arena.site.examples import check_examples_folder, write_examples
from arena.site.habits import GameMistake, Habits, find_mistakes, habits_of
from arena.site.rendering import HOME
from arena.site.totals import GameSummary
from arena.standings.model import Leaderboard
from arena.text import counted, printable, printable_lines, shorten

_DEFAULT_GAMES = 20
_DEFAULT_MOST_MOVES = 10_000  # of one game. An ordinary one has a few hundred
_LINE_GAP_S = 5.0


@click.command("review")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--bot", metavar="NAME", help="The bot to review.  [required]")
@click.option("--out", type=Path, metavar="DIR", help="Write the examples as reviewed replays.")
@click.option("--json", "json_file", type=REPORT_FILE, metavar="F", help="Write every mistake.")
@click.option(
    "--games",
    type=click.IntRange(1, MAX_GAMES),
    metavar="N",
    help=f"Review this many games, however long they take.  [default: {_DEFAULT_GAMES}]",
)
def command(
    folder: Path, bot: str | None, out: Path | None, json_file: Path | None, games: int | None
) -> None:
    """Show a bot's costliest habits in the published folder DIR, and what to change.

    Each move is judged by what the bot could see. If the bot has more games than --games, it
    reviews a random sample, which is the same each time.
    """
    if not (folder / LEADERBOARD_FILE).exists():
        raise ArenaError(
            f"{folder} has no {LEADERBOARD_FILE}: give the folder that a run published"
        )
    if out:
        check_examples_folder(out)
        prepare_to_publish(out, {}, say)
    prepare_to_write(json_file, out and out / HOME)
    try:
        rounds = {each: read_folder(each) for each in _rounds_in(folder)}
        bots = sorted({name for _, plan in rounds.values() for name in plan.bots})
        if bot is None:
            raise ArenaError(printable(f"name a bot with --bot. {did_you_mean('', bots)}"))
        bot = one_of(bots, bot, f"{folder} has no bot")
        most_moves = math.inf if games else _DEFAULT_MOST_MOVES
        reviewed, played = _sample(rounds, bot, games or _DEFAULT_GAMES, most_moves)
        review = habits_of(_review(reviewed.values(), bot))
    except Mismatch as error:
        raise ArenaError(printable(shorten(f"{folder} is damaged: {error}", 1000))) from None
    if json_file:
        write_report(json_file, readable_json(_as_json(bot, played, review)))
    lines = as_text(reviewed, bot, played, review, out)
    if len(reviewed) == (games or _DEFAULT_GAMES) < played:
        lines += ["", "For a larger sample, give --games N."]
    if out:
        write_examples(out, bot, review, {key: each[:2] for key, each in reviewed.items()})
        lines += ["", f"The page is {out.absolute() / HOME}"]
    elif review.habits:
        lines += ["", "To see each example's better move on the card table, add --out DIR."]
    click.echo(printable_lines("\n".join(lines)))


def _rounds_in(folder: Path) -> list[Path]:
    if not is_season(folder):
        return [folder]
    return sorted(path.parent for path in (folder / ROUNDS).glob(f"*/{LEADERBOARD_FILE}"))


def _sample(
    rounds: dict[Path, tuple[Leaderboard, Plan]], bot: str, size: int, most_moves: float
) -> tuple[dict[str, Found], int]:
    """Return up to `size` of the bot's games that can be judged, by id, and how many it played.

    Ids are hashes, so the games with the lowest ids are a fair sample, and always the same one.
    """
    games: dict[str, Found] = {}  # rounds with one seed repeat their ids
    played, left_out = 0, Counter[str]()
    for folder, (board, plan) in rounds.items():
        version = board.ladder_versions.get(bot)
        for game, rules in _games_of(bot, folder, plan):
            played += 1
            if not GameSummary.of(game).is_of(bot, version):
                left_out["of its earlier versions on the ladder"] += 1
            elif reason := doubt(rules):
                left_out[f"of {quoted(rules.name)}: {reason}"] += 1
            elif game.moves.count(" ") >= most_moves:
                left_out[f"of over {most_moves:,} moves, which --games includes"] += 1
            elif game.moves and game.seats.index(bot) not in game.absent:
                games[game.game] = Found(game, rules, folder)
            if len(games) > 2 * size:
                games = {key: games[key] for key in heapq.nsmallest(size, games)}
    for why, count in left_out.items():
        say(f"Left out {counted(count, 'game')} {why}.")
    return {key: games[key] for key in heapq.nsmallest(size, games)}, played


def _games_of(bot: str, folder: Path, plan: Plan) -> Iterator[tuple[LoggedGame, Rules]]:
    """Yield the bot's games in one round, and raise `Mismatch` at a game that cannot be there."""
    # Other formats know their games only from the results, which `arena verify` goes through.
    schedule = plan.format() if plan.has_fixed_schedule else None
    for _, game in read_games(folder / GAMES_FILE):
        part = plan.variants.get(game.variant)
        if part is None or len(game.seats) != part.rules.players:
            raise Mismatch(f"game {quoted(game.game)} is of none of its variants")
        if schedule and not schedule.includes(game.scheduled):
            raise Mismatch(f"game {quoted(game.game)} is none of the games in {PLAN_FILE}")
        if not re.fullmatch("[0-9a-f]{16}", game.game):  # it will name a file
            raise Mismatch(f"{quoted(game.game)} is no game's id")
        if len(game.versions or game.seats) != len(game.seats):
            raise Mismatch(f"game {quoted(game.game)} has no version for each seat")
        if bot in game.seats:
            yield game, part.rules


def _review(games: Collection[Found], bot: str) -> list[list[GameMistake]]:
    """Return the bot's mistakes in each game. All games are checked before the slow work."""
    for game, rules, _ in games:
        try:
            check_moves(game, rules)
        except Mismatch as error:
            raise Mismatch(f"game {quoted(game.game)}: {error}") from None
    if games:
        say(f"Reviewing {counted(len(games), 'game')}.")
    found, told_at = [], time.monotonic()
    for game, rules, _ in games:
        found.append(find_mistakes(game, rules, game.seats.index(bot)))
        if (now := time.monotonic()) - told_at > _LINE_GAP_S:
            told_at = now
            say(f"{len(found):,} of {len(games):,} reviewed.")
    return found


def _as_json(bot: str, played: int, review: Habits) -> dict[str, object]:
    return {
        "bot": bot,
        "evaluator": VERSION,
        "games_played": played,
        "games_reviewed": review.games,
        "cost_per_game": review.cost_per_game if review.games else None,
        "habits": [
            {key: value for key, value in habit._asdict().items() if key != "examples"}
            for habit in review.habits
        ],
        "mistakes": review.mistakes,
    }
