"""`arena review`: a bot's costliest habits and moves, from a published folder."""

import heapq
import re
import time
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

import click

from arena.analysis import VERSION
from arena.analysis.evaluator import doubt
from arena.cli import say
from arena.cli.bot_options import REPORT_FILE, prepare_to_write, write_report
from arena.cli.review_text import Found, as_text
from arena.errors import ArenaError, did_you_mean, one_of, quoted
from arena.formats.plan import Plan
from arena.markup import readable_json
from arena.publishing.folder import GAMES_FILE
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

_READING_S, _ALL_S = 8.0, 20.0  # which leaves time to start, and for one long last game
_LINE_GAP_S = 2.0
_MOST_GAMES = 1000


@click.command("review")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--bot", metavar="NAME", help="The bot to review.  [required]")
@click.option("--out", type=Path, metavar="DIR", help="Write the examples as reviewed replays.")
@click.option("--json", "json_file", type=REPORT_FILE, metavar="F", help="Write every mistake.")
def command(folder: Path, bot: str | None, out: Path | None, json_file: Path | None) -> None:
    """Show a bot's costliest habits in the published folder DIR, and what to change.

    Each move is judged by what the bot could see. If there are more games than it can review in
    about 20 seconds, it takes a sample.
    """
    start = time.monotonic()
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
        games, played = _sample(rounds, bot, start + _READING_S)
        by_id = {each.game.game: each for each in games}  # rounds with one seed repeat their ids
        review = habits_of(_review([*by_id.values()], bot, start + _ALL_S))
    except Mismatch as error:
        raise ArenaError(printable(shorten(f"{folder} is damaged: {error}", 1000))) from None
    reviewed = dict(islice(by_id.items(), review.games))
    if json_file:
        write_report(json_file, readable_json(_as_json(bot, played, review)))
    lines = as_text(reviewed, bot, played, review, out)
    if out and review.games:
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
    rounds: dict[Path, tuple[Leaderboard, Plan]], bot: str, until: float
) -> tuple[list[Found], int]:
    """Its games that can be judged, and how many it played. Ids are hashes, so they draw fairly."""
    games: list[Found] = []
    played, earlier, doubted = 0, 0, Counter[Rules]()
    versions = {folder: board.ladder_versions.get(bot) for folder, (board, _) in rounds.items()}
    draw = partial(heapq.nsmallest, _MOST_GAMES, key=lambda each: each.game.game)
    lines = ((folder, game) for folder in rounds for _, game in read_games(folder / GAMES_FILE))
    for count, (folder, game) in enumerate(lines, start=1):
        if bot in game.seats:
            played, part = played + 1, rounds[folder][1].variants.get(game.variant)
            if part is None or len(game.seats) != part.rules.players:
                raise Mismatch(f"game {quoted(game.game)} is of none of its variants")
            if not re.fullmatch("[0-9a-f]{16}", game.game):  # it will name a file
                raise Mismatch(f"{quoted(game.game)} is no game's id")
            if len(game.versions or game.seats) != len(game.seats):
                raise Mismatch(f"game {quoted(game.game)} has no version for each seat")
            if not GameSummary.of(game).is_of(bot, versions[folder]):
                earlier += 1
            elif doubt(part.rules):
                doubted[part.rules] += 1
            elif game.moves and game.seats.index(bot) not in game.absent:
                games.append(Found(game, part.rules, folder))
        if len(games) > 2 * _MOST_GAMES:
            games = draw(games)
        if games and count > _MOST_GAMES and time.monotonic() > until:
            say(f"The folder is large, so only its first {count:,} games are looked at.")
            break
    if earlier:
        say(f"Left out {counted(earlier, 'game')} of its earlier versions on the ladder.")
    for rules, count in doubted.items():
        say(f"Left out {counted(count, 'game')} of {quoted(rules.name)}: {doubt(rules)}.")
    return draw(games), played


def _review(games: list[Found], bot: str, until: float) -> list[list[GameMistake]]:
    if games:
        say(f"Reviewing up to {counted(len(games), 'game')}.")
    found, told_at = [], time.monotonic()
    for game, rules, _ in games:
        try:
            check_moves(game, rules)
        except Mismatch as error:
            raise Mismatch(f"game {quoted(game.game)}: {error}") from None
        found.append(find_mistakes(game, rules, game.seats.index(bot)))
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
