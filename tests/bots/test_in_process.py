"""A function at the same referee as a server."""

import pytest

from arena.bots.function import InProcessBot
from arena.referee.referee import refereeing
from tests.support.refereed import BRIEF, PATIENT, play


async def play_function(choose, *, timed):
    async with refereeing(PATIENT) as referee:
        bots = InProcessBot("a", choose), InProcessBot("b", lambda view: 0)
        players = [referee.player(bot, timed=timed) for bot in bots]
        return await referee.play("0123456789abcdef", BRIEF, b"key", players)


@pytest.mark.parametrize("timed", [True, False])
async def test_it_plays_the_game_that_a_server_plays(steady, timed):
    record = await play_function(lambda view: view.legal_moves[0], timed=timed)
    served = await play(steady.url, steady.url)
    assert (record.result, record.moves) == (served.result, served.moves)


@pytest.mark.parametrize(
    ("choose", "kind", "words"),
    [
        (lambda view: 1 / 0, "bad_reply", "ZeroDivisionError"),
        (lambda view: "pass", "bad_reply", "return one of view.legal_moves"),
        (lambda view: 99, "illegal_move", "no move 99"),
    ],
)
async def test_its_mistakes_are_faults(choose, kind, words):
    record = await play_function(choose, timed=False)
    assert (record.result.forfeits, record.evidence[0].kind) == ((0,), kind)
    assert words in record.evidence[0].detail
