"""Reconciles a tournament file with what its store already holds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from arena.bots.entrant import Hosted
from arena.config.model import Season, Tournament, whole_rotations
from arena.errors import ArenaError, one_of, quoted, within
from arena.formats.deals import Members, seed_hash
from arena.formats.interface import RoundFormat
from arena.formats.ladder import Entry, Ladder
from arena.formats.pairings import select_pairings
from arena.formats.plan import FormatName, Plan, VariantPlan
from arena.rules import Rules
from arena.rules.variants import SETTINGS
from arena.standings.model import Leaderboard
from arena.standings.season import board_of_season
from arena.stats.models import FIRST_MODEL, LATEST_MODEL
from arena.storage.results import History, Store, StoredGame, read_store
from arena.text import counted, look_of, name_key, shorten
from arena.tournament.registration import team_names


def make_plan(tournament: Tournament, store: Store) -> Plan:
    """Where the file contradicts played games the store wins, so that they can still be shown."""
    plan = _plan_of_games(tournament, store)
    # A closed round keeps its table, and format 1 says that rows rank by rating.
    is_set = plan.closed or plan.rating_model == FIRST_MODEL
    ranking = plan.ranking if is_set else tournament.ranking
    return replace(plan, analysis=tournament.analysis or ranking == "skill", ranking=ranking)


def _plan_of_games(tournament: Tournament, store: Store) -> Plan:
    bots = tuple(sorted(bot.name for bot in tournament.bots))
    fixed = store.fixed_plan()
    if tournament.season and not (fixed and fixed.closed) and (finished := store.finished_plan()):
        fixed = replace(finished, closed=True)  # a season's round closes as it finishes
    if fixed:
        bots = bots if fixed.format_name == "ladder" and not fixed.closed else fixed.bots
        return replace(fixed, name=tournament.name, season=tournament.season, bots=bots)
    deals, model, format = tournament.deals, LATEST_MODEL, tournament.format
    if store.has_games():
        # Games keep the model that first rated them, so that an upgrade moves no rank.
        deals, model = store.setting("deals"), store.setting("rating_model") or FIRST_MODEL
        format = _stored_format(store)
    seeding = seeding_of(tournament) if format == "knockout" else ()
    variants = {}
    for written in tournament.variants:
        rules = store.played_rules(written.name) or written
        selects = format == "round-robin"
        variants[rules.name] = VariantPlan(
            rules=rules,
            games=0 if format == "knockout" else whole_rotations(tournament.games, rules),
            tables=_pairings(rules, bots, tournament.max_tables, store) if selects else None,
        )
    challengers = set(map(name_key, tournament.challengers))
    return Plan(
        name=tournament.name,
        deals=deals,
        bots=tuple(sorted(seeding)) if format == "knockout" else bots,
        variants=variants,
        rating_model=model,
        format_name=format,
        season=tournament.season,
        challengers=tuple(bot for bot in bots if name_key(bot) in challengers),
        seeding=seeding,
        best_of=tournament.best_of if format == "knockout" else 0,
    )


def _stored_format(store: Store) -> FormatName:
    stored: FormatName | None = store.setting("format")
    return stored or "round-robin"


def read_standings(tournament: Tournament) -> Leaderboard:
    from arena.standings.following import Follower  # slow to import

    with read_store(tournament.store_path) as store:
        return Follower(make_plan(tournament, store)).leaderboard(store)


def _final_order(seeding: Tournament | Season) -> list[str] | None:
    """Its bots, the best first. None until it is finished."""
    board = (
        board_of_season(seeding, read_standings)
        if isinstance(seeding, Season)
        else read_standings(seeding)
    )
    return [row.bot for row in board.overall] if board.is_final else None


def seeding_of(tournament: Tournament) -> tuple[str, ...]:
    """A knockout's bots, the top seed first. The next best moves up for one that is not entered."""
    names = [bot.name for bot in tournament.bots]
    if tournament.seeding is not None:
        entered = {name_key(name): name for name in names}
        ranked = map(name_key, _final_order(tournament.seeding) or ())
        names = [entered[key] for key in ranked if key in entered]
    return tuple(names[: tournament.take])


def resume_format(plan: Plan, store: Store, history: History | None = None) -> RoundFormat:
    """The plan's format, which has been told all that is in the store."""
    format = plan.format()
    if isinstance(format, Ladder):
        follow_store(format, (history or History()).news(store))
    for stored in store.standing_games():
        format.record(stored.game.scheduled, stored.game.winners)
    return format


def follow_store(ladder: Ladder, news: Iterable[StoredGame | Entry]) -> None:
    for step in news:
        if isinstance(step, Entry):
            ladder.enter(step)
        else:
            ladder.follow(step.game.scheduled, step.game.versions, step.game.winners)


def _pairings(
    rules: Rules, bots: tuple[str, ...], max_tables: int, store: Store
) -> tuple[Members, ...] | None:
    if rules.players == 2 or math.comb(len(bots), rules.players) <= max_tables:
        return None
    chosen = store.selection(rules.name)
    wanted = (bots, max_tables, rules.players)
    if chosen and (chosen.bots, chosen.max_tables, len(chosen.tables[0])) == wanted:
        return chosen.tables
    entered = set(bots)
    played = [table for table in store.played_pairings(rules.name) if entered.issuperset(table)]
    return select_pairings(bots, rules.players, max_tables, played)


def likely_mistakes(tournament: Tournament, plan: Plan, store: Store) -> Iterator[str]:
    """Warnings about what is allowed, but is seldom meant."""
    yield from reading_warnings(tournament, store)
    yield from _misleading_names(plan.bots)
    if plan.ranking != tournament.ranking:
        why = "is closed" if plan.closed else "was begun with release 0.1"
        yield f"Warning: this round {why}, so it goes on ranking by {plan.ranking}."
    if plan.analysis:
        from arena.standings.tally import doubts_of  # slow to import

        for name, reason in doubts_of(plan).items():
            yield f'Warning: luck stays in the results of "{name}", because {reason}.'
    if tournament.seeding is not None and store.has_games():
        order = [name_key(bot) for bot in _final_order(tournament.seeding) or ()]
        seeds = list(map(name_key, plan.seeding))
        if seeds != [key for key in order if key in seeds]:
            yield (
                f"Warning: the standings of {tournament.seeding.path.name} have changed since this "
                f"bracket was drawn. It stands, unless you run {tournament.path.name} with --fresh."
            )
    elif tournament.seeding is not None:
        best = (_final_order(tournament.seeding) or [])[: tournament.take]
        seeded = set(map(name_key, plan.seeding))
        if missing := [bot for bot in best if name_key(bot) not in seeded]:
            yield f"Warning: {_listed(missing)} earned a place in the bracket, but is not entered."
    if tournament.has_bot_dirs and tournament.sandbox is None:
        yield (
            "Warning: commands from bot_dirs run as you, and can read the secret and every hidden "
            "card. Add a line [sandbox] at the end of the tournament file."
        )
    by_url = defaultdict(list)
    for bot in tournament.bots:
        if isinstance(bot, Hosted) and bot.url:
            by_url[bot.url].append(bot.name)
    for names in by_url.values():
        if len(names) > 1:
            shown = shorten(" and ".join(names), 200)
            yield f"Warning: {shown} have the same URL. Each gets its own concurrency."
    for name, part in plan.variants.items():
        if part.tables and (left_out := set(plan.bots).difference(*part.tables)):
            yield (
                f'Warning: "{name}" has too few tables to seat {counted(len(left_out), "bot")}. '
                f"Raise max_tables to at least {math.ceil(len(plan.bots) / part.rules.players)}."
            )


def reading_warnings(tournament: Tournament, store: Store) -> Iterator[str]:
    """What was assumed or left out, and the stored games that this may have cost."""
    yield from tournament.warnings
    if tournament.season and not store.has_games():
        for path in sorted(tournament.path.parent.glob("*.arena.db")):
            if not path.with_name(path.name.replace(".arena.db", ".toml")).exists():
                yield (
                    f"Warning: {path.name} has no tournament file. If you renamed a round's file, "
                    "rename that store to match, or the round is played again."
                )
    played, teams = store.bot_names(), team_names(tournament)
    written = {bot.name for bot in tournament.bots} - teams
    gone, new = played - written - teams, written - played
    # A bot that only left was removed on purpose, unless reading the files raised a doubt.
    if gone and (new or tournament.warnings) and not store.fixed_plan():
        hint = f", while {_listed(new)} never played" if new else ""
        yield (
            f"Warning: the stored games of {_listed(gone)} do not count, because no bot has that "
            f"name now{hint}. They count again once the name is back: spell it as before, or "
            "check how the roster is read (roster_name_column, roster_encoding)."
        )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, sorted(names)))


def _misleading_names(names: Iterable[str]) -> Iterator[str]:
    by_look = defaultdict(list)
    for name in names:
        by_look[look_of(name)].append(f'"{ascii(name)[1:-1]}"')  # spelt out, to show the difference
    for name in by_look.pop("", []):
        yield f"Warning: the name {name} looks blank. Rename that bot."
    for alike in by_look.values():
        if len(alike) > 1:
            yield f"Warning: the names {' and '.join(alike)} look alike. Rename one."


def refuse_contradictions(tournament: Tournament, store: Store) -> None:
    """Games that were played under other terms must not share a table with new ones."""
    if change := _contradiction(tournament, store):
        raise ArenaError(
            f"{tournament.path}: {change} since games were played. Change it back, or start "
            "over with --fresh, which keeps the old store under another name."
        )
    with within(tournament.path):
        names = {bot.name for bot in tournament.bots} | team_names(tournament)
        for challenger in tournament.challengers:
            one_of(names, challenger, "challengers: there is no bot")
        if tournament.format == "knockout" and not store.has_games():
            _refuse_empty_bracket(tournament)


def _refuse_empty_bracket(tournament: Tournament) -> None:
    if (seeding := tournament.seeding) and _final_order(seeding) is None:
        raise ArenaError(
            f"seeding: {seeding.path} is not finished, so its standings cannot seed a bracket "
            "yet. Finish it with `arena run`. With the file of one round, --close ends that round."
        )
    if len(seeding_of(tournament)) < 2:
        raise ArenaError("a knockout needs two bots that are entered here and in its seeding.")


def _contradiction(tournament: Tournament, store: Store) -> str | None:
    if not store.has_games():
        return None
    if (format := _stored_format(store)) != tournament.format:
        return f'format has changed from "{format}" to "{tournament.format}"'
    if (fixed := store.fixed_plan()) and format in ("knockout", "ladder"):
        if fixed.variants.keys() != {rules.name for rules in tournament.variants}:
            return "variants has changed"
        if format == "knockout" and fixed.best_of != tournament.best_of:
            return f"best_of has changed from {fixed.best_of} to {tournament.best_of}"
        for part in fixed.variants.values():
            if format == "ladder" and part.games != whole_rotations(tournament.games, part.rules):
                return f"games has changed from {part.games} to {tournament.games}"
    if (deals := store.setting("deals")) != tournament.deals:
        return f'deals has changed from "{deals}" to "{tournament.deals}"'
    before = store.setting("seed_sha256")
    now = None if tournament.seed is None else seed_hash(tournament.seed)
    if before != now:
        return (
            f"seed has {'changed' if before and now else 'been added' if now else 'been removed'}"
        )
    for rules in tournament.variants:
        played = store.played_rules(rules.name) or rules
        if changes := [
            f"{setting} from {getattr(played, setting)} to {getattr(rules, setting)}".lower()
            for setting in SETTINGS
            if getattr(played, setting) != getattr(rules, setting)
        ]:
            return f'the rules of variant "{rules.name}" have changed ({", ".join(changes)})'
    return None
