"""One run of a round: a single turn, which plays the missing games, and the last publishing."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio

from arena.config.model import Tournament
from arena.errors import ArenaError, Unfinished
from arena.event_loop import run_loop
from arena.standings.model import Leaderboard
from arena.storage.results_writer import WritableStore, write_store
from arena.tournament.loading import teams_of, with_teams
from arena.tournament.options import Progress, RunOptions
from arena.tournament.round import Round, open_round

_TEAMS_S = 0.5


class RunSummary(NamedTuple):
    board: Leaderboard
    absent: dict[str, str]  # each with the cause


def run_and_publish(
    tournament: Tournament, folder: Path, options: RunOptions, progress: Progress
) -> RunSummary:
    with write_store(tournament.store_path, fresh=options.fresh) as store:
        if options.fresh and tournament.registration:  # the old store's uploads are frozen no more
            tournament = with_teams(tournament, teams_of(tournament))
        return run_loop(partial(_run, tournament, store, folder, options, progress))


async def _run(
    tournament: Tournament,
    store: WritableStore,
    folder: Path,
    options: RunOptions,
    progress: Progress,
) -> RunSummary:
    async with open_round(tournament, store, folder, progress) as round:
        if options.close or (tournament.ends_at and tournament.ends_at <= datetime.now(UTC)):
            await round.close()
        if round.format.is_finished:
            played = round.format.games_played
            has = "the round is closed, with" if round.plan.closed else "the store already has all"
            progress.say(f"Nothing to play: {has} {played:,} games.")
            return RunSummary(await round.finish(), {})
        async with trio.open_nursery() as nursery:
            if tournament.registration is not None:
                nursery.start_soon(_follow_teams, round)
            round.attendance.call(round.plan.bots)
            await round.play(options)
            nursery.cancel_scope.cancel()
        try:
            board = await round.finish()
        except ArenaError as error:
            raise Unfinished(str(error)) from error
    absent = round.attendance.absent.items()
    return RunSummary(board, {bot: why.cause for bot, why in absent if bot in round.plan.entered})


async def _follow_teams(round: Round) -> None:
    """A team that leaves plays no more, and one that comes back plays on.

    A team that joins now waits for the next run, or a late one could hold up a final.
    """
    tournament = round.tournament
    teams = await trio.to_thread.run_sync(teams_of, tournament)
    known = {bot.name for bot in tournament.bots}
    known |= {team.name for team in teams if team.state != "entered"}
    while True:
        await trio.sleep(_TEAMS_S)
        with suppress(ArenaError):  # the site tells the organiser of a broken teams file
            teams = await trio.to_thread.run_sync(teams_of, tournament)
            now = with_teams(tournament, [team for team in teams if team.name in known])
            if {bot.name for bot in now.bots} != {bot.name for bot in round.tournament.bots}:
                await round.update(now)
