import pytest
from hypothesis import given

from arena.rules import PRESETS, WILD, Discard, Game, IllegalMove, Pass
from arena.rules.notation import FORFEIT, from_token, replay, to_token
from tests.rules.positions import from_discard, from_hand, from_stock, snapshot
from tests.support.strategies import random_play, seeded, seeds, variants


@pytest.mark.parametrize(
    ("token", "move"),
    [
        ("s3:0", from_stock(3, 0)),
        ("h0:1", from_hand(WILD, 1)),
        ("d2.12:3", from_discard(2, 12, 3)),
        ("d498.1000:999", from_discard(498, 1000, 999)),
        ("x9:3", Discard(9, 3)),
        ("p", Pass()),
    ],
)
def test_each_kind_of_move_has_its_token(token, move):
    assert (to_token(move), from_token(token)) == (token, move)


@pytest.mark.parametrize("token", ["", "s3", "s3:", "d3:0", "h1.3:0", "x-1:0", "s٣:0", "p\n", "f"])
def test_anything_else_is_refused(token):
    with pytest.raises(IllegalMove, match="is not a move"):
        from_token(token)


@seeded(60)
@given(variants(), seeds)
def test_a_game_written_down_replays_to_the_same_end(rules, seed):
    tokens = []

    def write_down(game, move):
        tokens.append(to_token(move))
        game.apply(move)

    for events, game in enumerate(random_play(rules, seed, apply=write_down)):
        if len(tokens) < events:
            tokens.append(FORFEIT)
        played = game
    again = Game(rules, str(seed).encode())
    assert len(list(replay(again, " ".join(tokens)))) == len(tokens)
    assert snapshot(again) == snapshot(played)


def test_a_replay_names_each_seat_and_stops_at_an_illegal_move():
    moves = replay(Game(PRESETS["classic"], b"key"), "f p")
    assert next(moves) == (0, None)
    with pytest.raises(IllegalMove, match="the game is over"):
        next(moves)
