"""What holds in every game of every variant."""

import random
from collections import Counter
from itertools import islice, product

import msgspec
import pytest
from hypothesis import given

from arena.protocol.transcript import Transcript
from arena.rules import WILD, Discard, Ending, IllegalMove, Pass, Play
from arena.rules.view import redeal, view_of
from tests.rules.positions import snapshot
from tests.support.strategies import custom_variants, random_play, seeded, seeds, variants


def all_cards(game):
    piles = [*game.stocks, *game.hands, *game.building, game.draw_pile]
    piles += [pile for piles in game.discards for pile in piles]
    aside = Counter(dict(enumerate(game.set_aside)))
    return Counter(card for pile in piles for card in pile) + aside


def allowed_moves(game, has_discarded):
    """The rules stated a second time, plainly and slowly, to hold the engine against."""
    rules, seat = game.rules, game.seat
    hand = sorted(set(game.hands[seat]), key=lambda card: (card == WILD, card))
    sources = [
        ("stock", game.stocks[seat][-1], None),
        *(("hand", card, None) for card in hand),
        *(("discard", pile[-1], number) for number, pile in enumerate(game.discards[seat]) if pile),
    ]
    plays = [
        Play(source, card, target, from_pile)
        for source, card, from_pile in sources
        for target, pile in enumerate(game.building)
        if card in (WILD, len(pile) + 1) and not has_discarded
    ]
    stock_plays = [play for play in plays if play.source == "stock"]
    if rules.stock_first and stock_plays:
        return stock_plays
    if rules.must_play and plays:
        return plays
    discards = [Discard(card, pile) for card in hand for pile in range(rules.discard_piles)]
    return plays + (discards or [Pass()])


def conceivable_moves(rules):
    """Every move in range, and those just outside."""
    cards = range(-1, rules.top + 2)
    targets, own_piles = range(-1, rules.building_piles + 1), range(-1, rules.discard_piles + 1)
    sources = [("stock", None), ("hand", None), *(("discard", pile) for pile in own_piles)]
    for (source, from_pile), card, pile in product(sources, cards, targets):
        yield Play(source, card, pile, from_pile)
    yield from (Discard(card, pile) for card, pile in product(cards, own_piles))
    yield Pass()


def with_discarding(states):
    """Each unfinished state, and whether its seat has already discarded in this turn."""
    before = None
    for game in states:
        if game.outcome is None:
            now = (game.turns, sum(map(len, game.discards[game.seat])))
            yield game, before is not None and now == (before[0], before[1] + 1)
            before = now


@seeded(120)
@given(variants(), seeds)
def test_cards_are_conserved_and_piles_stay_in_order(rules, seed):
    deck = Counter(rules.deck())
    for game in random_play(rules, seed):
        assert all_cards(game) == deck
        assert all(len(hand) <= rules.hand for hand in game.hands)
        for pile in game.building:
            assert len(pile) < rules.top
            assert all(card in (WILD, height) for height, card in enumerate(pile, 1))


@seeded(200)
@given(variants(), seeds)
def test_every_game_ends_for_a_reason_that_holds(rules, seed):
    *_, game = islice(random_play(rules, seed), 20_000 + rules.players)
    sizes = {seat: len(stock) for seat, stock in enumerate(game.stocks) if not game.out[seat]}
    fewest = min(sizes.values())
    assert game.outcome.winners == tuple(seat for seat in sizes if sizes[seat] == fewest)
    assert game.turns <= rules.max_turns
    reasons = {
        Ending.STOCK_EMPTY: fewest == 0,
        Ending.FORFEIT: len(sizes) == 1,
        Ending.BLOCKED: not game.draw_pile and not any(game.hands[seat] for seat in sizes),
        Ending.TURN_LIMIT: game.turns == rules.max_turns or game.step == 20_000,
    }
    assert reasons[game.outcome.ending]


@seeded(120)
@given(variants(), seeds)
def test_the_listed_moves_are_those_that_the_rules_allow(rules, seed):
    for game, has_discarded in with_discarding(random_play(rules, seed)):
        assert list(game.legal_moves()) == allowed_moves(game, has_discarded)


@seeded(50)
@given(custom_variants(max_turns=25), seeds)
def test_exactly_the_listed_moves_are_accepted(rules, seed):
    for game in islice(random_play(rules, seed), seed % 7, 60, 7):
        before, legal = snapshot(game), game.legal_moves()
        for move in conceivable_moves(rules):
            if move in legal:
                twin = game.copy()
                twin.apply(move)
                assert twin.step == game.step + 1
            else:
                with pytest.raises(IllegalMove) as refusal:
                    game.apply(move)
                assert "none of the legal moves" not in str(refusal.value)
        assert snapshot(game) == before


@seeded(40)
@given(custom_variants(), seeds)
def test_playing_on_a_copy_leaves_the_game_alone(rules, seed):
    *_, game = islice(random_play(rules, seed), 1 + seed % 20)
    before, twin = snapshot(game), game.copy()
    assert snapshot(twin) == before
    *_, twin = islice(random_play(rules, seed, game=twin), 30)
    if twin.outcome is None:
        twin.forfeit()
    assert snapshot(game) == before


def with_hidden_cards_shuffled(game, rng):
    twin = game.copy()
    other_hands = [hand for seat, hand in enumerate(twin.hands) if seat != twin.seat]
    places = [(pile, i) for pile in (twin.draw_pile, *other_hands) for i in range(len(pile))]
    places += [(stock, i) for stock in twin.stocks for i in range(len(stock) - 1)]
    cards = [pile[i] for pile, i in places]
    rng.shuffle(cards)
    for (pile, i), card in zip(places, cards, strict=True):
        pile[i] = card
    twin._key, twin._legal = b"other shuffles to come", None
    return twin


def request_sent(game):
    return msgspec.json.encode(Transcript(game, "id").move_request(1000, 3000))


@seeded(80)
@given(variants(), seeds)
def test_redealing_the_hidden_cards_changes_nothing_that_a_seat_is_sent(rules, seed):
    rng = random.Random(seed)
    for game in islice(random_play(rules, seed), 0, 200, 3):
        if game.outcome is None:
            assert request_sent(with_hidden_cards_shuffled(game, rng)) == request_sent(game)


@seeded(60)
@given(variants(), seeds)
def test_a_game_dealt_from_a_view_has_that_view_and_a_whole_deck(rules, seed):
    for game, has_discarded in islice(with_discarding(random_play(rules, seed)), 0, 200, 3):
        view = view_of(game)
        possible = redeal(view, b"guess", discarding=has_discarded)
        assert view_of(possible) == view
        assert all_cards(possible) == Counter(rules.deck())


def test_the_random_games_reach_every_ending_and_style():
    reached = set()

    @seeded(100)
    @given(variants(), seeds)
    def play(rules, seed):
        *_, game = random_play(rules, seed)
        reached.update([game.outcome.ending, rules.style])

    play()
    assert reached == {*Ending, "discard-one", "discard-all", "stacks"}
