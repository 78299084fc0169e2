import random

import pytest

from arena.referee.record import Fault, GameResult, PlayedGame
from arena.rules import PRESETS, Game, custom_rules
from arena.rules.notation import FORFEIT, replay, to_token
from arena.site.replay import FORFEITED, frames_of, stock_plays

VARIANTS = [
    *PRESETS.values(),
    custom_rules("six", "classic", players=6, max_turns=120),
    custom_rules("three", "junior-2", players=3),
    custom_rules("tiny", "short", top=1, copies=40, wilds=9, building_piles=1, discard_piles=1),
]


def recorded(game, tokens, absent=(), faults=()):
    result = GameResult.of(game, absent, faults)
    return PlayedGame(
        **{field: getattr(result, field) for field in result.__struct_fields__},
        game="0" * 16,
        variant=game.rules.name,
        seats=tuple("abcdef"[: game.rules.players]),
        number=0,
        attempt=0,
        seed_sha256="",
        key=b"key".hex(),
        moves=" ".join(tokens),
    )


def random_game(rules, seed):
    dice = random.Random(seed)
    absent = (0,) if rules.players > 2 and seed % 2 else ()
    game, tokens = Game(rules, b"key", absent=absent), []
    while game.outcome is None:
        if dice.random() < 0.003:
            game.forfeit()
            tokens.append(FORFEIT)
        else:
            move = dice.choice(game.legal_moves()[: dice.choice([1, 1, 9])])
            game.apply(move)
            tokens.append(to_token(move))
    return recorded(game, tokens, absent)


def places_of(game):
    seats = zip(game.stocks, game.hands, game.discards, strict=True)
    return [
        *(pile for stock, hand, discards in seats for pile in (stock, hand, *discards)),
        *([card or -value for value, card in enumerate(pile, 1)] for pile in game.building),
        [len(game.draw_pile), sum(game.set_aside)],
    ]


@pytest.mark.parametrize("rules", VARIANTS, ids=lambda rules: rules.name)
@pytest.mark.parametrize("seed", range(4))
def test_frames_rebuild_the_engines_card_table_after_every_move(rules, seed):
    played = random_game(rules, seed)
    data, game = frames_of(played, rules), played.dealt(rules)
    places, per_seat = data.places, 2 + rules.discard_piles
    assert places == places_of(game)
    for frame, (seat, move) in zip(data.frames, replay(game, played.moves), strict=True):
        source, target, card, *changes = frame
        assert source // per_seat == seat
        assert (target == FORFEITED) == (move is None)
        if target >= 0:
            assert max(card, 0) == move.card
            del places[source][-1 - places[source][::-1].index(move.card)]
            places[target].append(card)
        for place, kept, *added in changes:
            places[place][kept:] = added
        assert places == places_of(game)
    left = [rules.stock - len(plays) for plays in stock_plays(data.frames, rules)]
    assert tuple(left) == played.stock_sizes
    seats = [frame[0] // per_seat for frame in data.frames]
    assert data.turns == [0, *(at for at in range(1, len(seats)) if seats[at] != seats[at - 1])]


def test_faults_at_one_step_go_to_their_own_seats_frames():
    rules = custom_rules("three", "short", players=3)
    game = Game(rules, b"key")
    game.forfeit()
    game.apply(stand_in := game.legal_moves()[0])
    last = game.seat
    game.forfeit()
    faults = [Fault(0, 0, "timeout"), Fault(1, 0, "bad_reply"), Fault(last, 1, "unreachable")]
    data = frames_of(recorded(game, [FORFEIT, to_token(stand_in), FORFEIT], (), faults), rules)
    assert [(fault.position, fault.step, fault.kind) for fault in data.faults] == [
        (0, 0, "timeout"),
        (1, 0, "bad_reply"),
        (2, 1, "unreachable"),
    ]
