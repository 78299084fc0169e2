"""One test of a team's bot: the steps of `arena check`, then a practice game."""

import secrets
import threading
from dataclasses import dataclass, field

import trio
from msgspec.structs import asdict, replace

from arena.bots.entrant import Hosted, Limits
from arena.bots.http.bot import HttpBot
from arena.bots.http.endpoint import Endpoint
from arena.bots.waking import Absent, wake
from arena.checks.check import check_bot
from arena.checks.model import CheckSettings, Step
from arena.checks.subject import house_player
from arena.config.model import Tournament
from arena.formats.deals import Deal
from arena.protocol.messages import PRACTICE_PREFIX
from arena.referee.record import Evidence, PlayedGame
from arena.referee.referee import refereeing
from arena.rules import Rules

# Others are waiting their turn, so a bot gets less time here than `arena check` would give it.
STARTUP_S, STEPS_S, PRACTICE_S = 20.0, 90.0, 90.0
_STEPS_AIM_S, _GAMES = 40.0, 2


@dataclass(frozen=True)
class Practice:
    game: PlayedGame  # the team has seat 0
    rules: Rules
    evidence: tuple[Evidence, ...]


@dataclass(eq=False)
class Trial:
    """Written by the thread that runs it, and read by any."""

    bot: Hosted
    tournament: Tournament
    doing: str = "Reaching your bot"
    steps: tuple[Step, ...] = ()
    practice: Practice | None = None
    stopped: str | None = None  # why it did not get to its end
    over: threading.Event = field(default_factory=threading.Event)

    @property
    def failed(self) -> bool:
        in_practice = self.practice is not None and bool(self.practice.evidence)
        return in_practice or any(step.status == "fail" for step in self.steps)


async def carry_out(trial: Trial) -> None:
    usual = trial.tournament.limits
    limits = replace(usual, startup_s=min(usual.startup_s, STARTUP_S))
    with trio.move_on_after(STEPS_S) as steps:
        await _take_steps(trial, limits)
    if steps.cancelled_caught:
        trial.stopped = _too_slow("The steps", STEPS_S)
    elif trial.steps[0].status != "fail":  # the bot is present
        trial.doing = "Playing a practice game"
        with trio.move_on_after(PRACTICE_S) as game:
            try:
                trial.practice = await _practise(trial.bot, trial.tournament.variants[0], limits)
            except Absent as absence:
                trial.stopped = f"Your bot missed the practice game: {absence}."
        if game.cancelled_caught:
            trial.stopped = _too_slow("The practice game", PRACTICE_S)


def _too_slow(what: str, seconds: float) -> str:
    return (
        f"{what} took over {seconds:g} s, which is all that a test gets here. "
        "For a slow bot, run `arena check` on your own computer."
    )


async def _take_steps(trial: Trial, limits: Limits) -> None:
    def on_waiting(cause: str) -> None:
        trial.doing = f"Reaching your bot. So far, {cause}"

    def on_step(step: Step) -> None:
        trial.doing, trial.steps = "Checking your bot", (*trial.steps, step)

    settings = CheckSettings(
        variants=trial.tournament.variants, limits=limits, games=_GAMES, time_limit_s=_STEPS_AIM_S
    )
    await check_bot(trial.bot, settings, on_step=on_step, on_waiting=on_waiting)


async def _practise(bot: Hosted, rules: Rules, limits: Limits) -> Practice:
    """The cards are drawn here and now, and the game is stored nowhere."""
    numbers = [""] if rules.players == 2 else [f" {seat}" for seat in range(1, rules.players)]
    seats = (bot.name, *(f"greedy{number}" for number in numbers))
    dealt = Deal(PRACTICE_PREFIX + secrets.token_hex(4), seats, secrets.token_bytes(32))
    async with refereeing(limits) as referee:
        client = referee.player(HttpBot(await wake(bot, Endpoint.of(bot), rules, limits)))
        players = [client, *(house_player(referee) for _ in numbers)]
        try:
            record = await referee.play(dealt.game, rules, dealt.key, players)
        finally:
            await client.aclose()
    game = PlayedGame(
        **asdict(record.result),
        game=dealt.game,
        variant=rules.name,
        seats=seats,
        number=0,
        attempt=0,
        seed_sha256="",
        key=dealt.key.hex(),
        moves=record.moves,
    )
    return Practice(game, rules, record.evidence)
