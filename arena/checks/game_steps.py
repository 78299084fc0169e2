"""The steps that play whole games."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import trio

from arena.bots.entrant import Entrant
from arena.bots.http.bot import BadResponse
from arena.bots.interface import NoReply
from arena.bots.supervisor import Supervisors
from arena.bots.waking import practice_game
from arena.checks.compare import MatchGames
from arena.checks.findings import fault_finding
from arena.checks.model import CheckSettings, Finding, StrengthFloor
from arena.checks.positions import OPENING, eager, find
from arena.checks.probes import question
from arena.checks.subject import Stopped, Subject, house_player
from arena.formats.deals import deal
from arena.formats.match import Match, side_at
from arena.referee.record import GameRecord
from arena.referee.referee import Referee, Seated
from arena.rules import PRESETS, Rules
from arena.runner.runner import running
from arena.runner.settings import RunnerSettings
from arena.text import counted

_MOST_AT_ONCE = 32


async def whole_games(
    subject: Subject, referee: Referee, rules: Rules, settings: CheckSettings
) -> Finding:
    """The bot takes each seat in turn, and the house the others, as no bot ever meets itself."""
    records: dict[int, GameRecord] = {}

    async def play_games(numbers: Iterator[int]) -> None:
        with suppress(Stopped):
            for number in numbers:
                players: list[Seated] = [house_player(referee) for _ in range(rules.players)]
                players[number % rules.players] = subject
                dealt = deal(settings.seed, rules.name, ("games",), number, 0, paired=False)
                records[number] = await referee.play(dealt.game, rules, dealt.key, players)
                # Earlier games are left to finish, so the fault that is shown is always the same.
                if any(record.evidence for record in records.values()):
                    return

    numbers = iter(range(settings.games))
    async with trio.open_nursery() as nursery:
        for _ in range(min(subject.ready.concurrency, settings.games, _MOST_AT_ONCE)):
            nursery.start_soon(play_games, numbers)
    for number, record in sorted(records.items()):
        if record.evidence:
            return fault_finding(record.evidence[0], f"game {number + 1} of {rules.name}")
    if len(records) == settings.games:
        return Finding("pass", counted(len(records), "game"))
    detail = (
        f"time ran out after {len(records)} of {counted(settings.games, 'game')}, with no fault"
    )
    if records:
        return Finding("pass", detail)
    fix = "Answer sooner or with plans. `arena check --games N` plays on with no time limit."
    return Finding("warning", detail, fix)


async def closing_message(subject: Subject, rules: Rules, settings: CheckSettings) -> Finding:
    transcript = find(OPENING, rules, settings.seed, "game over")
    if not subject.ready.hello.game_over or transcript is None:
        return Finding("skipped", "the bot's hello does not ask for it")
    fix = 'Look at "type" first: a "game_over" has no legal_moves, and needs only a quick 200.'
    seat = transcript.game.seat
    if finding := await subject.first_fault([question(transcript, settings.limits)]):
        return finding
    while transcript.game.outcome is None:
        transcript.apply(eager(transcript.game))
    message = msgspec.json.encode(transcript.game_over(seat))
    reply = (await subject.ask(message, settings.limits.move_ms / 1000, scored=False)).outcome
    afterwards = find(OPENING, rules, settings.seed, "after game over") or practice_game(rules)
    if finding := await subject.first_fault([question(afterwards, settings.limits)], fix):
        detail = f"after the closing message: {finding.detail}"
        return msgspec.structs.replace(finding, detail=detail, request=message.decode())
    if isinstance(reply, NoReply) or (isinstance(reply, BadResponse) and reply.status >= 400):
        problem = "no whole reply" if isinstance(reply, NoReply) else f"status {reply.status}"
        detail = f"the closing message got {problem}, though that is never a fault"
        return Finding("warning", detail, fix, request=message.decode())
    return Finding("pass", "taken")


async def strength(
    floor: StrengthFloor,
    entrants: Sequence[Entrant],
    supervisors: Supervisors,
    settings: CheckSettings,
) -> tuple[Finding, float | None]:
    """The bot, which is the first of `entrants`, plays the last. Also returns its score."""
    variants, opponent = settings.variants or (PRESETS["classic"],), floor.against.name
    names = entrants[0].name, entrants[-1].name
    match = Match(names, variants, math.ceil(floor.games / 2) * len(variants))
    games, opponent_faults = MatchGames(match), 0
    run = RunnerSettings(limits=settings.limits, seed=settings.seed, if_absent="stop")
    fault: Finding | None = None
    async with running(match, entrants, supervisors, run) as runner:
        async for event in runner:
            for game, _, evidence, _ in games.newly_counted(event):
                opponent_faults += sum(side_at(game.number, each.seat) for each in game.faults)
                own = [each for each in evidence if side_at(game.number, each.seat) == 0]
                if own and fault is None:
                    fault = fault_finding(own[0], f"game {game.number + 1} ({game.variant})")
            if fault is not None:
                return fault, None
    for name, absence in runner.absent.items():
        who = "the bot" if name == names[0] else f"the opponent, {opponent},"
        return Finding("fail", f"{who} is absent: {absence}", "Bring it up, and check again."), None
    score = match.half_points / (4 * match.pairs_counted)
    detail = (
        f"scored {score:.3f} in {counted(2 * match.pairs_counted, 'game')} against {opponent}, "
        f"and needs {floor.min_score:g}"
    )
    if score < floor.min_score:
        fix = "Make the bot stronger: `arena compare` shows what helps."
        return Finding("fail", detail, fix), score
    if opponent_faults:
        detail += f", but the opponent made {counted(opponent_faults, 'fault')}"
        fix = "Check the opponent too: its faults flatter the bot."
        return Finding("warning", detail, fix), score
    return Finding("pass", detail), score
