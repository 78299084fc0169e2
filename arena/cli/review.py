"""`arena review`: a bot's costliest habits and moves, from a published folder."""

import heapq
import textwrap
import time
from collections import Counter
from pathlib import Path

import click

from arena.analysis.evaluator import VERSION, doubt
from arena.cli import output_columns, say
from arena.cli.bot_options import REPORT_FILE, prepare_to_write, write_report
from arena.errors import ArenaError, one_of, quoted
from arena.markup import readable_json
from arena.publishing.folder import GAMES_FILE, LEADERBOARD_FILE, LoggedGame
from arena.publishing.verify.game import check_moves
from arena.publishing.verify.reading import Mismatch, read_folder, read_games
from arena.rules import Rules
from arena.rules.explain import describe_move
from arena.site.habits import GameMistake, Habits, find_mistakes, habits_of
from arena.site.rendering import game_address
from arena.text import counted, printable, printable_lines, shorten

_READING_S, _ALL_S = 8.0, 20.0  # which leaves time to start, and for one long last game
_LINE_GAP_S = 2.0
_MOST_GAMES = 1000
_HABITS, _EXAMPLES = 5, 2


@click.command("review")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--bot", required=True, metavar="NAME", help="The bot to review.")
@click.option("--json", "json_file", type=REPORT_FILE, metavar="F", help="Write every mistake.")
def command(folder: Path, bot: str, json_file: Path | None) -> None:
    """Show a bot's costliest habits in the published folder DIR, and what to change.

    Each move is judged by what the bot could see. If there are more games than it can review in
    about 20 seconds, it takes a sample.
    """
    start = time.monotonic()
    if not (folder / LEADERBOARD_FILE).exists():
        raise ArenaError(
            f"{folder} has no {LEADERBOARD_FILE}: give the folder that a run published"
        )
    prepare_to_write(json_file)
    try:
        board, plan = read_folder(folder)
        bot = one_of(plan.bots, bot, f"{folder} has no bot")
        variants = {name: part.rules for name, part in plan.variants.items()}
        games = _sample(folder, bot, variants, start + _READING_S)
        review = habits_of(_review(games, bot, variants, start + _ALL_S))
    except Mismatch as error:
        raise ArenaError(printable(shorten(f"{folder} is damaged: {error}", 1000))) from None
    played = max(review.games, next(row.games for row in board.overall if row.bot == bot))
    if json_file:
        write_report(json_file, readable_json(_as_json(bot, played, review)))
    click.echo(printable_lines("\n".join(_as_text(folder, bot, played, review))))


def _sample(folder: Path, bot: str, variants: dict[str, Rules], until: float) -> list[LoggedGame]:
    """Its games that can be judged, in the order of their ids, which as hashes are a fair draw."""
    games: list[LoggedGame] = []
    doubts, doubted = {name: doubt(rules) for name, rules in variants.items()}, Counter[str]()
    for line, game in read_games(folder / GAMES_FILE):
        if bot in game.seats:
            if game.variant not in variants or len(game.seats) != variants[game.variant].players:
                raise Mismatch(f"line {line} of {GAMES_FILE} is a game of none of its variants")
            if doubts[game.variant]:
                doubted[game.variant] += 1
            elif game.moves and game.seats.index(bot) not in game.absent:
                games.append(game)
        if len(games) > 2 * _MOST_GAMES:
            games = heapq.nsmallest(_MOST_GAMES, games, key=lambda game: game.game)
        if games and time.monotonic() > until:
            say(f"The folder is large, so only its first {line:,} games are drawn from.")
            break
    for name, count in doubted.items():
        say(f"Left out {counted(count, 'game')} of {quoted(name)}: {doubts[name]}.")
    return heapq.nsmallest(_MOST_GAMES, games, key=lambda game: game.game)


def _review(
    games: list[LoggedGame], bot: str, variants: dict[str, Rules], until: float
) -> list[list[GameMistake]]:
    if games:
        say(f"Reviewing up to {counted(len(games), 'game')}.")
    found, told_at = [], time.monotonic()
    for game in games:
        try:
            check_moves(game, variants[game.variant])
        except Mismatch as error:
            raise Mismatch(f"game {quoted(game.game)}: {error}") from None
        found.append(find_mistakes(game, variants[game.variant], game.seats.index(bot)))
        if (now := time.monotonic()) > until:
            break
        if now - told_at > _LINE_GAP_S:
            told_at = now
            say(f"{len(found):,} reviewed, at most {until - now:.0f} s left.")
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


def _as_text(folder: Path, bot: str, played: int, review: Habits) -> list[str]:
    def indented(text: str, by: int) -> list[str]:
        margin, width = " " * by, min(output_columns(), 100)
        return textwrap.wrap(text, width, initial_indent=margin, subsequent_indent=margin)

    if not review.games:
        return [f"{printable(bot)} has played no game here that can be judged."]
    games = f"its {counted(played, 'game')}"
    games = games if review.games == played else f"a sample of {review.games:,} of {games}"
    if not review.habits:
        return [f"{printable(bot)}: no mistake was found in {games}."]
    lines = [
        f"{printable(bot)}: in {games}, mistakes cost {review.cost_per_game:.1%} a game in all.",
        "A cost is the chance to win that a move gave away, judged by what the bot could see.",
    ]
    for rank, habit in enumerate(review.habits[:_HABITS], start=1):
        size = f"{habit.cost_per_game:.1%} a game, {counted(habit.times, 'time')}"
        lines += ["", f"{rank}. {habit.name}: {size}", *indented(habit.advice, 3)]
        for each in habit.examples[:_EXAMPLES]:
            lines.append(f"   - Game {printable(each.game)}, step {each.step}: {each.cost:.1%}")
            for who, moves in [("It", each.played), ("A better bot", each.better)]:
                lines += indented(f"{who} {', then '.join(map(describe_move, moves))}.", 5)
            if each.game.isalnum() and (page := folder / game_address(each.game)).is_file():
                lines.append(f"     {page.absolute().as_uri()}#move={each.position}")
    return lines
