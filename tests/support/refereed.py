"""Single games through the real referee."""

import math

from arena.bots.entrant import Limits
from arena.bots.http.bot import HttpBot, ReadyBot
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.transport import best_transport
from arena.protocol.messages import Hello
from arena.referee.referee import refereeing
from arena.rules import custom_rules

BRIEF = custom_rules("brief", "short", max_turns=20)
# No loaded machine makes a prompt bot miss these.
PATIENT = Limits(move_ms=30_000, bank_ms=0)


def ready_bot(
    url,
    name="bot",
    *,
    concurrency=1,
    game_over=False,
    launched=False,
    requests_per_minute=math.inf,
    **endpoint,
):
    return ReadyBot(
        name=name,
        endpoint=Endpoint(url=url, **endpoint),
        hello=Hello(game_over=game_over),
        concurrency=concurrency,
        launched=launched,
        requests_per_minute=requests_per_minute,
    )


async def play(*bots, rules=BRIEF, limits=PATIENT, key=b"key", transport=best_transport, **options):
    """Each bot is a `ReadyBot`, a URL, or None for an absent seat."""
    async with refereeing(limits) as referee:
        bots = [ready_bot(bot) if isinstance(bot, str) else bot for bot in bots]
        players = [bot and referee.player(HttpBot(bot, transport)) for bot in bots]
        try:
            return await referee.play("0123456789abcdef", rules, key, players, **options)
        finally:
            for player in filter(None, players):
                await player.aclose()
