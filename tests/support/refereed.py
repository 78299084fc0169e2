"""Single games through the real referee."""

from arena.bots.entrant import Limits
from arena.bots.http.bot import best_transport
from arena.bots.http.endpoint import Endpoint
from arena.bots.waking import ReadyBot
from arena.protocol.messages import Hello
from arena.referee.referee import refereeing
from arena.rules import custom_rules

BRIEF = custom_rules("brief", "short", max_turns=20)
# No loaded machine makes a prompt bot miss these.
PATIENT = Limits(move_ms=30_000, bank_ms=0)


def presence(url, name="bot", *, concurrency=1, game_over=False, launched=False, **endpoint):
    return ReadyBot(
        name=name,
        endpoint=Endpoint(url=url, **endpoint),
        hello=Hello(game_over=game_over),
        concurrency=concurrency,
        launched=launched,
    )


async def play(*bots, rules=BRIEF, limits=PATIENT, key=b"key", transport=best_transport, **options):
    """Each bot is a `ReadyBot`, a URL, or None for an absent seat."""
    async with refereeing(limits, make_transport=transport) as referee:
        bots = [presence(bot) if isinstance(bot, str) else bot for bot in bots]
        clients = [bot and referee.client(bot) for bot in bots]
        try:
            return await referee.play("0123456789abcdef", rules, key, clients, **options)
        finally:
            for client in filter(None, clients):
                await client.aclose()
