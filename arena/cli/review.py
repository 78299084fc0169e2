"""`arena review`: a bot's costliest habits and moves, from a published folder."""

import heapq
import re
import textwrap
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import click

from arena.analysis import VERSION
from arena.analysis.evaluator import doubt
from arena.cli import output_columns, say
from arena.cli.bot_options import REPORT_FILE, prepare_to_write, write_report
from arena.errors import ArenaError, did_you_mean, one_of, quoted
from arena.formats.plan import Plan
from arena.markup import readable_json
from arena.publishing.folder import GAMES_FILE, LEADERBOARD_FILE, LoggedGame
from arena.publishing.verify.game import check_moves
from arena.publishing.verify.reading import Mismatch, read_folder, read_games
from arena.publishing.verify.season import is_season
from arena.rules import Move, Play, Rules
from arena.rules.describe import cards_text
from arena.rules.explain import describe_move
from arena.rules.notation import replay
from arena.site.examples import check_examples_folder, write_examples
from arena.site.habits import GameMistake, Habits, find_mistakes, habits_of
from arena.site.rendering import HOME, game_address
from arena.site.season import ROUNDS
from arena.site.totals import GameSummary
from arena.standings.model import Leaderboard
from arena.text import counted, printable, printable_lines, shorten

_READING_S, _ALL_S = 8.0, 20.0  # which leaves time to start, and for one long last game
_LINE_GAP_S = 2.0
_MOST_GAMES = 1000
_HABITS, _EXAMPLES = 5, 2


class _Found(NamedTuple):
    game: LoggedGame
    rules: Rules
    folder: Path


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
    lines = _as_text(reviewed, bot, played, review, out)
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
) -> tuple[list[_Found], int]:
    """Its games that can be judged, and how many it played. Ids are hashes, so they draw fairly."""
    games: list[_Found] = []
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
                games.append(_Found(game, part.rules, folder))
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


def _review(games: list[_Found], bot: str, until: float) -> list[list[GameMistake]]:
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


def _as_text(
    reviewed: dict[str, _Found], bot: str, played: int, review: Habits, out: Path | None
) -> list[str]:
    if not review.games:
        return [f"{printable(bot)} has played no game here that can be judged."]
    games = f"its {counted(played, 'game')}"
    games = games if review.games == played else f"a sample of {review.games:,} of {games}"
    faults = _about_faults([each.game for each in reviewed.values()], bot)
    if not review.habits:
        return [f"{printable(bot)}: no mistake was found in {games}.", *faults]
    lines = [
        f"{printable(bot)}: in {games}, mistakes cost {review.cost_per_game:.1%} a game in all.",
        "A cost is the chance to win that a move gave away, judged by what the bot could see.",
        "W is a wild, a pile's top card is last, and piles count from 0.",
        *faults,
    ]
    for rank, habit in enumerate(review.habits[:_HABITS], start=1):
        size = f"{habit.cost_per_game:.1%} a game, {counted(habit.times, 'time')}"
        lines += ["", f"{rank}. {habit.name}: {size}", *_wrapped("   ", habit.advice)]
        for each in habit.examples[:_EXAMPLES]:
            found = reviewed[each.game]
            lines += _example(found, each)
            page = (out or found.folder) / game_address(each.game)
            if out or page.is_file():
                lines.append(f"     {page.absolute().as_uri()}#move={each.position}")
    return lines


def _wrapped(label: str, text: str) -> list[str]:
    width = min(output_columns(), 100)
    return textwrap.wrap(text, width, initial_indent=label, subsequent_indent=" " * len(label))


def _about_faults(games: Sequence[LoggedGame], bot: str) -> list[str]:
    """They are no mistakes, so a bot that forfeits early would seem to play well."""
    kinds = Counter(
        f.kind for game in games for f in game.faults if f.seat == game.seats.index(bot)
    )
    if not kinds:
        return []
    forfeits = sum(game.seats.index(bot) in game.forfeits for game in games)
    listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    return _wrapped(
        "",
        f"Mend its faults first, which these costs leave out: {listed}. "
        f"It forfeited {forfeits:,} of these games.",
    )


def _example(found: _Found, mistake: GameMistake) -> list[str]:
    game, seat = found.game.dealt(found.rules), mistake.seat
    list(replay(game, " ".join(found.game.moves.split()[: mistake.position])))
    seats = [*range(seat + 1, found.rules.players), *range(seat)]
    rival = next(each for each in seats if not game.out[each])

    def cards(of: int) -> str:
        piles = " ".join(map(cards_text, game.discards[of]))
        return f"stock {cards_text(game.stocks[of][-1:])}, discards {piles}"

    hand = f"hand {cards_text(game.hands[seat])}, " if found.rules.hand else ""
    parts = {
        "piles": f"need {' '.join(str(len(pile) + 1) for pile in game.building)}",
        "own": hand + cards(seat),
        "next": cards(rival),
        "it": _in_words(mistake.played),
        "better": _in_words(mistake.better),
    }
    title = f"   - Game {mistake.game}, step {mistake.step}: {mistake.cost:.1%}"
    return [title, *(line for key in parts for line in _wrapped(f"     {key:8}", parts[key]))]


def _in_words(moves: Sequence[Move]) -> str:
    """A run onto one pile is told as one, since a line can have a dozen moves."""
    told: list[str] = []
    for pile, run in groupby(moves, lambda move: move.pile if isinstance(move, Play) else None):
        if pile is None:
            told += map(describe_move, run)
        else:
            cards = ", ".join(_played_card(move) for move in run if isinstance(move, Play))
            told.append(f"plays {cards} onto building pile {pile}")
    return "; ".join(told)


def _played_card(play: Play) -> str:
    source = {"hand": "", "stock": " (stock)", "discard": f" (discard {play.from_pile})"}
    return f"{play.card or 'W'}{source[play.source]}"
